"""Finding the repositories of a Bazel workspace, without Bazel.

This goes through WORKSPACE as Bazel would, into the macros that it calls, and into the archives that
those come from. It takes every branch, and the first declaration of a name wins, as upstream's
macros see to.
"""

load("repository.star", "ADDRESS_ARGUMENTS", "declared")
load("syntax.star", "arguments", "is_group", "parse", "split", "string_of")
load("values.star", "deferred", "evaluate", "known", "meaning")

_MOST_STATEMENTS = 1000000

def read_workspace(code):
    """`repositories` has each declaration by name, and `loaded` the names that a `load` needs."""
    workspace = struct(code = code, repositories = {}, loaded = {}, files = {})
    root = _open(workspace, "", "//:WORKSPACE")

    # A stack, since macros nest deeper than a recipe's calls may. Each frame is a list of one scope.
    pending = _steps(root.statements, [struct(file = root, names = {})])
    for _ in range(_MOST_STATEMENTS):
        if not pending:
            return workspace
        pending += _run(workspace, *pending.pop())
    return fail("the macros of upstream's WORKSPACE do not end")

def constant(workspace, label, name):
    file = _open(workspace, "", label)
    return file and evaluate([name], struct(file = file, names = {}))

def _locate(repository, label, beside = ""):
    """The repository and the path of a label, as the file `beside` of `repository` means it."""
    found = find_all(r"^(@*)([\w.-]*)//(.*)$", label)
    if not found:
        return repository, (beside.rpartition("/")[0] + "/" + label.lstrip(":")).lstrip("/")
    at, name, path = found[0]
    return name if at else repository, path.replace(":", "/").lstrip("/")

def _text(workspace, repository, path):
    """`None` also for what Bazel generates."""
    if not repository:
        return read(workspace.code, path)
    return workspace.repositories[repository].read(path) if repository in workspace.repositories else None

def _open(workspace, repository, label, beside = ""):
    place = _locate(repository, label, beside)
    if not workspace.files.get(place):
        text = _text(workspace, *place)
        workspace.files[place] = None if text == None else _file(workspace, place[0], place[1], text)
    return workspace.files[place]

def _file(workspace, repository, path, text):
    file = struct(
        repository = repository,
        path = path,
        statements = parse(text),
        names = {},
        loads = {},
        open = lambda label: _open(workspace, repository, label, path),
    )
    scope = struct(file = file, names = {})
    for statement in file.statements:
        items = statement.items
        if items[0] == "load":
            positional, named = arguments(items[1])
            label, symbols = string_of(positional[0][0]), [string_of(it[0]) for it in positional[1:]]
            symbols = {it: it for it in symbols} | {name: string_of(it[0]) for name, it in named.items()}
            file.loads.update({name: (label, symbol) for name, symbol in symbols.items()})
            workspace.loaded[_locate(repository, label, path)[0]] = True
        elif items[0] == "def":
            parameters = split(items[2][1:], ",")
            file.names[items[1]] = struct(items = None, parameters = parameters, body = statement.body, scope = scope)
        elif items[1:2] == ["="] and type(items[0]) == "string":
            file.names[items[0]] = deferred(items[2:], scope)
    return file

def _steps(statements, frame):
    return [(statement, frame) for statement in reversed(statements)]

def _with(scope, names):
    return struct(file = scope.file, names = scope.names | names)

def _run(workspace, statement, frame):
    """Gives the steps that the statement leads to."""
    items, scope = statement.items, frame[0]
    if items[0] in ["if", "elif", "else"]:
        return _steps(statement.body, frame)
    if items[0] == "for":
        return _loop(statement, scope)
    if items[1:2] == ["="] and type(items[0]) == "string":
        frame[0] = _with(scope, {items[0]: deferred(items[2:], scope)})
    elif len(items) == 2 and is_group(items[1], "(") and items[0] != "load":
        return _call(workspace, items[0], items[1], scope)
    return []

def _loop(statement, scope):
    at = statement.items.index("in")
    names = statement.items[1:at]
    names = [it for it in (names[0][1:] if type(names[0]) == "list" else names) if it != ","]
    values = evaluate(statement.items[at + 1:-1], scope)
    steps = []
    for value in reversed(values) if type(values) == "list" else []:
        parts = value if len(names) > 1 and type(value) == "list" else [value]
        steps += _steps(statement.body, [_with(scope, {str(name): known(it) for name, it in zip(names, parts)})])
    return steps

def _call(workspace, function, group, scope):
    positional, named = arguments(group)
    if any([it in named for it in ADDRESS_ARGUMENTS]):
        name = evaluate(named.get("name") or (positional[-1] if positional else []), scope)
        if type(name) == "string" and name not in workspace.repositories:
            workspace.repositories[name] = declared(
                lambda key: evaluate(named.get(key), scope),
                lambda label: _text(workspace, *_locate(scope.file.repository, label, scope.file.path)),
            )
        return []

    # Such a call makes a repository from others. To see that, all of LLVM would be unpacked.
    label = scope.file.loads.get(function, [""])[0]
    if "name" in named and _locate(scope.file.repository, label)[0] != scope.file.repository:
        return []

    macro = meaning(function, scope)
    if not hasattr(macro, "body"):
        return []
    names = {it[0]: deferred(it[2:], macro.scope) if it[1:2] == ["="] else known(None) for it in macro.parameters}
    names |= {name: deferred(it, scope) for name, it in zip(names.keys(), positional) + named.items()}
    return _steps(macro.body, [_with(macro.scope, names)])
