"""The image's system packages: what the benchmarks load and call, the network stack, and SSH."""

load("../apt.star", "install")
load("../rocm_base.star", "rocm_base")
load("toolchain.star", "LIBRARIES")

_PROGRAMS = [
    "bc",
    "ca-certificates",
    "curl",
    "dmidecode",
    "iproute2",
    "jq",
    "lshw",
    "net-tools",
    "numactl",
    "openssh-client",
    "openssh-server",
    "pciutils",
    "rsync",
    "sudo",
]
_FOR_TORCH = ["libatomic1", "libgomp1", "libjpeg-dev", "libpng-dev", "libwebp-dev"]

_DOCA = "https://linux.mellanox.com/public/repo/doca/{}/ubuntu26.04/x86_64/"

# SuperBench reaches other nodes by SSH. Host keys in an image would be known to all who have it,
# so they are made when the service first starts.
_CONFIGURE = """
mkdir -p /etc/default /etc/security/limits.d /etc/ssh/sshd_config.d
mkdir -p -m 700 /root/.ssh
rm -f /etc/ssh/ssh_host_*
echo 'ssh-keygen -A' >> /etc/default/ssh
echo 'PermitUserEnvironment yes' > /etc/ssh/sshd_config.d/superbench.conf
printf '%s - nofile 1048576\\n' '*' root > /etc/security/limits.d/superbench.conf

# Under `rdrv run` there is one user, so apt cannot change to another.
echo 'APT::Sandbox::User "root";' > /etc/apt/apt.conf.d/50one-user
"""

def system_layer():
    """What goes on the ROCm base."""
    packages, repositories = _network_stack()
    return install(
        name = "superbench-system",
        on = rocm_base(),
        packages = LIBRARIES + _FOR_TORCH + _PROGRAMS + packages,
        repositories = repositories,
        after = {"configure": _CONFIGURE},
    ).layer

def _network_stack():
    """The user's half of the InfiniBand drivers, which should match the host's."""
    version = setting("doca_version", "3.4.0")
    if not version:
        return ["ibverbs-providers", "ibverbs-utils"], []
    if not find_all(r"^\d+\.\d+\.\d+$", version):
        fail("doca_version is a release such as 3.4.0, or empty for Ubuntu's rdma-core, not `{}`".format(version))
    address = _DOCA.format(version)
    return ["doca-ofed-userspace"], [apt_repository(address, "./", key = url(address + "doca_keyring.gpg"))]
