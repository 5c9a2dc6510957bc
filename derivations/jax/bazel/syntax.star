"""Splitting one of Bazel's Starlark files into statements.

A statement has `items`, and the `body` that is indented under it. An item is a token, as text, or
a group: a list of an opening bracket and the items up to its partner.
"""

_TOKEN = "|".join([
    r"#.*",
    r'r?"""(?s:\\.|.)*?"""',
    r"r?'''(?s:\\.|.)*?'''",
    r'r?"(?s:\\.|[^"\\])*"',
    r"r?'(?s:\\.|[^'\\])*'",
    r"\\\n",
    r"\n[ \t]*",
    r"\w+",
    r"[=!<>+|]=|\*\*|\S",
])

def parse(text):
    top = []
    blocks = [(-1, top)]
    indent, items, outer = 0, [], []
    for token in find_all(_TOKEN, text + "\n"):
        first = token[0]
        if first in "([{":
            outer.append(items)
            items = [token]
            outer[-1].append(items)
        elif first in ")]}":
            items = outer.pop() if outer else items
        elif first not in "\n#\\":
            items.append(token)
        elif first == "\n" and not outer:
            if items:
                statement = struct(items = items, body = [])
                blocks = [block for block in blocks if block[0] < indent]
                blocks[-1][1].append(statement)
                blocks.append((indent, statement.body))
            indent, items = len(token) - 1, []
    return top

def is_group(item, bracket):
    return type(item) == "list" and item[0] == bracket

def string_of(item):
    """The text between a literal's quotes, or `None` for another item. Pins have no escapes."""
    if type(item) != "string" or item[-1] not in "\"'":
        return None
    return item.removeprefix("r").strip(item[-1])

def split(items, separator):
    """The runs of items between separators, without empty ones."""
    parts = [[]]
    for item in items:
        if item == separator:
            parts.append([])
        else:
            parts[-1].append(item)
    return [part for part in parts if part]

def arguments(group):
    """The items of each argument of a call: a list of those without a name, and a dict of the others."""
    parts = split(group[1:], ",")
    positional = [part for part in parts if part[1:2] != ["="] and part[0] not in ["*", "**"]]
    return positional, {part[0]: part[2:] for part in parts if part[1:2] == ["="]}
