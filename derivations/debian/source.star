"""Debian's source packages, with Debian's own patches applied."""

load("../apt.star", "install")
load("../helpers.star", "transformed")
load("base.star", "base")

# What `dpkg-source` does for the format "3.0 (quilt)". Some patches refer to files in `debian`.
_APPLY = r"""
rm -rf debian
cp -a /in/debian debian
version=$(sed -n '1s/^[^(]*(\([0-9]*:\)\?\(.*\)-[^-]*).*/\2/p' debian/changelog)
if [ "$version" != "$VERSION" ]; then
    echo "Debian has $PACKAGE $version, not $VERSION: take it with --set $SETTING=$version" >&2
    exit 1
fi
[ ! -e debian/patches/series ] || awk '$1 ~ /^[^#]/ { print $1 }' debian/patches/series | while read -r name; do
    patch --batch --forward --fuzz=0 --strip=1 --remove-empty-files --no-backup-if-mismatch --input="debian/patches/$name"
done
"""

def patched_source(package, version_setting):
    """A struct of `src`, and of the `version` that the track expects, as Debian writes it: `2.6.0+dfsg`."""
    suite, version = setting("debian_suite"), setting(version_setting)
    src = transformed(
        name = package + "-source",
        base = install(name = "patch", on = base(), packages = ["patch"]).root,
        src = debian_source(package, suite),
        run = _APPLY,
        inputs = {"debian": debian_source(package, suite, component = "debian")},
        flags = {"PACKAGE": package, "SETTING": version_setting, "VERSION": version},
    )
    return struct(src = src, version = version)
