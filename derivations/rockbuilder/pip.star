"""Locking what an application's `pip install` lines ask for. The lines then run offline."""

load("python_project.star", "build_requirements", "dependencies")

def pip(*requirements, files = [], constraints = [], project = None, extras = [], backend = None, **question):
    """What one run of pip needs. docs/rockbuilder.md explains the arguments."""
    return struct(
        requirements = list(requirements),
        files = files,
        constraints = constraints,
        project = project,
        extras = extras,
        backend = backend,
        question = question,
    )

def locked_wheels(app, python, provided, read_file, expand):
    """Sets of wheels by name. They need not agree, since pip too takes one line at a time.

    What earlier applications have `provided` is not looked for in any index.
    """
    provided = [_project_name(name) for name in provided]
    sets = {}
    for number, run in enumerate(app.wheels):
        found = struct(requirements = [expand(it) for it in run.requirements], constraints = [], question = {})
        for path in run.files:
            _read_requirements(app, read_file, path, found, found.requirements)
        for path in run.constraints:
            _read_requirements(app, read_file, path, found, found.constraints)
        if run.project != None:
            found.requirements.extend(dependencies(partial(_within, read_file, run.project), run.extras))
        if run.backend != None:
            found.requirements.extend(build_requirements(partial(_within, read_file, run.backend)))

        wanted = [it for it in found.requirements if _project_name(it) not in provided and _is_in_an_index(app, it)]
        if wanted:
            question = found.question | {"overrides": _overrides(found.constraints), "provided": provided} | run.question
            if question.get("index"):
                question["index"] = expand(question["index"])
            name = _name_in_lock(app, number + 1, provided)
            sets["wheels-{}".format(number + 1)] = wheels(name = name, python = python, requirements = wanted, **question)
    return sets

def _name_in_lock(app, number, provided):
    """In another list the application follows others, and so asks another question."""
    others = "-without-" + "+".join(provided) if provided else ""
    name = "{}-{}{}".format(app.name, number, others)
    return name if len(name) <= 100 else "{}-{}".format(name[:88], hash(name))

def _project_name(requirement):
    return "-".join(find_all("[a-z0-9]+", "".join(find_all(r"^\s*([a-z0-9._-]+)", requirement.lower()))))

def _is_in_an_index(app, requirement):
    is_named = find_all(r"^[A-Za-z0-9][A-Za-z0-9._-]*\s*(?:$|[\[(<>=!~;])", requirement) and "://" not in requirement
    if not is_named:
        print("warning: {} is not hermetic: `{}` is in no index, and cannot be locked".format(app.name, requirement))
    return is_named

def _overrides(constraints):
    return {name: versions for line in constraints for name, versions in find_all(r"^([A-Za-z0-9._-]+)\s*([<>=!~][^;]*)$", line)}

def _within(read_file, folder, path):
    return read_file(_joined(folder, path))

def _joined(folder, path):
    names = []
    for name in (folder + "/" + path).split("/"):
        if name == ".." and names:
            names.pop()
        elif name not in ["", "."]:
            names.append(name)
    return "/".join(names)

def _read_requirements(app, read_file, path, found, into):
    text = read_file(path)
    if text == None:
        fail("the source of {} has no `{}`; if a patch or a command writes it, list its requirements in `pip(...)`".format(app.name, path))
    pending = ""
    for number, line in enumerate(text.splitlines()):
        line = pending + (" " + line.replace("\t", " ")).split(" #")[0].strip()
        if line.endswith("\\"):
            pending = line[:-1]
            continue
        pending = ""
        option = find_all(r"^(--[a-z-]+|-[a-z])[ =]*(.*)$", line)
        name, value = option[0] if option else (None, line.split("--hash")[0].strip())
        if name in ["-r", "--requirement", "-c", "--constraint"] and "://" not in value:
            nested = found.constraints if name in ["-c", "--constraint"] else into
            _read_requirements(app, read_file, _joined(path + "/..", value), found, nested)
        elif name in ["-i", "--index-url"]:
            found.question["index"] = value
        elif name:
            print("warning: {} is not hermetic: {}:{}: `{}` plays no part in locking".format(app.name, path, number + 1, name))
        elif value:
            into.append(value)
