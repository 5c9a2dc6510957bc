load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")

def _fetch_tool(ctx):
    ctx.download_and_extract(ctx.attr.linux_x86_64_urls, sha256 = ctx.attr.linux_x86_64_sha256, stripPrefix = "top")

tool_archive = repository_rule(
    _fetch_tool,
    attrs = {"linux_x86_64_sha256": attr.string(), "linux_x86_64_urls": attr.string_list()},
)

def cc_toolchain_deps():
    tool_archive(
        name = "tar",
        linux_x86_64_sha256 = "@TAR@",
        linux_x86_64_urls = ["https://github.com/gnu/tar/archive/v1.tar.gz"],
    )
    http_archive(
        name = "llvm18_linux_x86_64",
        sha256 = "@LLVM18_LINUX_X86_64@",
        strip_prefix = "top",
        urls = ["https://github.com/llvm/llvm-project/releases/clang+llvm-18.tar.gz"],
        remote_file_urls = {"lib/libtinfo.so.5": ["https://github.com/gnu/ncurses/raw/libtinfo.so.5"]},
        remote_file_integrity = {"lib/libtinfo.so.5": "sha256-@LIBTINFO@"},
    )
