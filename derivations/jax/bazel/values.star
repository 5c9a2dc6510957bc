"""Working out the expressions that pins are written in. What cannot be told is `None`.

A *scope* has the `file` that an expression stands in, and the `names` of the macro around it. A
name stands for a `deferred` expression, so that only the files that a pin needs are read.
"""

load("syntax.star", "arguments", "is_group", "split", "string_of")

def deferred(items, scope):
    return struct(items = items, scope = scope)

def known(value):
    """A name's meaning, where it has been worked out already."""
    return struct(items = None, value = value)

def meaning(name, scope):
    """Follows loads and aliases to an expression or a macro."""
    for _ in range(20):
        found = scope.names.get(name) or scope.file.names.get(name)
        if not found and name in scope.file.loads:
            label, name = scope.file.loads[name]
            scope = struct(file = scope.file.open(label), names = {})
            if not scope.file:
                return None
        elif found and found.items and len(found.items) == 1 and _is_name(found.items[0]):
            name, scope = found.items[0], found.scope
        else:
            return found
    return None

def evaluate(items, scope):
    if not items or "if" in items or "for" in items:
        return None
    if "+" in items:
        return _sum([evaluate(part, scope) for part in split(items, "+")])
    if "%" in items:
        at = items.index("%")
        return _percent(evaluate(items[:at], scope), evaluate(items[at + 1:], scope))

    first, rest = items[0], items[1:]
    if type(first) == "list":
        value = _collection(first, scope)
    elif not _is_name(first):
        value = string_of(first)
    elif rest and is_group(rest[0], "("):
        # Such as `tf_mirror_urls`, `Label` and `str`, which stand for what they are given.
        given = arguments(rest[0])[0]
        value, rest = evaluate(given[0], scope) if len(given) == 1 else None, rest[1:]
    else:
        found = meaning(first, scope)
        value = found and (evaluate(found.items, found.scope) if found.items else getattr(found, "value", None))
    return _with_suffixes(value, rest, scope) if rest else value

def _is_name(item):
    return type(item) == "string" and string_of(item) == None

def _collection(group, scope):
    parts = split(group[1:], ",")
    if "for" in group:
        return None
    if group[0] == "{":
        pairs = [pair for pair in [split(part, ":") for part in parts] if len(pair) == 2]
        return {str(evaluate(key, scope)): evaluate(value, scope) for key, value in pairs}
    values = [evaluate(part, scope) for part in parts]
    return values[0] if group[0] == "(" and len(values) == 1 and "," not in group else values

def _sum(values):
    if all([type(it) == "string" for it in values]):
        return "".join(values)

    # Of a list of patches, the part that a caller adds may be unknown.
    lists = [it for it in values if type(it) == "list"]
    return [it for part in lists for it in part] if lists else None

def _percent(template, values):
    values = values if type(values) == "list" else [values]
    pieces = template.split("%s") if type(template) == "string" else []
    if len(pieces) != len(values) + 1 or any([type(it) != "string" for it in values]):
        return None
    return "".join([piece + value for piece, value in zip(pieces, values + [""])])

def _with_suffixes(value, items, scope):
    """Knows `[key]`, `.format(...)` and `.replace(...)`."""
    for _ in range(len(items)):
        if not items:
            break
        if is_group(items[0], "[") and type(value) == "dict":
            value, items = value.get(str(evaluate(items[0][1:], scope))), items[1:]
        elif items[0] == "." and len(items) > 2 and is_group(items[2], "(") and type(value) == "string":
            positional, named = arguments(items[2])
            positional = [evaluate(it, scope) for it in positional]
            named = {name: evaluate(it, scope) for name, it in named.items()}
            value, items = _method(value, items[1], positional, named), items[3:]
        else:
            return None
    return value

def _method(text, name, positional, named):
    if any([type(it) != "string" for it in positional + named.values()]):
        return None
    if name == "replace" and len(positional) == 2:
        return text.replace(*positional)
    if name != "format":
        return None
    for number, value in enumerate(positional):
        text = text.replace("{}", value, 1).replace("{%d}" % number, value)
    for key, value in named.items():
        text = text.replace("{%s}" % key, value)
    return text
