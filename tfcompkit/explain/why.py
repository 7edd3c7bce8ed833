"""Explanations: a verdict, and the chain of steps behind it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tfcompkit.formats.text import first_line
from tfcompkit.ir.errors import printable
from tfcompkit.ir.views import Op, Value

SOURCE_WIDTH = 110


class Shown:
    """Shows as a picture in a notebook. The package's `__init__` says how, so that nothing here knows of the view."""


class Step(NamedTuple):
    """One link of an explanation, and the op that it is about.

    >>> import tfcompkit as tk
    >>> tk.Step("it is returned", tk.example("tpu_embedding.flat")["Identity_1"]).to_dict()["op"]
    'Identity_1'
    """

    text: str
    op: Op

    @property
    def source(self) -> str:
        """The start of the op's text."""
        text = first_line(self.op.program, self.op.index)
        return text if len(text) <= SOURCE_WIDTH else text[: SOURCE_WIDTH - 3] + "..."

    def to_dict(self) -> dict[str, Any]:
        place = {"line": self.op.line, "python_line": self.op.python_line, "source": self.source}
        return {"text": self.text, "op": self.op.name, **place}


@dataclass(frozen=True, repr=False)
class Why(Shown):
    """An answer's reason. `summary` says it in a sentence, `steps` op by op, and `rule` gives the general rule.

    `path` holds the ops along the chain, in the order in which they run. `resource` is what two ops contend for.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> op = g.build(g.Neg(g.arg("x")))["Neg"]
    >>> tk.Why("Neg is cheap.", [tk.Step("Neg only flips a sign", op)], "Ops on signs are cheap.", [op])
    Neg is cheap.
      - Neg only flips a sign
    Rule: Ops on signs are cheap.
    """

    summary: str
    steps: Sequence[Step]
    rule: str
    path: Sequence[Op | Value] = ()
    resource: str | None = None
    analysis: Any = "effects"  # as `show=` takes it

    def to_dict(self) -> dict[str, Any]:
        steps, path = [step.to_dict() for step in self.steps], [op.name for op in self.path]
        return {"summary": self.summary, "steps": steps, "rule": self.rule, "path": path, "resource": self.resource}

    def __repr__(self) -> str:
        lines = [self.summary]
        for step in self.steps:
            lines.append(f"  - {step.text}")
            if step.op.line:
                source = step.op.structure.lineage.source
                offset = step.op.structure.ops.offset[step.op.index]
                is_quoted = step.op.program.dialect == "hlo" or (source and not source.text.startswith("node", offset))
                lines[-1] += f"\n      line {step.op.line}: {step.source}" if is_quoted else f" (line {step.op.line})"
            if step.op.python_line:
                lines.append(f"      made at {step.op.python_line}")
        return "\n".join(map(printable, [*lines, f"Rule: {self.rule}"]))


class Hazard(NamedTuple):
    """A place where TensorFlow's answer may not be what the program's author expects.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> tk.Hazard("overflow", g.build(g.Exp(g.arg("x")))["Exp"], "Exp may overflow")
    warning: Exp may overflow
    """

    kind: str
    op: Op
    message: str

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind, "op": self.op.name, "line": self.op.line, "message": self.message}

    def __repr__(self) -> str:
        return printable(f"warning: {self.message}" + f" (line {self.op.line})" * bool(self.op.line))


def listed(items: Iterable[object], most: int = 4) -> str:
    """Such as "a, b and c", or "a, b, c, d and 7 more"."""
    words = list(dict.fromkeys(map(str, items)))
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most} more"]
    return ", ".join(words[:-1]) + " and " * (len(words) > 1) + "".join(words[-1:])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def report(heading: str, lines: Sequence[str], total: int, notes: Sequence[object] = ()) -> str:
    """A result's text: a heading, the first of its `total` lines, and any warnings."""
    more = [f"... and {total - len(lines):,} more"] * (total > len(lines))
    return "\n".join(map(printable, [heading, *(f"  {line}" for line in [*lines, *more]), *map(str, notes)]))
