"""Passes in a row, with the program before and after each."""

import difflib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tfcompkit.explain.why import Shown, counted, report
from tfcompkit.formats.text import listing
from tfcompkit.ir import queries
from tfcompkit.ir.errors import InputError, printable
from tfcompkit.ir.op_types import ISLAND, MODULE, SCAFFOLDING, YIELD
from tfcompkit.ir.program import Program
from tfcompkit.ir.syntax import CONTROL
from tfcompkit.ir.views import Op

Pass = Callable[[Program], Any]
# What every node of a GraphDef has, and MLIR may leave to the types.
IMPLIED = ("T", "N", "dtype", "Tin", "Tout", "Tcond", "config", "config_proto", "executor_type")


def _heading(function: Op) -> str:
    def noted(name: object, notes: Sequence[dict[str, Any]], place: int) -> str:
        device = notes[place].get("tf.device") if place < len(notes) else None
        return f"{name}" + f" on {device}" * bool(device)

    program, blocks = function.program, function.regions[0]
    taken, given = (queries.argument_attributes(program, function.index, key) for key in ("arg_attrs", "res_attrs"))
    arguments = [noted(value, taken, n) for n, value in enumerate(blocks[0].arguments if blocks else ())]
    results = [noted(f"result {n}", given, n) for n, entry in enumerate(given) if entry.get("tf.device")]
    return f"{function}({', '.join(arguments)})" + f" -> {', '.join(results)}" * bool(results)


def _line(op: Op) -> str:
    node = Op(op.program, op.structure.node(op.index))
    operands = [*op.operands, *(value for value in node.operands if node != op and value.type == CONTROL)]
    names = ", ".join(re.sub(r"@[^:]*", "", value.name) for value in operands)
    texts = queries.attribute_texts(op.program, op.index)
    attributes = "".join(f" {key}={text}" for key, text in sorted(texts.items()) if key not in IMPLIED)
    start = "" if op.type in SCAFFOLDING else f"{op.name.partition('@')[0]} = "
    return f"  {start}{op.type.partition('.')[2]}({names}){attributes}"


@queries.per_program
def outline(program: Program) -> list[str]:
    """A line per op, with names in place of MLIR's numbers, which would all shift when one op goes."""
    if program.dialect == "hlo":
        return [line.text for line in listing(program)]
    structure, lines = program.structure, []
    for function in sorted(program.functions, key=lambda function: (function.name != "@main", function.name)):
        lines.append(_heading(function))
        for op in function.walk()[:-1]:
            is_shared_island = op.type == ISLAND and structure.wrapped[op.index] == op.index
            is_end = op.facts.terminator and op.type != YIELD and structure.body_graph[function.index] != op.index - 1
            if op.type not in (*SCAFFOLDING, MODULE) or is_shared_island or is_end:
                lines.append(_line(op))
    return lines


@dataclass(frozen=True, repr=False)
class Step(Shown):
    """One pass. `note` says what it did or why it did not run. After an `error`, `after` is `before`."""

    name: str
    before: Program
    after: Program
    note: str = ""
    error: str = ""
    ran: bool = True

    @cached_property
    def changed(self) -> bool:
        return self.after is not self.before and sorted(outline(self.before)) != sorted(outline(self.after))

    @cached_property
    def diff(self) -> str:
        """The lines that went and came, with two lines around them."""
        lines = difflib.unified_diff(outline(self.before), outline(self.after), n=2, lineterm="")
        return "\n".join(["..." if line.startswith("@@") else line for line in lines][3:] if self.changed else ())

    @property
    def status(self) -> str:
        """One of "changed", "unchanged", "skipped" and "failed"."""
        return "failed" if self.error else "skipped" if not self.ran else "changed" if self.changed else "unchanged"

    def __repr__(self) -> str:
        return printable(f"{self.name}: {self.status}" + f". {self.error or self.note}" * bool(self.error or self.note))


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
    return Step(name, program, after, "" if isinstance(result, Program) else repr(result).partition("\n")[0])


class Pipeline(Shown):
    """`steps` has a step for each pass, and `program` is what the last one gave."""

    def __init__(self, program: Program, passes: Sequence[Pass]) -> None:
        self.original, self.program, self._passes, self.steps = program, program, passes, list[Step]()
        for function in passes:
            self.steps.append(applied(function, self.program, name_of(function)))
            self.program = self.steps[-1].after

    def rows(self) -> list[dict[str, object]]:
        """One dict per pass, as `pandas.DataFrame` takes them."""
        return step_rows(self.steps)

    def __repr__(self) -> str:
        changed = sum(step.changed for step in self.steps)
        heading = f"Pipeline: {changed:,} of {counted(len(self.steps), 'step')} changed something"
        return report(heading, [*map(repr, self.steps)], len(self.steps))


def step_rows(steps: Iterable[Step]) -> list[dict[str, object]]:
    return [{"pass": step.name, "status": step.status, "note": step.error or step.note} for step in steps]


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
    if odd := [function for function in passes if not callable(function)]:
        raise InputError(f"{odd[0]!r} is not a pass: expected a function, such as tfcompkit.prune")
    return Pipeline(queries.checked(program, None), passes)
