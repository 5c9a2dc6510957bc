"""Installing locked Debian packages, offline and reproducibly.

A *system* is a struct of three trees: `packages`, the last set of packages that went into it, or
the image that it starts from; `layer`, what installing them changed; and `root`, the whole file
system.
"""

INSTALL_FLAGS = {
    "DEBIAN_FRONTEND": "noninteractive",
    # Only the packages' own scripts write bytecode. Under SOURCE_DATE_EPOCH theirs is hash-based.
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONHASHSEED": "0",
}

# All that differs between two installs of the same packages.
CLEAN = """
rm -rf /var/cache/apt/*.bin /var/cache/ldconfig/aux-cache /var/cache/debconf/*-old \\
    /var/lib/dpkg/*-old /var/lib/dbus/machine-id
find /var/log -type f -delete
[ ! -e /etc/machine-id ] || : > /etc/machine-id
"""

# Given the files themselves, apt would take four hashes of each: ten seconds for ROCm.
_INSTALL = r"""
mkdir /tmp/debs
cd /tmp/debs
ln -s /in/debs files
find files/ -name '*.deb' | sort | while read -r file; do
    dpkg-deb --field "$file" | grep .
    sum=$(sha256sum < "$file")
    printf 'Filename: %s\nSize: %s\nSHA256: %s\n\n' "$file" "$(wc -c < "$file")" "${sum%% *}"
    dpkg-deb --show --showformat '${Package}=${Version}\n' "$file" >&3
done > Packages 3> wanted
xargs --no-run-if-empty < wanted \
    apt-get install --with-source "$PWD/Packages" --yes --quiet --no-install-recommends --no-remove \
    -o APT::Sandbox::User=root -o Dpkg::Use-Pty=false -o Dpkg::Options::=--force-unsafe-io
"""

def install(name, on, packages, before = {}, after = {}, flags = {}, public = False, **question):
    """The system `on` with `packages` added.

    `before` and `after` are phases to run around the install, and `public` is as for `derivation`.
    Other arguments go to `debs`.
    """
    locked = debs(name = name, on = on.packages, packages = packages, **question)
    layer = derivation(
        name = name,
        base = on.root,
        inputs = {"debs": locked},
        capture = "/",
        flags = INSTALL_FLAGS | flags,
        run = before | {"install": _INSTALL} | after | {"clean": CLEAN},
        public = public,
    )
    return struct(packages = locked, layer = layer, root = stack(on.root, layer))
