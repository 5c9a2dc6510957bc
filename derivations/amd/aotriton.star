"""AOTriton, PyTorch's attention kernels, as `cmake/External/aotriton.cmake` pins them."""

# Starts a phase. The runtime must be the one for HIP's version, which is not ROCm's and is known only
# here. Without one, PyTorch would clone AOTriton and compile it.
USE_AOTRITON = """
runtime=/in/aotriton-rocm$(hipconfig --version | cut -d . -f 1,2)
if [ -d "$runtime" ]; then
    mkdir -p /tmp/aotriton
    cp -a "$runtime/." /in/aotriton-images/. /tmp/aotriton
    export AOTRITON_INSTALLED_PREFIX=/tmp/aotriton
else
    echo "PyTorch pins no AOTriton for this HIP and $ARCH: flash and memory-efficient attention are left out"
    export USE_FLASH_ATTENTION=0 USE_MEM_EFF_ATTENTION=0
fi
"""

def aotriton_pins(text):
    """`runtimes` and `images`: the archives, by their names in that file."""
    values = _variables(text)

    # Before 0.11 there is another scheme, with no runtime for any ROCm of these tracks.
    if "IMAGE_LIST" not in values:
        return struct(runtimes = {}, images = {})
    variants = "".join(values.get("BUILD_VARIANTS", []))
    stem = "{0}{1}/aotriton-{1}{2}".format(values["BASE_URL"][0], values["VER"][0], variants)

    def archive(kind, sha256):
        return url("{}-{}.tar.{}".format(stem, kind, values["Z"][0]), sha256 = sha256, unpack = True, strip = 1)

    runtimes = zip(values["ROCM_LIST"], values["MANYLINUX_LIST"], values["SHA256_LIST"])
    images = zip(values["IMAGE_LIST"], values["IMAGE_SHA256_LIST"])
    return struct(
        runtimes = {rocm: archive(f"{linux}_x86_64-{rocm}-shared", sha256) for rocm, linux, sha256 in runtimes if _is_pinned(sha256)},
        images = {name: archive("images-" + name, sha256) for name, sha256 in images if _is_pinned(sha256)},
    )

def _is_pinned(sha256):
    """Upstream writes zeros for an archive that it has not published yet."""
    return bool(sha256.strip("0"))

def _variables(text):
    """The quoted words of each `__AOTRITON_*` variable, as an ordinary build on Linux leaves it."""
    code = "\n".join([line.split("#")[0] for line in text.splitlines()])
    values, blocks = {}, []
    for command, arguments in find_all(r"(?i)\b(if|elseif|else|endif|set)\s*\(([^)]*)\)", code):
        command = command.lower()
        if command == "if":
            blocks.append([])
        if command in ["if", "elseif", "else"] and blocks:
            # For each branch so far, whether it is the one that runs.
            blocks[-1].append(not any(blocks[-1]) and (command == "else" or _holds(arguments)))
        elif command == "endif" and blocks:
            blocks.pop()
        elif command == "set" and all([branches[-1] for branches in blocks]):
            for name in find_all(r"^\s*__AOTRITON_(\w+)\s", arguments):
                values[name] = find_all(r'"([^"]*)"', arguments)
    return values

def _holds(condition):
    """No sanitizer, not Windows, and none of upstream's variables in the environment. All else counts as true."""
    found = find_all(r"^\s*(NOT\s+)?(?:USE_[A-Z]*SAN|WIN32|DEFINED\s+ENV\{\w+\})\s*(?:$|AND\b)", condition)
    return not found or bool(found[0])

def aotriton_inputs(pins, arch):
    """Inputs for `USE_AOTRITON`; none if an arch has no kernels."""
    covering = [[name for name in pins.images if _covers(name, it)] for it in arch.split(";")]
    if not all(covering):
        return {}
    images = {name: pins.images[name] for names in covering for name in names}
    runtimes = {"aotriton-" + name: tree for name, tree in pins.runtimes.items()}
    return runtimes | {"aotriton-images": stack(images.values())}

def _covers(image, arch):
    """As `amd-gfx120x` does gfx1201."""
    return bool(find_all("^gfx{}$".format(image.removeprefix("amd-gfx").replace("x", ".")), arch))
