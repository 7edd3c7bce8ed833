"""The API and the commands as Markdown, from docstrings, signatures and the argument parser."""

import inspect
import re
import sys
from functools import cached_property

import tfcompkit as tk
from tfcompkit import cli

# Classes that no signature names, though a public attribute holds one.
ALSO = {
    "tfcompkit.systems.bridge.pipeline": ["Step"],
    "tfcompkit.explain.why": ["Step", "Hazard"],
    "tfcompkit.explain.stages": ["Stage"],
}


def is_ours(thing):
    return inspect.isclass(thing) and thing.__module__.startswith("tfcompkit.")


def members(cls):
    """The public methods and properties that it does not owe to another documented class."""
    bases = [base for base in cls.__mro__[::-1] if is_ours(base) and (base is cls or base.__name__ not in tk.__all__)]
    found = {name: member for base in bases for name, member in vars(base).items() if not name.startswith("_")}
    functions = {
        name: getattr(m, "fget", None) or getattr(m, "func", None) or getattr(m, "__func__", m)
        for name, m in found.items()
    }
    return {
        name: (function, isinstance(found[name], property | cached_property))
        for name, function in functions.items()
        if inspect.isfunction(function)
    }


def returned(function):
    given = function.__annotations__.get("return", "")
    words = re.findall(r"\w+", given if isinstance(given, str) else repr(given))
    named = [vars(sys.modules[function.__module__]).get(word) for word in words]
    return [thing for thing in (given, *named) if is_ours(thing)]


def public():
    """The exported names, and the classes that can be reached from them."""
    exported = [getattr(tk, name) for name in tk.__all__]
    things = [*exported, *(getattr(sys.modules[module], name) for module, names in ALSO.items() for name in names)]
    for thing in things:  # the list grows as we go
        for function in [f for f, _ in members(thing).values()] if inspect.isclass(thing) else [thing]:
            things += [cls for cls in dict.fromkeys(returned(function)) if cls not in things]
    return exported, sorted(things[len(exported) :], key=lambda cls: cls.__name__)


def call(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [one.replace(annotation=one.empty) for one in parameters if one.name not in ("self", "cls")]
    return str(inspect.Signature(bare))


def prose(thing):
    text = inspect.cleandoc(thing.__doc__ or "")
    words, mark, example = ("" if text.startswith(f"{thing.__name__}(") else text).partition(">>>")
    return f"{words.strip()}\n\n```pycon\n{mark}{example}\n```" if mark else words.strip()


def entry(thing, prefix):
    if not inspect.isclass(thing):
        return f"### {thing.__name__}\n\n```python\ntk.{thing.__name__}{call(thing)}\n```\n\n{prose(thing)}"
    parts = [f"### {thing.__name__}", prose(thing)]
    if prefix and thing.__name__ in ("Builder", "HloBuilder", "PassRegistry", "Puzzle"):
        parts.insert(1, f"```python\ntk.{thing.__name__}{call(thing)}\n```")
    if fields := [name for name in inspect.get_annotations(thing) if not name.startswith("_")]:
        parts.append("Fields: " + ", ".join(f"`{name}`" for name in fields) + ".")
    for name, (function, is_property) in members(thing).items():
        parts.append(f"**`.{name}{'' if is_property else call(function)}`** {prose(function)}")
    return "\n\n".join(parts)


def api():
    exported, reached = public()
    groups = {
        "Functions": [entry(thing, "tk.") for thing in exported if not inspect.isclass(thing)],
        "Classes": [entry(thing, "tk.") for thing in exported if inspect.isclass(thing)],
        "What they return": [entry(thing, "") for thing in reached],
    }
    sections = (f"## {title}\n\n" + "\n\n".join(entries) for title, entries in groups.items())
    return (
        "# API reference\n\nMade from the docstrings. The tests run every example.\n\n" + "\n\n".join(sections) + "\n"
    )


def command_line():
    helps = {"lab": cli.LAB_USAGE} | {name: parser.format_help() for name, parser in cli.parsers().items() if name}
    sections = (f"## {name}\n\n```text\n{text.strip()}\n```\n" for name, text in helps.items())
    return (
        "# Command reference\n\nWhat `--help` prints. [Commands](../commands.md) has JSON keys and exit statuses.\n\n"
        + "\n".join(sections)
    )
