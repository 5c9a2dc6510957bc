"""The repositories and downloads of the `superbench` target."""

import gzip
import hashlib
import io
import tarfile

from .files import Files, stand_in, write
from .github import GitHub

SUPERBENCH = "microsoft/superbenchmark"
MLC = "downloadmirror.intel.com/2/mlc_v3.13.tgz"
OPENMPI = "download.open-mpi.org/release/open-mpi/v5.0/openmpi-5.0.10.tar.gz"
DOCKER = "download.docker.com/linux/static/stable/x86_64/docker-29.6.2.tgz"

# The folders that have a program with GPU code.
_KERNELS = {
    "TransformerEngine": ["."],
    "image/more": ["."],
    "rocm-libraries": ["projects/hipblaslt/clients", "projects/rocblas/clients"],
    "rocm-systems": ["projects/rccl-tests/src"],
    "superbenchmark": ["superbench/benchmarks/micro_benchmarks/gpu_copy_performance"],
}


def project(name: str, **values: str) -> Files:
    """`setup.py.in` keeps upstream's way of writing, which the recipes read and ruff would change."""
    files = stand_in(f"superbench/{name}", **values)
    if "setup.py.in" in files:
        files["setup.py"] = files.pop("setup.py.in")
    kernel = stand_in("superbench/kernel")["kernel.cpp"]
    return files | {f"{folder}/kernel.cpp": kernel for folder in _KERNELS.get(name, [])}


def script(word: str) -> str:
    return f"#!/bin/sh\necho {word}\n"


def archive(files: Files) -> bytes:
    """Unlike `tarball`, it lets scripts run."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text.encode()), 0o755 if text[:2] == "#!" else 0o644
            tar.addfile(member, io.BytesIO(text.encode()))
    return gzip.compress(buffer.getvalue(), mtime=0)


class Sources:
    """It adds repositories and refs to `github`, and moves none that is there."""

    def __init__(self, github: GitHub):
        self.github = github
        openmpi = project("openmpi")
        self._publish(OPENMPI, {f"openmpi-5.0.10/{name}": it for name, it in openmpi.items()})
        self._publish(DOCKER, {f"docker/{name}": script(name) for name in ["docker", "dockerd"]})
        self._mlc_sha256 = self._publish(MLC, {"Linux/mlc": script("mlc"), "Windows/mlc.exe": ""})

        github.commit("ROCm/HIP", "tags/rocm-5.5.0", project("HIP"))
        github.commit("lilydjwg/pssh", "tags/v2.3.4", project("pssh"))
        self.submodules = {
            "third_party/fio": self._tool("axboe/fio", "fio"),
            "third_party/perftest": self._tool("linux-rdma/perftest", "ib_write_bw"),
            # It is not published, so fetching it fails.
            "third_party/cutlass": ("NVIDIA/cutlass", "1" * 40),
        }
        self.superbench("main")
        self._publish_transformer_engine()

    def superbench(self, branch: str, changes: Files | None = None, submodules: dict | None = None):
        files = project("superbenchmark", MLC_SHA256=self._mlc_sha256) | (changes or {})
        self.github.commit(SUPERBENCH, f"heads/{branch}", files, submodules or self.submodules)

    def rocm_commits(self, origin: str) -> dict[str, str]:
        """Commits of AMD's two repositories, whose programs print `origin`."""
        return {
            name: self.github.commit(
                f"ROCm/{name}", f"built/{origin}", project(name, ORIGIN=origin)
            )
            for name in ["rocm-libraries", "rocm-systems"]
        }

    def _tool(self, repository: str, program: str) -> tuple[str, str]:
        files = project(repository.split("/")[1]) | project("make-project", PROGRAM=program)
        return repository, self.github.commit(repository, "heads/develop", files)

    def _publish(self, address: str, files: Files) -> str:
        data = archive(files)
        write(self.github.web / address, data)
        return hashlib.sha256(data).hexdigest()

    def _publish_transformer_engine(self):
        stem = "github.com/ROCm/aotriton/releases/download/0.11.2b/aotriton-0.11.2b-images-amd-"
        checksums = {
            f"{arch.upper()}_SHA256": self._publish(
                f"{stem}{arch}.tar.gz",
                {f"aotriton/lib/aotriton.images/amd-{arch}/flash.aks2": "AKS2"},
            )
            for arch in ["gfx942", "gfx950"]
        }
        aotriton = self.github.commit("ROCm/aotriton", "tags/0.11.2b", project("aotriton"))
        self.github.commit(
            "ROCm/TransformerEngine",
            "tags/v2.15_rocm",
            project("TransformerEngine", **checksums),
            {"3rdparty/aotriton": ("ROCm/aotriton", aotriton)},
        )
