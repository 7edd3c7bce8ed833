"""A forward walk that classes each value by when XLA can know it, and notes each needed input that it cannot know."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tfcompkit.analysis import const_graph
from tfcompkit.analysis.const_graph import BRANCHES, CALLS
from tfcompkit.analysis.const_walk import functions_of, is_invariant
from tfcompkit.analysis.nesting import Nested, finish
from tfcompkit.ir import queries
from tfcompkit.ir.kernel import row
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import SOURCE
from tfcompkit.ir.views import Op

KNOWN, BOUNDED, RUN_TIME = range(3)
RANDOM = re.compile(
    r"Random(?!GetKeyCounter|GetAlg|Dataset)|TruncatedNormal|Multinomial|Shuffle$|RngBitGenerator|RngRead"
)
SIZED_BY_DATA = ("tf.Where", "tf.Unique", "tf.UniqueV2", "tf.DynamicPartition")
REDUCTIONS = (
    "tf.Sum",
    "tf.Mean",
    "tf.Max",
    "tf.Min",
    "tf.Prod",
    "tf.All",
    "tf.Any",
    "tf.ArgMax",
    "tf.ArgMin",
    "tf.MatMul",
)
ONLY_NOMINALLY_STATEFUL = re.compile(r"tf\.(CheckNumerics|Print|TensorArray|Stack)")
# Some kernels ask for less than they declare. These were tried on TensorFlow 2.22.
TAKE_ANY_VALUE = ("tf.Slice", "tf.StridedSlice", "tf.TopKV2")
TAKE_A_BOUND = (
    "tf.Range",
    "tf.Fill",
    "tf.Reshape",
    "tf.BroadcastTo",
    "tf.BroadcastArgs",
    "tf.StatelessRandomUniformV2",
)
REFUSE_A_BOUND = ("tf.Transpose",)
DROPPED_BRANCH = "XLA drops a branch if it can work out the selector"
OTHER_DIMENSION = "XLA may find that the size which is used is fixed"
SIMPLIFIED = "XLA may see that the late value is not the one that is used"
JOINING, CHOOSING = ("tf.Pack", "tf.ConcatV2"), ("tf.Select", "tf.SelectV2")
PICKING = ("tf.Slice", "tf.GatherV2", "tf.Unpack", "tf.Split", "tf.SplitV")


class Trail(NamedTuple):
    node: int
    earlier: Trail | None


class State(NamedTuple):
    """When a value is known. If not at compile time, `trail` leads back to the `cause`."""

    level: int = KNOWN
    doubt: str = ""
    cause: str = ""
    trail: Trail | None = None
    size: State | None = None  # the state of its size, if that varies
    mixed: bool = False  # some of its elements are known
    variable: int = -1  # for a handle, the node that introduced it

    def at(self, node: int) -> State:
        if not self.trail and not self.size:
            return self
        return self._replace(trail=self.trail and Trail(node, self.trail), size=self.size and self.size.at(node))


def arising(node: int, cause: str, level: int = RUN_TIME, doubt: str = "") -> State:
    return State(level, doubt, cause, Trail(node, None))


def worst(states: Iterable[State]) -> State:
    """The latest known of some values, with a size that varies if any of theirs does."""
    states = list(states)
    latest = max(states, key=lambda state: (state.level, not state.doubt), default=State())
    sizes = [state.size for state in states if state.size]
    return latest._replace(size=worst(sizes) if sizes else None, variable=-1)


class Context(NamedTuple):
    calls: tuple[int, ...] = ()  # as far out as the nearest loop or branch
    in_loop: bool = False
    doubt: str = ""  # why this code may not be compiled at all
    selector: State = State()


class Finding(NamedTuple):
    op: int
    place: int
    state: State
    calls: tuple[int, ...]
    doubt: str


class Forward:
    def __init__(self, program: Program) -> None:
        self.program, self.structure, self.nodes = program, program._structure, const_graph.nodes(program)
        self.inputs, self.origins = const_graph.data_inputs(program), const_graph.origins(program)
        self.order, self.compiled = const_graph.tensorflows_order(program), const_graph.compiled(program)
        self.written: dict[int, State] = {}
        self.known_results: dict[object, list[State]] = {}
        self.findings: dict[tuple[int, int], Finding] = {}
        self.active: set[int] = set()

    def run(self, function: int) -> list[Finding]:
        body = self.structure.body(function)
        arguments = row(self.structure.arguments, body).tolist() if body >= 0 else []
        finish(self.function(function, [State(variable=len(self.structure) + value) for value in arguments], Context()))
        return list(self.findings.values())

    def function(self, function: int, arguments: Sequence[State], context: Context) -> Nested[list[State]]:
        """The states of a function's results. A body is walked once for each way in which it is called."""
        structure, body = self.structure, self.structure.body(function) if function >= 0 else -1
        if body < 0 or function in self.active:
            return []
        shapes = [
            (s.level, s.doubt, s.size and s.size.doubt, s.variable, self.written.get(s.variable, State()).level)
            for s in arguments
        ]
        key = function, context.in_loop, context.doubt, context.selector.level, *shapes
        if key in self.known_results:
            late = worst(arguments)  # what was found for another call's arguments is to be blamed on this one's
            return [
                s._replace(trail=late.trail, cause=late.cause) if late.trail and s.cause == late.cause else s
                for s in self.known_results[key]
            ]
        self.active.add(function)
        states = {
            value: s.at(len(structure) + value) for value, s in zip(row(structure.arguments, body).tolist(), arguments)
        }

        def state_of(value: int) -> State:
            origin = int(self.origins.certain[value])
            if (
                origin not in states
                and structure.type_of(owner := structure.owner[structure.home[origin]]) == "tf.WhileRegion"
            ):
                return arising(int(owner), "loop")
            return states.get(origin, State())

        for op in row(self.order, function)[::-1].tolist():
            if self.compiled[op]:
                inputs, inner = [*map(state_of, row(self.inputs, op).tolist())], self.context_at(op, context)
                self.check(op, inputs, inner)
                runs_functions = structure.type_of(op) in (*CALLS, *BRANCHES, "tf.While", "tf.LegacyCall")
                results = (yield self.through_functions(op, inputs, inner)) if runs_functions else []
                values = row(structure.results, op).tolist()
                rest = worst(inputs).at(op) if runs_functions else self.result(op, inputs, inner)
                states.update(zip(values, [*results, *[rest] * len(values)]))
        self.active.remove(function)
        self.known_results[key] = [*map(state_of, row(structure.operands, function - 1).tolist())]
        return self.known_results[key]

    def context_at(self, op: int, context: Context) -> Context:
        """Branches and loops may also be written inline, as regions."""
        while (op := self.structure.parent[op]) != self.structure.function[op]:
            if self.structure.type_of(op) == "tf.WhileRegion":
                context = context._replace(in_loop=True)
            elif self.structure.type_of(op) in ("tf.IfRegion", "tf.CaseRegion"):
                context = context._replace(doubt=DROPPED_BRANCH)
        return context

    def through_functions(self, op: int, inputs: list[State], context: Context) -> Nested[list[State]]:
        op_type, functions = self.structure.type_of(op), functions_of(self.program, op)
        passed = [state.at(op) for state in inputs]
        if op_type == "tf.While":
            changing = arising(op, "loop")
            turns = [
                s
                if is_invariant(self.program, op, k) or (s.variable >= 0 and self.is_handle(op, k))
                else changing._replace(size=s.size)
                for k, s in enumerate(passed)
            ]
            for function in functions:
                yield self.function(function, turns, Context((), True, context.doubt, context.selector))
            return turns
        if op_type not in BRANCHES:
            results = yield self.function(functions[0], passed, context._replace(calls=(*context.calls, op)))
            return [state.at(op) for state in results]
        selector, branches = worst(passed[:1])._replace(size=None), []
        doubt = context.doubt or DROPPED_BRANCH * (selector.level == KNOWN and len(functions) > 1)
        for function in functions:
            branches.append(
                (
                    yield self.function(
                        function, passed[1:], Context((), context.in_loop, doubt, worst([selector, context.selector]))
                    )
                )
            )
        results = []
        for place, options in enumerate(zip(*branches)):
            alike = len({self.returned(function, place) for function in functions}) == 1
            result = worst([selector._replace(doubt=SIMPLIFIED) if alike and selector.level else selector, *options])
            depends_on_branch = selector.level == KNOWN and min(option.level for option in options) < result.level
            results.append(result._replace(doubt=DROPPED_BRANCH if depends_on_branch else result.doubt).at(op))
        return results

    def returned(self, function: int, place: int) -> object:
        """Something that is equal for two functions if they return the same argument, or equal constants."""
        structure = self.structure
        value = self.origins.certain[row(structure.operands, function - 1)[place]]
        if (definer := structure.definer[value]) < 0:
            return "argument", value - structure.arguments.lo[structure.body(function)]
        return (
            str(queries.attribute(self.program, definer, "value"))
            if structure.type_of(definer) == "tf.Const"
            else value
        )

    def is_handle(self, op: int, place: int) -> bool:
        return bool(self.structure.is_resource[row(self.inputs, op)[place]])

    def result(self, op: int, inputs: list[State], context: Context) -> State:
        """The state of the results of an op that runs no function."""
        view, state = Op(self.program, op), worst(inputs).at(op)
        op_type, facts = view.type, view.facts
        if facts.metadata:
            size = state.size if op_type != "tf.Rank" else None
            return size or State()
        if op_type in ("tf.ZerosLike", "tf.OnesLike"):
            return State(size=state.size)
        if RANDOM.search(op_type):
            return arising(op, "random")._replace(size=state.size)
        if op_type in SIZED_BY_DATA:
            return arising(op, "size")._replace(size=arising(op, "size", BOUNDED))
        if op_type in (SOURCE, "tf.WhileRegion"):
            return arising(op, "loop")
        if facts.handle:
            return State(variable=op)
        if variables := [s.variable for k, s in enumerate(inputs) if self.is_handle(op, k) and s.variable >= 0]:
            if facts.effects and all(effect.resource == "Variable" for effect in facts.effects):
                return self.variable_access(op, variables, state, context)
            if not facts.stateful:
                return state._replace(variable=variables[0])
        if facts.stateful and state.level < RUN_TIME:
            doubt = "XLA may see through this op" * bool(ONLY_NOMINALLY_STATEFUL.match(op_type))
            return arising(op, "stateful", doubt=doubt)._replace(size=state.size)
        parts = inputs[:-1] if op_type == "tf.ConcatV2" else inputs
        if state.level > KNOWN and op_type in JOINING and any(part.level == KNOWN for part in parts):
            return state._replace(mixed=True)
        picks_one = op_type in PICKING or (
            op_type == "tf.StridedSlice" and queries.attribute(self.program, op, "shrink_axis_mask")
        )
        picks_known = state.mixed and picks_one
        if picks_known or (
            state.level > KNOWN
            and op_type in CHOOSING
            and inputs[0].level == KNOWN
            and KNOWN in (s.level for s in inputs[1:])
        ):
            state = state._replace(doubt=SIMPLIFIED)
        if state.level == BOUNDED and op_type in ("tf.StridedSlice", "tf.GatherV2") and not self.takes_first(op):
            state = state._replace(doubt=OTHER_DIMENSION)
        if state.size and op_type in REDUCTIONS:
            return state._replace(size=state.size._replace(doubt=OTHER_DIMENSION))
        late = [inputs[place] for place in row(self.nodes.needs, op) if inputs[place].level > KNOWN]
        if late and not state.size:  # the kernel took a value in place of a constant, and that may give a size
            return state._replace(size=worst(late)._replace(level=BOUNDED, doubt=OTHER_DIMENSION, size=None).at(op))
        return state

    def takes_first(self, op: int) -> bool:
        """Whether a slice of a shape starts at dimension 0, which is the one that Where and Unique make vary."""
        start = self.structure.definer[self.origins.certain[row(self.inputs, op)[1]]]
        return start >= 0 and bool(re.match(r"dense<\[?0\]?>", str(queries.attribute(self.program, start, "value"))))

    def variable_access(self, op: int, variables: list[int], operands: State, context: Context) -> State:
        held = worst([operands, *(self.written.get(variable, State()).at(op) for variable in variables)])
        if self.structure.type_of(op) == "tf.AssignVariableOp" and operands.level == KNOWN < held.level:
            held = held._replace(doubt=SIMPLIFIED)
        if context.in_loop:
            held = worst([held, arising(op, "variable")])
        if any(effect.kind == "write" for effect in Op(self.program, op).facts.effects or ()):
            self.written.update(dict.fromkeys(variables, worst([held, context.selector.at(op)])))
        return held

    def check(self, op: int, inputs: list[State], context: Context) -> None:
        op_type = self.structure.type_of(op)
        for place in row(self.nodes.needs, op).tolist():
            state, doubt = inputs[place], context.doubt or inputs[place].doubt
            if state.level == KNOWN or (state.level == BOUNDED and op_type in TAKE_A_BOUND):
                continue
            if op_type in TAKE_ANY_VALUE and (op_type, place) != ("tf.StridedSlice", 3):
                continue
            if state.level == BOUNDED and op_type not in REFUSE_A_BOUND:
                doubt = doubt or "the value has an upper bound, which is enough for some kernels"
            if (op, place) not in self.findings or (self.findings[op, place].doubt and not doubt):
                self.findings[op, place] = Finding(op, place, state, context.calls, doubt)
