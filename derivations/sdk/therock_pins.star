"""What TheRock's own files say that its build downloads."""

load("../amd/upstream.star", "pin_file")
load("../components/venv.star", "requirements")

_DOCKERFILE = "dockerfiles/build_manylinux_x86_64.Dockerfile"

def therock_pins(address, commit):
    """Plain data, for `choose`: the lock then holds this, and not the hundreds of files that it is from.

    - `archives`: the SHA-256 of each by its address, or "" where upstream has another hash;
    - `lists`: the CMake files that name them;
    - `unlocked`: fetches that are not of a plain address;
    - `requirements`: its Python packages;
    - `patchelf`: the commit of patchelf that it needs, or "".
    """
    source = git(address, commit, submodules = False)
    archives, lists, unlocked = {}, {}, []
    for path in glob(source, "**/CMakeLists.txt"):
        for name, location, sha256 in _fetches(read(source, path) or ""):
            if location.startswith("https://") and "$" not in location:
                archives[location], lists[path] = sha256, True
            else:
                unlocked.append("{}: {}".format(path, name))
    patchelf = find_all(r'(?m)^ENV PATCHELF_GIT_REF="?([\w.-]+)', read(source, _DOCKERFILE) or "")
    return {
        "archives": archives,
        "lists": list(lists),
        "unlocked": unlocked,
        "requirements": requirements(pin_file(source, "requirements.txt")),
        "patchelf": "".join(patchelf[:1]),
    }

def _fetches(text):
    """The target, address and SHA-256 of each `therock_subproject_fetch`."""
    if "therock_subproject_fetch" not in text:
        return []
    code = "\n".join([line for line in text.splitlines() if not line.strip().startswith("#")])
    for name, value in reversed(find_all(r'\bset\((\w+)\s+"?([^\s")]+)"?\s*\)', code)):
        code = code.replace("${" + name + "}", value)
    return [
        (name, _first(r'\bURL\s+"?([^\s"]+)', arguments), _first(r'\bURL_HASH\s+"?SHA256=(\w{64})', arguments).lower())
        for name, arguments in find_all(r'\btherock_subproject_fetch\(\s*(\S+)((?:"(?:[^"\\]|\\.)*"|[^")])*)\)', code)
    ]

def _first(pattern, text):
    return "".join(find_all(pattern, text)[:1])
