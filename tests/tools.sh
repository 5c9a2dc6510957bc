# shellcheck shell=bash
# Sourced by the scripts that need Debian packages.

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

refresh_package_lists() {
    as_root apt-get update --quiet=2
}

# Installs those of the packages that are missing. Fails where it cannot.
install_packages() {
    local package missing=()
    for package in "$@"; do
        [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2> /dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    # Several scripts may run at once, and apt does not wait for itself.
    {
        flock 9 && refresh_package_lists && as_root env DEBIAN_FRONTEND=noninteractive \
            apt-get install --quiet=2 --yes --no-install-recommends "${missing[@]}" > /dev/null 9<&-
    } 9< /var/lib/dpkg
}

# Puts nginx and docker-registry into target/tools. Installing their packages would start them as
# services that listen on every interface.
unpack_servers() {
    local tools=target/tools/debian
    [[ -x $tools/usr/sbin/nginx && -x $tools/usr/bin/docker-registry ]] && return
    mkdir -p "$tools"
    (
        cd "$tools" || exit
        apt-get download --quiet=2 nginx docker-registry 2> /dev/null ||
            { refresh_package_lists && apt-get download --quiet=2 nginx docker-registry; } || exit
        for package in *.deb; do dpkg-deb --extract "$package" . || exit; done
    )
}

# Puts a program of a PyPI package into target/tools/python/bin.
install_python_tool() {
    local tools=target/tools/python
    [[ -x $tools/bin/$1 ]] || { python3 -m venv "$tools" && "$tools/bin/pip" install --quiet "$2"; }
}

# Puts Debian's Docker and Podman into target/tools. Installing Docker's package would start its daemon.
unpack_engines() {
    local tools=target/tools/engines
    [[ -x $tools/usr/bin/podman ]] && return
    mkdir -p "$tools"
    (
        cd "$tools" || exit
        # Only the libraries that this machine lacks.
        mapfile -t libraries < <(apt-get install --simulate --no-install-recommends docker.io podman | awk '/^Inst lib/ { print $2 }')
        apt-get download --quiet=2 conmon containerd docker.io podman runc "${libraries[@]}" || exit
        # Since Debian 13 the client is a package of its own.
        apt-get download --quiet=2 docker-cli 2> /dev/null || true
        for package in *.deb; do dpkg-deb --extract "$package" . || exit; done
    )
}
