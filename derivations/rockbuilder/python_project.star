"""What a Python project says that it needs, as far as that can be read without running it."""

_TEXT = r"""(?:"(?:\\.|[^"\\\n])*"|'[^'\n]*')"""
_LIST = r"""\[((?:\s|,|#[^\n]*|""" + _TEXT + r""")*)\]"""

def build_requirements(read_file):
    """What pip installs apart, in order to build the project."""
    return _listed(_table(read_file("pyproject.toml"), "build-system"), "requires") or ["setuptools"]

def dependencies(read_file, extras):
    """Those in pyproject.toml, else a plain list in setup.py."""
    text = read_file("pyproject.toml")
    optional = _table(text, "project.optional-dependencies")
    own_name = find_all(r"""(?m)^name\s*=\s*["']([^"']+)""", _table(text, "project"))
    found = _listed(_table(text, "project"), "dependencies") or _listed(read_file("setup.py") or "", "install_requires")

    # An extra may name others, as `project[a,b]`.
    extras = list(extras)
    for position in range(len(optional.splitlines())):
        for requirement in _listed(optional, extras[position]) if position < len(extras) else []:
            name, _, rest = requirement.partition("[")
            if name.strip() in own_name:
                extras += [it for it in find_all(r"[\w.-]+", rest.split("]")[0]) if it not in extras]
            else:
                found.append(requirement)
    return found

def _table(text, name):
    return "".join(find_all(r"(?ms)^\[{}\](.*?)(?:^\[|\z)".format(name), text or ""))

def _listed(text, key):
    lists = find_all(r"""(?m)(?:^|[(,])\s*["']?{}["']?\s*=\s*{}""".format(key, _LIST), text)
    words = find_all("#[^\n]*|" + _TEXT, lists[0]) if lists else []
    return [word[1:-1].replace('\\"', '"') for word in words if not word.startswith("#")]
