"""The one kind of finding that every check gives."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfcompkit.explain.why import Step, Why
from tfcompkit.ir.errors import printable
from tfcompkit.ir.op_types import BRANCHES, WHILE
from tfcompkit.ir.views import Op, Value


@dataclass(frozen=True, repr=False)
class Fault:
    """Something that stands between a function and XLA, or that XLA changes without a word.

    `kind` names the check's finding, such as "constant" or "kernel". `problem` says it in a sentence, and `fix` what to
    do. `node` is the op's name in TensorFlow's error message, and `chain` has the calls, branches and loops that lead
    to it, outermost first. If it is not certain, `doubt` says what a static tool cannot know. If it is `silent`, the
    function compiles and then behaves differently.

    `path` goes from the `culprit`, where the trouble arises, to the `op`. For a constant, `input` is the one that comes
    too late, and `cause` is "random", "stateful", "variable", "loop", "size", "unevaluated" or "overlooked".
    """

    kind: str
    op: Op
    node: str
    problem: str
    fix: str
    rule: str = ""
    chain: tuple[Op, ...] = ()
    doubt: str | None = None
    silent: bool = False
    steps: Sequence[Step] = ()
    path: tuple[Op | Value, ...] = ()
    input: int | None = None
    cause: str | None = None

    @property
    def culprit(self) -> Op | Value:
        return self.path[0] if self.path else self.op

    @property
    def python_line(self) -> str | None:
        """The `file:line` of the op, or else of the nearest call, branch or loop around it that has one."""
        return next(filter(None, (op.python_line for op in (self.op, *reversed(self.chain)))), None)

    @property
    def summary(self) -> str:
        if not self.doubt:
            return self.problem
        return f"{self.problem} It may {'not matter' if self.silent else 'work all the same'}: {self.doubt}."

    def why(self) -> Why:
        """The way in to the op, and then the steps from the culprit to it."""
        way_in = [Step(_entering(outer, inner), outer) for outer, inner in zip(self.chain, (*self.chain[1:], self.op))]
        steps = [*way_in, *(self.steps or [Step(self.problem.removesuffix("."), self.op)])]
        analysis = "consts" if self.kind == "constant" else "diagnose"
        return Why(self.summary, steps, f"{self.rule} {self.fix}".strip(), self.path or (self.op,), analysis=analysis)

    def to_dict(self) -> dict[str, object]:
        return {
            "kind": self.kind,
            "node": self.node,
            "op": self.op.type.removeprefix("tf."),
            "input": self.input,
            "culprit": self.culprit.name,
            "cause": self.cause or self.kind,
            "doubt": self.doubt,
            "fix": self.fix,
            "python_line": self.python_line,
            "chain": [op.name for op in self.chain],
        }

    def __repr__(self) -> str:
        return printable(self.summary)


def _entering(outer: Op, inner: Op) -> str:
    if outer.type == WHILE:
        return f"the loop {outer} runs {inner.function}"
    if outer.type in BRANCHES:
        return f"{outer} has the branch {inner.function}"
    return f"{outer} calls {inner.function}"
