"""ROCm/jax, the archives that its workspace pins, and Bazel."""

import base64
import hashlib
import json
import os

from . import World, jax_bazel
from .files import Files, stand_in, tarball, write

JAX = "ROCm/jax"
BRANCH = "rocm-jaxlib-v0.10.2"
PYTHONS = ["3.11", "3.12", "3.13", "3.14"]
NEW_LIBRARY = "github.com/example/new/archive/v1.tar.gz"

# Repositories that only need to be there. Most files have one name, as many of upstream's do.
_LEAVES = {
    "com_github_cares_cares": "github.com/c-ares/c-ares/archive/v1.tar.gz",
    "cutlass_archive": "github.com/NVIDIA/cutlass/archive/v1.tar.gz",
    "eigen_archive": "gitlab.com/libeigen/eigen/archive/v1.tar.gz",
    "llvm-raw": "github.com/llvm/llvm-project/archive/v1.tar.gz",
    "llvm18_linux_x86_64": "github.com/llvm/llvm-project/releases/clang+llvm-18.tar.gz",
    "new_library": NEW_LIBRARY,
    "tar": "github.com/gnu/tar/archive/v1.tar.gz",
    "zlib": "github.com/madler/zlib/archive/v1.tar.gz",
}

# Each pins only those before it.
_PROJECTS = {
    "pypi__pip": ("pip", "github.com/pypa/pip/archive/v1.tar.gz"),
    "com_github_grpc_grpc": ("grpc", "github.com/grpc/grpc/archive/v1.tar.gz"),
    "rules_python": ("rules_python", "github.com/bazelbuild/rules_python/archive/v1.tar.gz"),
    "rules_ml_toolchain": (
        "rules_ml_toolchain",
        "github.com/google-ml-infra/rules_ml_toolchain/archive/v1.tar.gz",
    ),
    "xla": ("xla", "github.com/ROCm/xla/archive/c0ffee.tar.gz"),
}

_BUILD = 'filegroup(name = "files", srcs = glob(["**"]), visibility = ["//visibility:public"])\n'
_PYTHON_RELEASES = "github.com/astral-sh/python-build-standalone/releases/download"
_PYTHON = "20250101/cpython-{python_version}+20250101-{platform}-{build}.tar.gz"
_PLATFORM = "x86_64-unknown-linux-gnu"


class Sources:
    def __init__(self, world: World):
        self._world = world
        self._checksums: dict[str, str] = {}
        self._publish("libtinfo", "github.com/gnu/ncurses/raw/libtinfo.so.5", b"terminals")
        libtinfo = base64.b64encode(bytes.fromhex(self._checksums["libtinfo"])).decode()
        self._values = {"LIBTINFO": libtinfo, "TOOL_VERSIONS": self._publish_pythons()}
        for name, address in _LEAVES.items():
            self._archive(name, address, {"NAME": name})
        for name, (folder, address) in _PROJECTS.items():
            self._archive(name, address, self._files(folder))
        self._publish_bazel()
        self.commit = self.branch(BRANCH)

    def branch(self, name: str, needs: str = "", changes: dict | None = None) -> str:
        """`needs` is one more repository that the wheels are built from. `None` deletes a file."""
        files = self._files("jax", MORE=f'\n"@{needs}//:files",' if needs else "")
        lock = files.pop("build/requirements_lock.txt")
        for python in [*PYTHONS, "3.14.ft"]:
            files[f"build/requirements_lock_{python.replace('.', '_')}.txt"] = lock
        files = {path: it for path, it in (files | (changes or {})).items() if it is not None}
        return self._world.github.commit(JAX, f"heads/{name}", files)

    def _files(self, folder: str, **values: str) -> Files:
        checksums = {name.upper(): it for name, it in self._checksums.items()}
        return stand_in(f"jax/{folder}", **(checksums | self._values | values))

    def _publish(self, name: str, address: str, data: bytes):
        write(self._world.web.root / address, data)
        self._checksums[name] = hashlib.sha256(data).hexdigest()

    def _archive(self, name: str, address: str, files: Files):
        self._publish(name, address, tarball("top", {"BUILD": _BUILD} | files))

    def _publish_pythons(self) -> str:
        entries = ""
        for python in PYTHONS:
            version, name = f"{python}.1", f"python{python}"
            path = _PYTHON.format(python_version=version, platform=_PLATFORM, build="install_only")
            abi = "cp" + python.replace(".", "")
            self._archive(name, f"{_PYTHON_RELEASES}/{path}", {"ABI": abi})
            checksums = {"aarch64-apple-darwin": "0" * 64, _PLATFORM: self._checksums[name]}
            entries += f'\n"{version}": {json.dumps({"url": _PYTHON, "sha256": checksums})},'
        return entries

    def _publish_bazel(self):
        version = stand_in("jax/jax")[".bazelversion"].strip()
        release = self._world.web.root / f"github.com/bazelbuild/bazel/releases/download/{version}"
        program = release / f"bazel-{version}-linux-x86_64"
        if os.environ.get("REHEARSAL_REAL_BAZEL"):
            release.mkdir(parents=True)
            program.symlink_to(jax_bazel.packed(self._world.store.parent, version))
        else:
            write(program, stand_in("jax/bazel", CHECKSUMS=json.dumps(self._checksums))["bazel.py"])
