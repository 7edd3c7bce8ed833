"""Passes in a row, with the program before and after each."""

import difflib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tfcompkit.explain.why import Shown, counted, report
from tfcompkit.formats.text import listing
from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Flags
from tfcompkit.ir.contents import spelt_out
from tfcompkit.ir.errors import InputError, printable
from tfcompkit.ir.op_types import ISLAND, SCAFFOLDING, YIELD
from tfcompkit.ir.placement import argument_devices
from tfcompkit.ir.program import Program
from tfcompkit.ir.syntax import CONTROL
from tfcompkit.ir.views import Op

Pass = Callable[[Program], Any]
# What every node of a GraphDef has, and MLIR may leave to the types.
IMPLIED = ("T", "N", "dtype", "Tin", "Tout", "Tcond", "config", "config_proto", "executor_type")


def _signature(function: Op, devices: Mapping[int, str]) -> str:
    """Its arguments, and the results that have a device."""
    program = function.program
    arguments = [
        f"{value} on {devices[value.index]}" if value.index in devices else f"{value}"
        for block in function.regions[0][:1]
        for value in block.arguments
    ]
    notes = queries.argument_attributes(program, function.index, "res_attrs")
    results = [f"result {n} on {entry['tf.device']}" for n, entry in enumerate(notes) if entry.get("tf.device")]
    line = f"{function}({', '.join(arguments)})"
    return f"{line} -> {', '.join(results)}" if results else line


def _line(op: Op) -> str:
    operands = op.operands
    node = op.structure.node(op.index)
    if node != op.index:
        operands += [value for value in Op(op.program, node).operands if value.type == CONTROL]
    names = ", ".join(re.sub(r"@[^:]*", "", value.name) for value in operands)
    texts = queries.attribute_texts(op.program, op.index)
    attributes = "".join(f" {key}={text}" for key, text in sorted(texts.items()) if key not in IMPLIED)
    start = "" if op.type in SCAFFOLDING else f"{op.name.partition('@')[0]} = "
    return f"  {start}{op.type.partition('.')[2]}({names}){attributes}"


def _is_shown(program: Program) -> Flags:
    """Of the scaffolding, only an island of several ops has a line, and what says which values a function gives."""
    structure = program.structure
    is_shared_island = structure.is_a(ISLAND) & (structure.wrapped == structure.rows)
    is_end = queries.facts_mask(program, lambda facts: facts.terminator) & ~structure.is_a(YIELD)
    follows_graph = structure.body_graph[structure.function] == structure.rows - 1
    return ~structure.is_a(*SCAFFOLDING) | is_shared_island | (is_end & ~follows_graph)


@queries.per_program
def outline(program: Program) -> list[str]:
    """A line per op, with names in place of MLIR's numbers, which would all shift when one op goes."""
    if program.dialect == "hlo":
        return [line.text for line in listing(program)]
    devices = argument_devices(program)
    is_shown = _is_shown(program)
    lines = []
    for function in sorted(program.functions, key=lambda function: (function.name != "@main", function.name)):
        lines.append(_signature(function, devices))
        contents = range(program.structure.first[function.index], function.index)
        lines += [_line(Op(program, op)) for op in contents if is_shown[op]]
    return lines


def _in_full(program: Program) -> list[str]:
    """In two files, one name may stand for different constants."""
    return sorted(spelt_out(program, line) for line in outline(program))


@dataclass(frozen=True, repr=False)
class Step(Shown):
    """One pass. `note` says what it did or why it did not run. After an `error`, `after` is `before`."""

    name: str
    before: Program
    after: Program
    note: str = ""
    error: str = ""
    ran: bool = True
    result: object = None  # what the pass gave

    @cached_property
    def changed(self) -> bool:
        if self.after is self.before:
            return False
        if sorted(outline(self.before)) != sorted(outline(self.after)):
            return True
        is_reread = self.before.structure.lineage is not self.after.structure.lineage
        return is_reread and _in_full(self.before) != _in_full(self.after)

    @cached_property
    def diff(self) -> str:
        """The lines that went and came, with two lines around them."""
        if not self.changed:
            return ""
        lines = list(difflib.unified_diff(outline(self.before), outline(self.after), n=2, lineterm=""))
        return "\n".join("..." if line.startswith("@@") else line for line in lines[3:])

    @property
    def status(self) -> str:
        """One of "changed", "unchanged", "skipped" and "failed"."""
        if self.error:
            return "failed"
        if not self.ran:
            return "skipped"
        return "changed" if self.changed else "unchanged"

    def to_dict(self) -> dict[str, object]:
        return {"pass": self.name, "status": self.status, "note": self.error or self.note}

    def __repr__(self) -> str:
        remark = self.error or self.note
        return printable(f"{self.name}: {self.status}. {remark}" if remark else f"{self.name}: {self.status}")


def first_line(result: object) -> str:
    return repr(result).partition("\n")[0]


def name_of(function: object) -> str:
    return getattr(getattr(function, "func", function), "__name__", type(function).__name__)


def applied(function: Pass, program: Program, name: str) -> Step:
    """A pass may give a program, or a result that has one."""
    result = function(program)
    after = getattr(result, "program", result)
    if not isinstance(after, Program):
        raise InputError(f"the pass {name} returned a {type(result).__name__}: expected a program")
    if getattr(result, "graph", None) is getattr(result, "original", result):  # a GraphDef that came back untouched
        after = program
    return Step(name, program, after, "" if isinstance(result, Program) else first_line(result), result=result)


class Pipeline(Shown):
    """`steps` has a step for each pass, and `program` is what the last one gave."""

    def __init__(self, program: Program, passes: Sequence[Pass]) -> None:
        self.original = self.program = program
        self.passes = passes
        self.steps: list[Step] = []
        for function in passes:
            self.steps.append(applied(function, self.program, name_of(function)))
            self.program = self.steps[-1].after

    def rows(self) -> list[dict[str, object]]:
        """One dict per pass, as `pandas.DataFrame` takes them."""
        return [step.to_dict() for step in self.steps]

    def __repr__(self) -> str:
        changed = sum(step.changed for step in self.steps)
        heading = f"Pipeline: {changed:,} of {counted(len(self.steps), 'step')} changed something"
        return report(heading, [*map(repr, self.steps)], len(self.steps))


def pipeline(program: Program, *passes: Pass) -> Pipeline:
    """Run passes one after another. Each takes a program, and gives a program or a result that has one.

    `explore` shows the outcome pass by pass.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> x = g.arg("x")
    >>> unused = g.Neg(x, name="unused")
    >>> steps = tk.pipeline(g.build(g.Identity(x)), tk.prune, tk.devices).steps
    >>> [(step.name, step.status) for step in steps]
    [('prune', 'changed'), ('devices', 'unchanged')]
    """
    for function in passes:
        if not callable(function):
            raise InputError(f"{function!r} is not a pass: expected a function, such as tfcompkit.prune")
    return Pipeline(queries.checked(program, None), passes)
