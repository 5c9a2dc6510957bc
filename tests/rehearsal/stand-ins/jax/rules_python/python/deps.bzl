load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")
load("@bazel_tools//tools/build_defs/repo:utils.bzl", "maybe")

_TOOLS = [
    (
        "pypi__pip",
        "https://github.com/pypa/pip/archive/v0.tar.gz",
        "0000000000000000000000000000000000000000000000000000000000000000",
    ),
]

def pypi_deps():
    for (name, url, sha256) in _TOOLS:
        maybe(http_archive, name, url = url, sha256 = sha256, strip_prefix = "top")
