"""AMD's nightly apt feed: one repository per build, in folders named `<day>-<run>`."""

_FEED = "https://nightly.repo.amd.com/rocm/core/packages/deb/"

# Builds up to this day stayed at the feed's earlier address.
_LAST_OLD_DAY = "20260822"
_OLD_FEED = "https://rocm.nightlies.amd.com/packages-multi-arch/deb/"

# How far back to look for a build whose upload has finished.
_RECENT_BUILDS = 7

def nightly_feed():
    build = choose("rocm-feed", _newest_build, setting("nightly_build", ""))
    return struct(build = build, day = build[:8], repository = apt_repository(_feed_of(build) + build + "/", "stable", unsigned = True))

def _feed_of(build):
    return _OLD_FEED if build and build[:8] <= _LAST_OLD_DAY else _FEED

def _newest_build(wanted):
    feed = _feed_of(wanted)
    names = [name for link in links(feed) for name in find_all(r"\b\d{8}-\d+\b", link)]
    builds = sorted(
        {name: True for name in names if wanted in ["", name, name[:8]]},
        key = lambda name: [int(part) for part in name.split("-")],
        reverse = True,
    )
    if not builds:
        fail("{} lists no build{}".format(feed, " of " + wanted if wanted else ""))

    # A folder is listed from its first upload on, and its Release file comes last.
    for build in builds[:_RECENT_BUILDS]:
        if "Release" in links(feed + build + "/dists/stable/index.html"):
            return build

    # The feed may not list such folders at all. Then apt is the judge.
    return builds[0]
