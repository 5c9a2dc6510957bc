"""SuperBench's own repository, and AMD's at the commits that the base's ROCm was built from."""

load("../amd/feed.star", "nightly_feed")
load("../amd/pins.star", "pins")
load("../amd/upstream.star", "commit_of", "github")
load("../rocm_base.star", "rocm_base")

_SUPERBENCH = github("microsoft/superbenchmark")

# Every build of TheRock lists its commits in this file, and a nightly one also publishes it.
_MANIFEST = "therock_manifest.json"
_NIGHTLY_MANIFEST = "https://therock-nightly-artifacts.s3.amazonaws.com/{}-linux/manifests/" + _MANIFEST

def superbench_commit():
    return commit_of(_SUPERBENCH, setting("superbench_ref", "main"))

def superbench_files(paths):
    """Only these are fetched: most of its submodules are for CUDA."""
    return git(_SUPERBENCH, superbench_commit(), paths = paths)

def rocm_files(repository, paths):
    """`paths` of `rocm-libraries` or `rocm-systems`, so that their headers fit the base's libraries."""
    return git(github("ROCm/" + repository), rocm_commit(repository), paths = paths)

def rocm_commit(repository):
    commit = once(_built_from).get(repository)
    if commit:
        return commit
    if not pins().is_release:
        fail("the base's {} names no commit of {}, and a nightly build has no tag: take another base".format(_MANIFEST, repository))
    return commit_of(github("ROCm/" + repository), "therock-" + pins().line)

def _built_from():
    submodules = json.decode(_manifest() or "{}").get("submodules", [])
    return {it["submodule_name"]: it["pin_sha"] for it in submodules}

def _manifest():
    if not pins().base_image:
        run = nightly_feed().build.split("-")[1]
        return read(url(_NIGHTLY_MANIFEST.format(run)), _MANIFEST)
    image = rocm_base().packages
    found = glob(image, "opt/rocm/core-*/share/therock/" + _MANIFEST)
    return read(image, found[-1]) if found else None
