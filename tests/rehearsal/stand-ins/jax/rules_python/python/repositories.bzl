load(":deps.bzl", _pypi_deps = "pypi_deps")
load(":versions.bzl", "DEFAULT_RELEASE_BASE_URL", "MINOR_MAPPING", "TOOL_VERSIONS")

py_repositories = _pypi_deps

def _fetch_python(ctx):
    version = MINOR_MAPPING[ctx.getenv("HERMETIC_PYTHON_VERSION")]
    release, platform = TOOL_VERSIONS[version], "x86_64-unknown-linux-gnu"
    path = release["url"].format(python_version = version, platform = platform, build = "install_only")
    ctx.download_and_extract(DEFAULT_RELEASE_BASE_URL + "/" + path, sha256 = release["sha256"][platform], stripPrefix = "top")

python_register_toolchains = repository_rule(_fetch_python)

def _run_pip(ctx):
    lock = "@//build:requirements_lock_%s.txt" % ctx.getenv("HERMETIC_PYTHON_VERSION").replace(".", "_")
    result = ctx.execute(["python3", ctx.path(Label("@pypi__pip//:pip.py")), ctx.path(Label(lock)), "wheel"])
    if result.return_code:
        fail(result.stderr)
    ctx.file("BUILD", 'filegroup(name = "files", srcs = glob(["*.whl"]), visibility = ["//visibility:public"])')

pip_parse = repository_rule(_run_pip)
