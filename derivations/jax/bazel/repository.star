"""What a call such as `http_archive(...)` declares, and reading that repository's files."""

_BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

# The last is that of a tool with an archive for each platform.
ADDRESS_ARGUMENTS = ["url", "urls", "linux_x86_64_urls"]

def declared(argument, read_label):
    """`argument(name)` gives a value of the call, and `read_label` the text of one of its patches.

    `files` has checksums by address, and is empty if the pin cannot be told. `read(path)` gives the
    text of a file as Bazel would see it, or `None`.
    """
    address = _origin(argument("urls") or argument("url") or argument("linux_x86_64_urls"))
    sha256 = _checksum(argument("sha256") or argument("integrity") or argument("linux_x86_64_sha256"))
    if not address or not sha256:
        return struct(files = {}, read = lambda _: None)

    files, checksums = {address: sha256}, argument("remote_file_integrity") or {}
    for path, addresses in (argument("remote_file_urls") or {}).items():
        if _origin(addresses) and _checksum(checksums.get(path)):
            files[_origin(addresses)] = _checksum(checksums[path])

    def read_file(path):
        top = (argument("strip_prefix") or "").strip("/")
        text = read(url(address, sha256 = sha256, unpack = True), top + "/" + path if top else path)
        for label in _strings(argument("patch_file") or argument("patches")) if text else []:
            text = _patched(text, path, read_label(label) or "")
        return text

    return struct(files = files, read = read_file)

def _strings(value):
    return [it for it in (value if type(value) == "list" else [value]) if type(it) == "string"]

def _origin(addresses):
    """Google's mirrors come first, but hold only what someone has copied there: nothing of AMD's."""
    usable = [it for it in _strings(addresses) if find_all(r"^https?://[^{}]+$", it)]
    return ([it for it in usable if not find_all(r"mirror\.(?:bazel|tensorflow)|-mirror/", it)] + usable + [None])[0]

def _checksum(text):
    """In hex, from that or from an `integrity`."""
    if type(text) != "string":
        return None
    if find_all(r"^sha256-[A-Za-z0-9+/]{43}=$", text):
        number = 0
        for digit in text[len("sha256-"):-1].elems():
            number = number * 64 + _BASE64.index(digit)
        return ("0" * 64 + "%x" % (number >> 2))[-64:]
    return text if find_all("^[0-9a-f]{64}$", text) else None

def _patched(text, path, patch):
    """XLA's patches move pins of rules_python. A hunk is found by its lines, and not by its place."""
    lines, is_ours = patch.splitlines(), False
    for at, line in enumerate(lines):
        if line.startswith("+++ "):
            is_ours = line.split()[1] in [path, "b/" + path]
        for counts in find_all(r"^@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@", line) if is_ours else []:
            old, new = [], []
            for change in lines[at + 1:]:
                if [len(old), len(new)] == [int(count or "1") for count in counts]:
                    break
                old += [change[1:]] if change[:1] in ["", " ", "-"] else []
                new += [change[1:]] if change[:1] in ["", " ", "+"] else []
            text = text.replace("\n".join(old), "\n".join(new), 1)
    return text
