"""The result of const analysis, in the user's terms."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tfcompkit.explain.marks import Marks
from tfcompkit.explain.result import Finding, Lazy, Result, Thing, only
from tfcompkit.explain.stages import Stages
from tfcompkit.explain.unknown_ops import unknown_op_warnings
from tfcompkit.explain.why import Hazard, Why, counted, listed
from tfcompkit.ir import lookup, queries
from tfcompkit.ir.arrays import Flags, ints, where
from tfcompkit.ir.errors import InputError, did_you_mean
from tfcompkit.ir.op_types import FUNCTION
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.ir.structure import SIGNATURE
from tfcompkit.ir.views import Op, Value, thing_at
from tfcompkit.systems.constants import why
from tfcompkit.systems.constants.inputs import const_input_names
from tfcompkit.systems.constants.rule import UNMARKED, Walk, has_blind_spots, shares_a_branch
from tfcompkit.systems.effects.exemptions import unseen_callees

BUDGET = 20_000
TENSORFLOWS_ERRORS = {
    "overlooked": (
        "{} must be constant, but TensorFlow 2.22 will miss that, as it opens no direct call of a function and goes "
        "round a loop only once."
    ),
    "cache_forgets": "{} must be constant, but TensorFlow 2.22 will miss that, as a branch function is shared.",
    "cache_invents": "{} need not be constant, but TensorFlow 2.22 will demand it, as a branch function is shared.",
}


@per_program
def _shared_walk(program: Program) -> Walk | None:
    """What a function is meant to need depends on nothing else, so all queries can share it. Not so with recursion."""
    recursive = unseen_callees(program) & (program.graph.callees.items >= 0)
    return None if recursive.any() else Walk(program, "intended", leaves_first=True)


def chosen_function(program: Program, function: object) -> Op:
    """The function that the user means, by default the main one."""
    if function is None:
        if program.graph.entry < 0:
            raise InputError("this program has no function with a body to analyse")
        return Op(program, program.graph.entry)
    if isinstance(function, str):
        function = "@" + function.removeprefix("@")
        known = [op.name for op in program.functions]
        if function not in known:
            close = [name for name in known if function[1:] in name][:3]
            hint = f" Did you mean {' or '.join(close)}?" if close else did_you_mean(function, known)
            raise InputError(f"there is no function {function}.{hint}")
    op = program[function]
    if op.type != FUNCTION:
        raise InputError(f"{op} is a {op.type}: expected a function")
    return op


def titled(function: Op) -> str:
    signature = queries.attribute(function.program, function.index, SIGNATURE)
    return f"{function} (signature {signature})" if signature else f"{function}"


class Consts(Result):
    """What XLA must know at compile time, in one `function` and in those that its analysis looked into."""

    name = "consts"
    title = "Constants"
    dialects = ("tf",)
    landmark = "consts"
    rows_key = "marked"

    def __init__(
        self,
        program: Program,
        function: object = None,
        intended: bool = True,
        budget: int = BUDGET,
        as_tensorflow: bool = False,
    ) -> None:
        super().__init__(program)
        self.function = chosen_function(program, function)
        self._budget = budget
        if program.landmark("consts") != "today":
            self._walk = Walk(program, "none", budget, as_tensorflow)
        elif not intended and shares_a_branch(program):
            self._walk = Walk(program, "tensorflow", as_tensorflow=as_tensorflow)
        elif as_tensorflow and has_blind_spots(program):
            self._walk = Walk(program, "intended", as_tensorflow=True)
        else:
            self._walk = _shared_walk(program) or Walk(program, "intended")
        self._walk.run(self.function.index)

    @cached_property
    def functions(self) -> list[Op]:
        """`function`, and those that were opened from it."""
        found = [self.function.index]
        seen = set(found)
        for function in found:
            for callee in self._walk.opened.get(function, ()):
                if callee not in seen:
                    seen.add(callee)
                    found.append(callee)
        return [Op(self.program, function) for function in found]

    @property
    def bodies_analysed(self) -> int:
        """How many times a function's body was walked, starting from an empty cache."""
        return len(self.functions) if self._walk is _shared_walk(self.program) else self._walk.bodies

    @cached_property
    def _is_opened(self) -> Flags:
        """Per op: whether it is in one of `functions`."""
        return np.isin(self.program.structure.function, [function.index for function in self.functions])

    @cached_property
    def _marked(self) -> Flags:
        demanders = self._walk.marked.by
        return (demanders != UNMARKED) & self._is_opened[demanders]

    @property
    def arguments(self) -> list[Value]:
        """The arguments of `function` that must be constant. Each new value of one means compiling again."""
        demanders = self._walk.marked.by[self.program.graph.size :]
        blocks = self.function.regions[0][:1]
        return [value for block in blocks for value in block.arguments if demanders[value.index] != UNMARKED]

    def marked(self, function: object = None) -> list[Op | Value]:
        """The arguments and ops that must be constant, in one function or by default in all that were opened."""
        things = [thing_at(self.program, node) for node in where(self._marked).tolist()]
        if function is not None:
            chosen = chosen_function(self.program, function)
            things = [thing for thing in things if thing.function == chosen]
        return sorted(things, key=lambda thing: isinstance(thing, Op))

    def _node(self, thing: object) -> int:
        """A node's name may be in many functions. It is enough that it is in one of those that were opened."""
        try:
            return lookup.node_number(self.program, thing, self.function.index)
        except InputError:
            names = [f"{thing}{function.name}" for function in self.functions]
            found = [name for name in names if name in self.program]
            if len(found) != 1:
                raise
            return lookup.node_number(self.program, found[0])

    def needs(self, thing: object) -> bool:
        """Whether an argument, or an op's result, must be constant."""
        return bool(self._marked[self._node(thing)])

    def thing(self, reference: object) -> Thing:
        return thing_at(self.program, self._node(reference))

    def explains(self, things: Sequence[Thing]) -> bool:
        return len(things) == 1

    def explain(self, *things: Thing) -> Why:
        """The chain from an argument or op to the input that needs it, through every call; or why there is none."""
        node = self._node(only(things))
        found = why.explain(why.Record(self._walk, self.functions, self._marked), node)
        for kind, differs in self._errors.items():
            if differs[node]:
                found = replace(found, summary=f"{found.summary} {TENSORFLOWS_ERRORS[kind].format(found.path[0])}")
        return found

    def stages(self) -> Stages:
        """The walk node by node, in TensorFlow's order, with the marks that wait for their turn."""
        walk = Walk(self.program, self._walk.caching, self._walk.budget, self._walk.as_tensorflow, in_order=True)
        walk.run(self.function.index)
        return why.stages(walk)

    @cached_property
    def as_tensorflow(self) -> "Consts":
        """What TensorFlow 2.22 concludes. Where that differs, `warnings` says so."""
        return self._again(intended=False, as_tensorflow=True)

    def _again(self, *, intended: bool, as_tensorflow: bool) -> "Consts":
        return Consts(self.program, self.function, intended, self._budget, as_tensorflow)

    @cached_property
    def _errors(self) -> dict[str, Flags]:
        """The nodes on which TensorFlow errs, by the kind of error."""
        if not has_blind_spots(self.program) and not shares_a_branch(self.program):
            return {}
        true = self._again(intended=True, as_tensorflow=False)
        meant = self._again(intended=True, as_tensorflow=True)
        concluded = self.as_tensorflow._marked
        is_seen = meant._is_opened[true._walk.marked.by]
        return {
            "overlooked": true._marked & is_seen & ~meant._marked & ~concluded,
            "cache_forgets": true._marked & meant._marked & ~concluded,
            "cache_invents": concluded & ~true._marked,
        }

    @cached_property
    def warnings(self) -> list[Hazard]:
        """Where TensorFlow's answer is not the true one, and where either rests on an assumption."""
        found = unknown_op_warnings(self.program, "it is taken to need no constant", self._is_opened)
        for kind, differs in self._errors.items():
            if things := [thing_at(self.program, node) for node in where(differs)[::-1].tolist()]:
                function = things[0].function or self.function
                found.append(Hazard(kind, function, TENSORFLOWS_ERRORS[kind].format(listed(things))))
        for function in self.functions:
            if function.index in self._walk.assumed:
                message = f"{function} is recursive, which crashes TensorFlow. Here it gets all it could need."
                found.append(Hazard("recursion", function, message))
            elif not function.regions[0]:
                message = f"{function} has no body here, so it is taken to need nothing."
                found.append(Hazard("bodiless_callee", function, message))
        return found

    def rows(self) -> list[dict[str, object]]:
        """One dict for each thing that must be constant, as `pandas.DataFrame` takes them."""
        rows: list[dict[str, object]] = []
        for thing in self.marked():
            node = self._node(thing)
            rows.append(
                {
                    "function": str(thing.function),
                    "name": thing.name,
                    "type": thing.type if isinstance(thing, Op) else "argument",
                    "needed_by": Op(self.program, int(self._walk.marked.by[node])).name,
                    "input": int(self._walk.marked.place[node]),
                }
            )
        return rows

    def to_dict(self) -> dict[str, Any]:
        return {"arguments": [argument.name for argument in self.arguments], **super().to_dict()}

    @cached_property
    def findings(self) -> Sequence[Finding]:
        def needed(value: int) -> Finding:
            argument = Value(self.program, value)
            return Finding(self.why(argument).summary, [argument])

        return Lazy(ints([argument.index for argument in self.arguments]), needed)

    @property
    def heading(self) -> str:
        ops = int(self._marked[: self.program.graph.size].sum())
        return f"{counted(len(self.findings), 'argument')} of {titled(self.function)}, and {counted(ops, 'op')}"

    def marks(self) -> Marks:
        return Marks({"constant": self._marked})

    def note(self, op: Op) -> str:
        if op.facts.metadata:
            return "reads only shapes"
        needed = const_input_names(op.program, op.index)
        return f"needs {', '.join(needed)}" if needed else ""


def consts(
    program: Program,
    function: object = None,
    *,
    intended: bool | None = None,
    budget: int = BUDGET,
    as_tensorflow: bool = False,
) -> Consts:
    """Find what XLA must know at compile time, by TensorFlow's analysis of one function (by default the main one).

    The answer is the true need, and `warnings` says where TensorFlow 2.22 will conclude otherwise: it opens no direct
    call, goes round a loop of TensorFlow 1 only once, and its cache can go wrong when a branch function is shared.
    For its answer, pass `as_tensorflow=True` or `intended=False`. Both `as_tensorflow` and `intended` give what it
    would conclude if its cache were sound.
    Under the landmarks that have no cache, `budget` limits the bodies walked.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> images, size = g.arg("images"), g.arg("size", "int32")
    >>> tk.consts(g.build(g.Reshape(images, g.Abs(size), name="resize")))
    Constants: 1 argument of @step, and 1 op
      size must be constant: by way of Abs, it reaches input 1 ('shape') of resize.
    """
    if intended is None:
        intended = not as_tensorflow
    return Consts(program, function, intended, budget, as_tensorflow or not intended)
