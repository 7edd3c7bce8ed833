"""The rule of each analysis, as its real source, for the lessons to show."""

import ast
import inspect
from collections.abc import Iterator
from pkgutil import resolve_name
from textwrap import dedent
from types import FunctionType

from tfcompkit.ir.errors import one_of

KERNELS = {
    "aliases": "systems.effects.aliases:trace_handles",
    "break_up_islands": "systems.bridge.islands:Splitter.split",
    "bridge": "systems.bridge.gates:bridge",
    "consts": "systems.constants.rule:mark_needs",
    "dataflow": "systems.tokens.dataflow.rule:spread",
    "devices": "systems.devices.rule:propagate",
    "diagnose": "systems.jit.rule:classify",
    "effects": "systems.effects.rule:order_accesses",
    "ordering": "ir.traversal:reach",
    "partition": "systems.distribution.partition.rule:Partitioner.__init__",
    "place": "systems.distribution.placement.rule:assign_devices",
    "prune": "systems.pruning.rule:prune",
    "races": "systems.execution.races.rule:unordered_pairs",
    "rule": "systems.custom.rule:solve",
    "run": "systems.execution.hlo.rule:Network.is_met",
    "search": "systems.execution.schedules:Schedules.explore",
}


class Listing(str):
    """Python source, which a notebook shows in colour."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_markdown_(self) -> str:
        return f"```python\n{self}\n```"


def _system_of(function: FunctionType) -> list[str]:
    return function.__module__.split(".")[:3]


def _helpers(function: FunctionType) -> Iterator[FunctionType]:
    """The functions of its own system that it names: in its module, in one that it imports, or as `self.name`."""
    owner = resolve_name(f"{function.__module__}:{function.__qualname__.rpartition('.')[0]}")
    names = [node for node in ast.walk(ast.parse(_text(function))) if isinstance(node, ast.Name | ast.Attribute)]
    for node in sorted(names, key=lambda node: (node.lineno, node.col_offset)):
        first, *rest = ast.unparse(node).split(".")
        found = owner if first == "self" else function.__globals__.get(first)
        for name in rest:
            found = getattr(found, name, None)
        found = inspect.unwrap(found) if callable(found) else None
        if isinstance(found, FunctionType) and _system_of(found) == _system_of(function):
            yield found


def _text(function: FunctionType) -> str:
    return dedent(inspect.getsource(function)).rstrip()


def source(analysis: object) -> Listing:
    """The source of an analysis's rule, and then of the functions that the rule calls, read from the files that run.
    It is there to be read: its names are no part of the public interface.

    >>> import tfcompkit as tk
    >>> tk.source(tk.prune).splitlines()[0]
    '# tfcompkit/systems/pruning/rule.py'
    """
    name = getattr(analysis, "__name__", analysis)
    one_of(name, KERNELS, "an analysis with a kernel")
    functions = [inspect.unwrap(resolve_name(f"tfcompkit.{KERNELS[str(name)]}"))]
    for function in functions:  # the list grows as we go
        functions += [helper for helper in dict.fromkeys(_helpers(function)) if helper not in functions]
    files = []
    for module in dict.fromkeys(function.__module__ for function in functions):
        texts = [_text(function) for function in functions if function.__module__ == module]
        files.append(f"# {module.replace('.', '/')}.py\n" + "\n\n\n".join(texts))
    return Listing("\n\n\n".join(files))
