load("//third_party:repo.bzl", "tf_http_archive", "tf_mirror_urls")
load("//third_party/llvm:workspace.bzl", llvm = "repo")

_VARIABLES = ["ML_WHEEL_TYPE", "ML_WHEEL_VERSION_SUFFIX", "ROCM_PATH", "TF_NEED_ROCM", "TF_ROCM_AMDGPU_TARGETS"]

def _configure(ctx):
    ctx.file("config.json", json.encode({name: ctx.getenv(name) for name in _VARIABLES}))
    ctx.file("BUILD", 'filegroup(name = "files", srcs = ["config.json"], visibility = ["//visibility:public"])')

_rocm_configure = repository_rule(_configure)

def _repositories():
    llvm("llvm-raw")

    version = "1"
    tf_http_archive(
        name = "eigen_archive",
        sha256 = "@EIGEN_ARCHIVE@",
        strip_prefix = "top",
        urls = tf_mirror_urls("https://gitlab.com/libeigen/eigen/archive/v%s.tar.gz" % version),
    )
    for name, project, sha256 in [
        ("com_github_grpc_grpc", "grpc/grpc", "@COM_GITHUB_GRPC_GRPC@"),
        ("cutlass_archive", "NVIDIA/cutlass", "@CUTLASS_ARCHIVE@"),
        ("new_library", "example/new", "@NEW_LIBRARY@"),
        ("zlib", "madler/zlib", "@ZLIB@"),
    ]:
        tf_http_archive(
            name = name,
            sha256 = sha256,
            strip_prefix = "top",
            urls = tf_mirror_urls("https://github.com/" + project + "/archive/v1.tar.gz"),
        )

def workspace():
    _rocm_configure(name = "local_config_rocm")
    _repositories()

xla_workspace2 = workspace
