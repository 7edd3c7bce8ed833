"""A forward walk that classes each value by when XLA can know it, and notes each needed input that it cannot know."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tfcompkit.ir.kernel import row
from tfcompkit.ir.nesting import Nested, finish
from tfcompkit.ir.op_types import SOURCE
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.constants import nodes as const_graph
from tfcompkit.systems.constants.nodes import BRANCHES
from tfcompkit.systems.constants.rule import functions_of, is_invariant
from tfcompkit.systems.jit import xla_kernels
from tfcompkit.systems.jit.lateness import (
    BOUNDED,
    KNOWN,
    OTHER_DIMENSION,
    RUN_TIME,
    SIMPLIFIED,
    State,
    arising,
    constant_input,
    handed_on,
    lateness,
    op_types,
    worst,
)
from tfcompkit.systems.jit.used_ops import INLINED, Places, UsedOps

RANDOM = re.compile(
    r"Random(?!GetKeyCounter|GetAlg|Dataset)|TruncatedNormal|Multinomial|Shuffle$|RngBitGenerator|RngRead"
)
DRAWS_NUMBERS = re.compile(r"tf\.(Stateless)?(Random(Uniform|(Standard)?Normal)|TruncatedNormal)")
SIZED_BY_DATA = op_types("Where Unique UniqueV2 DynamicPartition")
WHOLE_ACCESSES = op_types("ReadVariableOp AssignVariableOp AssignAddVariableOp AssignSubVariableOp")
DROPPED_BRANCH = "XLA drops a branch if it can work out the selector"
UNUSED = "TensorFlow may drop this op, as no result is seen to need it"
FOLDED = "TensorFlow may compute it beforehand, as it depends on no argument"
SEEN_THROUGH = "XLA may see through this op"
RETRACED = "TensorFlow does not keep this value in a list when it traces a loop's gradient for XLA"


class Context(NamedTuple):
    calls: tuple[int, ...] = ()  # as far out as the nearest loop or branch
    in_loop: bool = False
    doubt: str = ""  # why this code may not be compiled at all
    selector: State = State()
    results: Places = None  # those of the function's that are used


class LateInput(NamedTuple):
    op: int
    place: int
    state: State
    calls: tuple[int, ...]
    doubt: str


class Forward:
    def __init__(self, program: Program) -> None:
        self.program, self.structure, self.nodes = program, program.structure, const_graph.nodes(program)
        self.inputs, self.origins = const_graph.data_inputs(program), const_graph.origins(program)
        self.order, self.compiled = const_graph.tensorflows_order(program), const_graph.compiled(program)
        self.used = UsedOps(program)
        self.written: dict[int, State] = {}
        self.known_results: dict[object, list[State]] = {}
        self.findings: dict[tuple[int, int], LateInput] = {}
        self.active: set[int] = set()
        self.visited: set[int] = set()

    def run(self, function: int) -> list[LateInput]:
        body = self.structure.body(function)
        values = row(self.structure.arguments, body).tolist() if body >= 0 else []
        arguments = [State(from_argument=True, variable=len(self.structure) + value) for value in values]
        finish(self.function(function, arguments, Context()))
        return list(self.findings.values())

    def function(self, function: int, arguments: Sequence[State], context: Context) -> Nested[list[State]]:
        """The states of a function's results. A body is walked once for each way in which it is called."""
        structure, body = self.structure, self.structure.body(function) if function >= 0 else -1
        if body < 0 or function in self.active:
            return []
        held = [self.written.get(state.variable, State()) for state in arguments]
        states_given = tuple(state.without_trails() for state in [*arguments, *held, context.selector])
        key = function, context.in_loop, context.doubt, context.results, states_given
        if key in self.known_results:
            late = worst(arguments)  # what was found for another call's arguments is to be blamed on this one's
            return [
                s._replace(trail=late.trail, cause=late.cause) if late.trail and s.cause == late.cause else s
                for s in self.known_results[key]
            ]
        self.active.add(function)
        self.visited.add(function)
        used = self.used.of(function, context.results)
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
            if not self.compiled[op]:
                continue
            inputs = [*map(state_of, row(self.inputs, op).tolist())]
            inner = self.context_at(op, context)._replace(results=self.used.results_of(op, used))
            if op not in used.ops:
                inner = inner._replace(doubt=inner.doubt or UNUSED)
            self.check(op, inputs, inner)
            values = row(structure.results, op).tolist()
            if structure.type_of(op) in (*INLINED, *BRANCHES, "tf.While"):
                results = yield self.through_functions(op, inputs, inner)
                results = results + [worst(inputs).at(op).doubted(SEEN_THROUGH)] * len(values)
            elif structure.type_of(op) in SIZED_BY_DATA:
                results = [_sized_by_data(Op(self.program, op), place, worst(inputs)) for place in range(len(values))]
            else:
                results = [self.result(op, inputs, inner)] * len(values)
            states.update(zip(values, results))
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
            turns = [self.in_each_turn(op, place, state) for place, state in enumerate(passed)]
            for function in functions:
                yield self.function(function, turns, Context((), True, context.doubt, context.selector))
            return turns
        if op_type not in BRANCHES:
            results = yield self.function(functions[0], passed, context._replace(calls=(*context.calls, op)))
            return [state.at(op) for state in results]
        selector, branches = worst(passed[:1])._replace(size=None), []
        may_be_known = selector.level == KNOWN or selector.doubt
        doubt = context.doubt or (DROPPED_BRANCH if may_be_known and len(functions) > 1 else "")
        inner = Context((), context.in_loop, doubt, worst([selector, context.selector]))
        for function in functions:
            branches.append((yield self.function(function, passed[1:], inner)))
        return [
            self.chosen(selector, options, self.all_differ(functions, place)).at(op)
            for place, options in enumerate(zip(*branches))
        ]

    def in_each_turn(self, loop: int, place: int, start: State) -> State:
        if is_invariant(self.program, loop, place) or (start.variable >= 0 and self.is_handle(loop, place)):
            return start
        doubt = RETRACED if start.doubt == RETRACED or self.gathers_constants(loop, place) else ""
        size = start.size and start.size.doubted(OTHER_DIMENSION)
        return arising(loop, "loop", doubt=doubt)._replace(size=size, from_argument=True)

    def gathers_constants(self, loop: int, place: int) -> bool:
        """Whether a loop variable is a list of shapes or constants, such as a gradient traced without XLA keeps."""
        push = self.returned(functions_of(self.program, loop)[-1], place)
        item = const_graph.source_op(push, 1) if push and push.type == "tf.TensorListPushBack" else None
        return item is not None and (item.type == "tf.Const" or item.facts.metadata)

    def chosen(self, selector: State, options: Sequence[State], all_differ: bool) -> State:
        """XLA knows an element of a branch's result if it knows the selector, or if each branch gives the same."""
        latest, earliest = worst(options), min(options, key=lateness)
        by_selector = selector if all_differ else selector.doubted(SIMPLIFIED)
        if selector.level == KNOWN or selector.doubt:
            latest = latest._replace(size=latest.size and latest.size.doubted(DROPPED_BRANCH))
            if lateness(earliest) < (latest.level, True, True):
                latest = latest.doubted(DROPPED_BRANCH)
        return worst([by_selector, latest])

    def returned(self, function: int, place: int) -> Op | None:
        """The op that computes a function's result."""
        if function < 0 or self.structure.body(function) < 0:
            return None
        values = row(self.structure.operands, function - 1)[place : place + 1]
        definers = self.structure.definer[self.origins.certain[values]].tolist()
        return Op(self.program, definers[0]) if definers and definers[0] >= 0 else None

    def all_differ(self, functions: Sequence[int], place: int) -> bool:
        """Whether two branches are sure to give different numbers: each is one value plus a constant of its own."""
        sums = [self.as_sum(function, place) for function in functions]
        return any(a and b and a[0] == b[0] and a[1] != b[1] for a in sums for b in sums)

    def as_sum(self, function: int, place: int) -> tuple[int | None, float] | None:
        """A result as the place of an argument, if there is one, and the scalar that is added to it."""
        arguments = row(self.structure.arguments, self.structure.body(function)).tolist()
        op, value = self.returned(function, place), row(self.structure.operands, function - 1)[place]
        if (number := const_graph.constant(op)) is not None:
            return (None, number.item()) if number.size == 1 else None
        added = 0
        if op and op.type in ("tf.Add", "tf.AddV2") and (number := constant_input(op, 1)) is not None:
            if number.size != 1 or number.dtype.kind != "i":
                return None
            value, added = row(self.inputs, op.index)[0], number.item()
        origin = int(self.origins.certain[value])
        return (arguments.index(origin), added) if origin in arguments else None

    def is_handle(self, op: int, place: int) -> bool:
        return bool(self.structure.is_resource[row(self.inputs, op)[place]])

    def result(self, op: int, inputs: list[State], context: Context) -> State:
        """The state of the results of an op that runs no function."""
        view, state = Op(self.program, op), worst(inputs).at(op)
        op_type, facts = view.type, view.facts
        if facts.metadata:
            size = state.size if op_type != "tf.Rank" else None
            if size and op_type not in ("tf.Shape", "tf.Size"):
                return size.doubted(OTHER_DIMENSION)
            return size._replace(mixed=op_type == "tf.Shape") if size else State()
        if op_type in ("tf.ZerosLike", "tf.OnesLike"):
            return State(size=state.size)
        if RANDOM.search(op_type):
            doubt = _doubt_of_randomness(view, state)
            return arising(op, "random", doubt=doubt)._replace(size=state.size, from_argument=True)
        if op_type in (SOURCE, "tf.WhileRegion"):
            return arising(op, "loop")
        if facts.handle:
            return State(from_argument=True, variable=op)
        if variables := [s.variable for k, s in enumerate(inputs) if self.is_handle(op, k) and s.variable >= 0]:
            if facts.effects and all(effect.resource == "Variable" for effect in facts.effects):
                return self.variable_access(op, variables, state, context)
            if not facts.stateful:
                return state._replace(variable=variables[0])
        if facts.stateful and state.level < RUN_TIME:
            return arising(op, "stateful", doubt=SEEN_THROUGH)._replace(size=state.size)
        state = handed_on(view, inputs)
        late = [inputs[place] for place in row(self.nodes.needs, op) if inputs[place].level > KNOWN]
        if late and not state.size:  # the kernel took a value in place of a constant, and that may give a size
            return state._replace(size=worst(late)._replace(level=BOUNDED, doubt=OTHER_DIMENSION, size=None).at(op))
        return state

    def variable_access(self, op: int, variables: list[int], operands: State, context: Context) -> State:
        view = Op(self.program, op)
        held = worst([operands, *(self.written.get(variable, State()).at(op) for variable in variables)])
        is_overwritten = view.type == "tf.AssignVariableOp" and lateness(operands) < lateness(held)
        if is_overwritten or view.type not in WHOLE_ACCESSES:
            held = held.doubted(SIMPLIFIED)
        if context.in_loop:
            held = worst([held, arising(op, "variable")])
        if any(effect.kind == "write" for effect in view.facts.effects or ()):
            after = worst([held.doubted(context.doubt), context.selector.at(op).doubted(SIMPLIFIED)])
            self.written.update(dict.fromkeys(variables, after))
        return held

    def check(self, op: int, inputs: list[State], context: Context) -> None:
        view = Op(self.program, op)
        for place in row(self.nodes.needs, op).tolist():
            state = inputs[place]
            if state.level == KNOWN or state.level <= xla_kernels.latest_taken(view, place):
                continue
            doubt = context.doubt or state.doubt or xla_kernels.doubt_of_refusal(view, place, state.level)
            if (op, place) not in self.findings or (self.findings[op, place].doubt and not doubt):
                self.findings[op, place] = LateInput(op, place, state, context.calls, doubt)


def _doubt_of_randomness(op: Op, inputs: State) -> str:
    if not DRAWS_NUMBERS.match(op.type):
        return SEEN_THROUGH
    if (shape := constant_input(op, 0)) is not None and not shape.all():
        return "it draws no numbers"
    return "" if op.facts.stateful or inputs.from_argument else FOLDED


def _sized_by_data(op: Op, place: int, inputs: State) -> State:
    """XLA can work out some of the values, such as a bound on them. The second result of Unique has a fixed size."""
    state = arising(op.index, "size", doubt=SEEN_THROUGH)._replace(from_argument=inputs.from_argument)
    if op.type in ("tf.Unique", "tf.UniqueV2") and place == 1:
        return state._replace(size=inputs.size)
    return state._replace(size=arising(op.index, "size", BOUNDED, "" if inputs.from_argument else FOLDED))
