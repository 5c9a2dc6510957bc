"""AMD's wheel indexes: folder listings, with no hashes."""

import hashlib
import io
import zipfile
from pathlib import Path

from . import kpack
from .files import Files, stand_in, tarball, write

STABLE = "stable.repo.amd.com/rocm/whl-next"
NIGHTLY = "nightly.repo.amd.com/rocm/whl-next"
DEV_10_0 = "rocm.devreleases.amd.com/whl-multi-arch"

DEV_COMMIT = "c0ffee" * 6 + "c0de"


def publish(web: Path):
    stable = Index(web / STABLE)
    stable.release("2.14.0", "10.0.0", ["gfx1100", "gfx1201"], vision="0.29.0a0", audio="2.11.0.2")
    stable.release("2.14.0", "10.0.1", ["gfx1030", "gfx1201"], vision="0.29.0")
    stable.release("2.14.0", "10.1.0", ["gfx900", "gfx1201"])
    stable.release("2.13.0", "10.0.0", ["gfx1201"], vision="0.28.0")

    # Of the two days, only the first has `core`. torchaudio exists for another ROCm build alone.
    dev = Index(web / DEV_10_0)
    dev.release("2.14.0a0", "10.0.0a20260801", ["gfx900"], vision="0.29.0a0", has_true_pins=False)
    dev.release("2.14.0a0", "10.0.0a20260802", ["gfx900"], audio="2.11.0", lacks="core")
    dev.release("2.14.0", "10.0.0rc1", ["gfx900"])
    dev.release("2.14.0a0", f"10.0.0.dev0+{DEV_COMMIT}", ["gfx900", "gfx906"], has_true_pins=False)

    nightly = Index(web / NIGHTLY)
    nightly.release("2.12.0", "7.15.0a20260728", ["gfx1201"], vision="0.27.0", audio="2.11.0")
    nightly.release("2.12.0", "10.1.0a20260807", ["gfx1201", "gfx90c"], "0.27.0", "2.11.0")
    nightly.release("2.11.0", "10.1.0a20260807", ["gfx1201"], vision="0.26.0")


class Index:
    def __init__(self, folder: Path):
        self.folder = folder
        self.wheel("rocm-bootstrap", "0.2.0")

    def release(
        self,
        torch: str,
        sdk: str,
        arches: list[str],
        vision: str = "",
        audio: str = "",
        lacks: str = "",
        has_true_pins: bool = True,
    ):
        """All that AMD publishes of one torch on one build of ROCm."""
        local = f"devrocm{sdk.replace('+', '.')}" if "dev" in sdk else f"rocm{sdk}"
        version, triton = f"{torch}+{local}", f"3.8.0+git4cff872c.{local}"
        pinned_sdk, pinned_triton = (sdk, triton) if has_true_pins else ("0.0.1", "0.0.1")

        sdist = tarball(f"rocm-{sdk}", stand_in("rocm-sdist", VERSION=sdk))
        write(self.folder / f"rocm/rocm-{sdk}.tar.gz", sdist)
        for part in {"core", "devel", "libraries", *[f"device-{it}" for it in arches]} - {lacks}:
            self.wheel(f"rocm-sdk-{part}", sdk)
        self.wheel("triton", triton)

        needs = ["filelock", "typing-extensions>=4.10.0", "setuptools<82", "rocm-bootstrap"]
        needs += [f"rocm[libraries]=={pinned_sdk}", f"triton=={pinned_triton}"]
        for arch in arches:
            kernels = {f"torch/.kpack/torch_{arch}.kpack": kpack.archive("torch", arch)}
            sdk_device = f"rocm-sdk-device-{arch} == {pinned_sdk}"
            self.wheel(f"amd-torch-device-{arch}", version, kernels, [sdk_device])
            if arch != "gfx90c":
                needs.append(_device_extra("torch", arch, arch, version))
        if "gfx1201" in arches:
            attention = {"torch/lib/aotriton.images/amd-gfx120x/flash.aks2": "AKS2"}
            self.wheel("amd-torch-device-gfx12-0", version, attention)
            needs.append(_device_extra("torch", "gfx12-0", "gfx1201", version))
        start = f"import rocm_sdk\n\nrocm_sdk.initialize_process({sdk!r})\n"
        host = kpack.library("torch", "../.kpack/torch_@GFXARCH@.kpack")
        files = {"torch/_rocm_init.py": start, "torch/lib/libtorch_hip.so": host}
        # Upstream builds this one for five arches alone, so most archives have none of its code.
        rocshmem = kpack.library("rocshmem", "../.kpack/torch_@GFXARCH@.kpack")
        files["torch/lib/libtorch_rocshmem.so"] = rocshmem
        self.wheel("torch", version, _code("pytorch", "torch") | files, needs)

        if vision:
            version, needs = f"{vision}+{local}", ["numpy", "pillow", "torch"]
            for arch in arches:
                kernels = {f"torchvision/.kpack/vision_{arch}.kpack": kpack.archive("vision", arch)}
                self.wheel(f"amd-torchvision-device-{arch}", version, kernels)
                needs.append(_device_extra("torchvision", arch, arch, version))
            files = {"torchvision/_C.so": kpack.library("vision", ".kpack/vision_@GFXARCH@.kpack")}
            self.wheel("torchvision", version, _code("vision", "torchvision") | files, needs)
        if audio:
            self.wheel("torchaudio", f"{audio}+{local}", _code("audio", "torchaudio"), ["torch"])

    def wheel(
        self,
        name: str,
        version: str,
        files: Files | None = None,
        needs: list[str] = (),
        tag: str = "",
    ):
        stem = f"{name.replace('-', '_')}-{version}"
        tag = tag or ("py3-none" if name.startswith("rocm") else "cp312-cp312") + "-linux_x86_64"
        extras = sorted({need.split('"')[1] for need in needs if "extra ==" in need})
        metadata = ["Metadata-Version: 2.4", f"Name: {name}", f"Version: {version}"]
        metadata += [f"Provides-Extra: {it}" for it in extras]
        metadata += [f"Requires-Dist: {it}" for it in needs]
        files = (files or {}) | {
            f"{stem}.dist-info/METADATA": "\n".join(metadata) + "\n",
            f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
        }

        # In hex, as AMD's splitter writes them, though the standard says base64.
        record = f"{stem}.dist-info/RECORD"
        files = {path: it.encode() if isinstance(it, str) else it for path, it in files.items()}
        rows = [
            f"{path},sha256={hashlib.sha256(data).hexdigest()},{len(data)}\n"
            for path, data in files.items()
        ]
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for path, text in (files | {record: "".join(rows) + f"{record},,\n"}).items():
                archive.writestr(zipfile.ZipInfo(path), text)
        write(self.folder / name / f"{stem}-{tag}.whl", buffer.getvalue())


def _device_extra(package: str, wheel: str, arch: str, version: str) -> str:
    return f'amd-{package}-device-{wheel} == {version}; extra == "device-{arch}"'


def _code(repository: str, package: str) -> Files:
    files = stand_in(f"repositories/{repository}/{package}")
    return {f"{package}/{name}": text for name, text in files.items()}
