load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")

def grpc_deps():
    if "zlib" not in native.existing_rules():
        http_archive(
            name = "zlib",
            sha256 = "1111111111111111111111111111111111111111111111111111111111111111",
            url = "https://github.com/madler/zlib/archive/v0.tar.gz",
        )

    if "com_github_cares_cares" not in native.existing_rules():
        http_archive(
            name = "com_github_cares_cares",
            sha256 = "@COM_GITHUB_CARES_CARES@",
            strip_prefix = "top",
            url = "https://github.com/c-ares/c-ares/archive/v1.tar.gz",
        )
