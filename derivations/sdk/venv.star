"""Virtual environments on any platform, filled offline."""

# pip runs from its own wheel, since not every Python has one. Nothing is resolved: the lock has
# done that. Source archives come last, as they need setuptools.
_FILL = r"""
[ -e {venv}/pyvenv.cfg ] || python3 -m venv --without-pip {venv}
set -- /in/requirements/pip-*.whl
for folder in {folders}; do
    for pattern in '*.whl' '*.tar.gz'; do
        find "$folder" -name "$pattern" | sort | xargs --no-run-if-empty --delimiter '\n' \
            {venv}/bin/python3 "$1/pip" install --quiet --no-index --no-deps --no-build-isolation --no-cache-dir \
            --disable-pip-version-check --no-warn-script-location --root-user-action ignore {options}
    done
done
"""

def environment(venv, name, python, requirements, trees = [], has_bytecode = False, **question):
    """The `inputs` and the `script` that fill `venv` with `requirements`, and then the wheels in `trees`.

    `name` is that of the set in the lock. Other arguments go to `wheels`.
    """
    inputs = {"requirements": wheels(name = name, requirements = requirements + ["pip"], python = python, **question)}
    inputs |= {"wheels-{}".format(number): tree for number, tree in enumerate(trees)}
    folders = " ".join(["/in/" + it for it in inputs])
    options = "--compile" if has_bytecode else "--no-compile"
    return struct(inputs = inputs, script = _FILL.format(venv = venv, folders = folders, options = options))
