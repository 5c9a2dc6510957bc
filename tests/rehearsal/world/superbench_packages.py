"""Ubuntu's archive with the packages of the `superbench` target, and NVIDIA's DOCA repository."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from . import packages
from .files import write, write_all
from .superbench_sources import script

DOCA = "linux.mellanox.com/public/repo/doca/3.4.0/ubuntu26.04/x86_64"

_HEADERS = {
    "libaio-dev": "libaio.h",
    "libboost-program-options-dev": "boost/program_options.hpp",
    "libgtest-dev": "gtest/gtest.h",
    "libibumad-dev": "infiniband/umad.h",
    "libibverbs-dev": "infiniband/verbs.h",
    "liblzma-dev": "lzma.h",
    "libnuma-dev": "numa.h",
    "libpci-dev": "pci/pci.h",
    "librdmacm-dev": "rdma/rdma_cma.h",
    "zlib1g-dev": "zlib.h",
}
_PROGRAMS = {
    "autoconf": "autoconf",
    "automake": "automake",
    "gfortran": "gfortran",
    "ibverbs-utils": "ibv_devinfo",
    "libtool": "libtoolize",
}
_EMPTY = [
    "bc",
    "dmidecode",
    "ibverbs-providers",
    "iproute2",
    "jq",
    "lshw",
    "net-tools",
    "numactl",
    "openssh-client",
    "pciutils",
    "rsync",
    "sudo",
]
_SSH = {
    "DEBIAN/postinst": "#!/bin/sh\nmkdir -p /etc/ssh\necho secret > /etc/ssh/ssh_host_rsa_key\n"
}


def publish_ubuntu(web: Path):
    """The other tests' packages are the same files here, so the steps that install them are shared."""
    contents = (
        {name: {} for name in packages._EMPTY + _EMPTY}
        | {name: {f"usr/include/{header}": ""} for name, header in _HEADERS.items()}
        | {name: {f"usr/bin/{program}": script(program)} for name, program in _PROGRAMS.items()}
        | {"openssh-server": _SSH}
        | packages._UBUNTU
    )
    with tempfile.TemporaryDirectory(dir=web.parent) as scratch:
        for name, files in contents.items():
            write_all(Path(scratch, name), files | {f"usr/share/doc/{name}/README": ""})
        # The host's own, since how it takes `-j` is under test.
        Path(scratch, "make/usr/bin").mkdir(parents=True, exist_ok=True)
        shutil.copy(shutil.which("make"), Path(scratch, "make/usr/bin"))
        packages._publish(web / "ubuntu-archive/ubuntu", Path(scratch), "1")


def publish_doca(web: Path):
    """A flat repository, signed with a key of its own."""
    folder = web / DOCA
    with tempfile.TemporaryDirectory(dir=web.parent) as scratch:
        write(Path(scratch, "doca-ofed-userspace/usr/bin/ofed_info"), script("DOCA"))
        packages._publish(folder, Path(scratch), "3.4.0")
    (folder / "dists/stable/main/binary-amd64/Packages").rename(folder / "Packages")
    release = (folder / "dists/stable/Release").read_text().replace("main/binary-amd64/", "")
    shutil.rmtree(folder / "dists")

    with tempfile.TemporaryDirectory() as keys:

        def gpg(*arguments: str, text: str = "") -> bytes:
            command = ["gpg", "--homedir", keys, "--batch", "--quiet", *arguments]
            return subprocess.check_output(command, input=text.encode())

        try:
            gpg("--passphrase", "", "--quick-generate-key", "stand-in", "ed25519", "sign", "never")
            write(folder / "doca_keyring.gpg", gpg("--export"))
            write(folder / "InRelease", gpg("--clearsign", text=release))
        finally:
            subprocess.run(["gpgconf", "--homedir", keys, "--kill", "gpg-agent"], check=True)
