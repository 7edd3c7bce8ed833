"""The forward walk: it takes the rule through a function, and through each call, branch and loop in it."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

from tfcompkit.ir.arrays import Ints, row
from tfcompkit.ir.nesting import Nested, finish
from tfcompkit.ir.op_types import BRANCH_REGIONS, BRANCHES, CALLS, SOURCE, WHILE, WHILE_REGION
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.constants.inputs import const_inputs, data_inputs, is_invariant, origins
from tfcompkit.systems.constants.order import tensorflows_order
from tfcompkit.systems.constants.rule import functions_of
from tfcompkit.systems.jit.arguments import at_entry
from tfcompkit.systems.jit.elements import constant, constant_input, source_of, source_op
from tfcompkit.systems.jit.rule import FOLDED, OLD_CONTROL_FLOW, classify, faults_at, is_handle, makes_a_list
from tfcompkit.systems.jit.sources import is_argument, result_of
from tfcompkit.systems.jit.state import (
    BOUNDED,
    DROPPED_BRANCH,
    KNOWN,
    MAY_BE_BOUNDED,
    OTHER_DIMENSION,
    RUN_TIME,
    SEEN_THROUGH,
    SIMPLIFIED,
    Context,
    State,
    Trail,
    arising,
    worst,
)
from tfcompkit.systems.jit.used_ops import Places, UsedOps, arguments_of, is_kept, is_stateful
from tfcompkit.systems.shapes.known import UNKNOWN, Known, join
from tfcompkit.systems.shapes.rule import Frame, frames_of

RUN_FUNCTIONS = (*CALLS, *BRANCHES, WHILE)
MOST_FOLDED_BYTES = 10 * 2**20  # in one result
UNFOLDED = "TensorFlow may fold it, though a branch or a loop that takes only constants often stops all folding"
RETRACED = "TensorFlow does not keep this value in a list when it traces a loop's gradient for XLA"


class LateInput(NamedTuple):
    op: int
    place: int
    state: State
    context: Context
    doubt: str


class Forward:
    """Walks from one compiled function, whose arguments are known."""

    def __init__(self, program: Program, function: int) -> None:
        self.program = program
        self._entry = function
        self.late_inputs: dict[tuple[int, int], LateInput] = {}  # by op and place
        self.reached: dict[int, Context] = {}  # the ops that XLA compiles
        self.sized_late: dict[int, list[State]] = {}  # the inputs of those that may take or give a varying size
        self.sizers: dict[int, int] = {}  # by op: the `sizer` of its first input, if that has one
        self.visited: set[int] = set()
        self._has_regions = program.structure.is_a(WHILE_REGION, *BRANCH_REGIONS).any()
        self._used = UsedOps(program)
        self._written: dict[int, State] = {}
        self._results: dict[object, list[State]] = {}
        self._active: set[int] = set()
        self._unfolded: set[int] = set()  # the functions in which constant folding may give up
        arguments = at_entry(program, function)
        finish(self._function(function, arguments, Context()))
        if self._unfolded:  # then see what else would fail if it did
            self._written.clear()
            finish(self._function(function, arguments, Context(doubt=UNFOLDED)))

    def known(self, value: int) -> Known:
        """What shape inference knows of a value, in every call of its function."""
        function = Value(self.program, value).function
        return join([frame[value] for frame in self._frames.get(function.index if function else -1, ())] or [UNKNOWN])

    @cached_property
    def _frames(self) -> dict[int, list[Frame]]:
        by_function: dict[int, list[Frame]] = {}
        for outermost in frames_of(self.program, self._entry):
            for frame in outermost.reached():
                by_function.setdefault(frame.function, []).append(frame)
        return by_function

    @cached_property
    def _misfits(self) -> set[int]:
        return {op for frames in self._frames.values() for frame in frames for op in frame.misfits}

    def _function(
        self, function: int, arguments: list[State], context: Context, wanted: Places = None
    ) -> Nested[list[State]]:
        """The states of a function's results. A body is walked once for each way in which it is called."""
        if function < 0 or self.program.structure.body(function) < 0 or function in self._active:
            return []
        held = [self._written.get(state.variable, State()) for state in arguments]
        given = tuple(state.without_trails() for state in [*arguments, *held, context.selector])
        key = function, context.in_loop, context.doubt, wanted, given
        if key in self._results:
            latest = worst(arguments)
            return [_blamed_on(latest, state) for state in self._results[key]]
        self.visited.add(function)
        self._active.add(function)
        self._results[key] = yield self._body(function, arguments, context, wanted)
        self._active.remove(function)
        return self._results[key]

    def _body(self, function: int, arguments: list[State], context: Context, wanted: Places) -> Nested[list[State]]:
        program = self.program
        used = self._used.of(function, wanted)
        states = {}
        for value, state in zip(arguments_of(program, function), arguments):
            states[value] = state.at(program.graph.size + value)
        ops = row(tensorflows_order(program), function)[::-1]
        for index in ops[is_kept(program)[ops]].tolist():
            if index not in used.ops:
                continue
            op = Op(program, index)
            op_type = op.type
            inputs = self._states_of(row(data_inputs(program), index), states)
            here = _in_regions(op, context) if self._has_regions else context
            if not _takes_an_argument(inputs) and self._escapes_folding(op, here):
                inputs = [state._replace(from_argument=True) for state in inputs]
            self._reach(op, inputs, here)
            self._check(op, inputs, here)
            values = row(program.structure.results, index).tolist()
            if op_type in RUN_FUNCTIONS:
                states.update(dict.fromkeys(values, worst(inputs).at(index).doubted(SEEN_THROUGH)))
                results = yield self._through(op, inputs, here, self._used.results_of(index, used))
                states.update(zip(values, results))
            else:
                state = classify(op, inputs, here, self._written)
                states.update(dict.fromkeys(values, state._replace(sizer=self._sizer(op, inputs))))
            if op_type in ("tf.Unique", "tf.UniqueV2") and len(values) > 1:  # it gives an index for each element
                states[values[1]] = states[values[1]]._replace(size=worst(inputs).size)
            for value in values:
                states[value] = self._with_shape(value, states[value])
        return self._states_of(row(program.structure.operands, function - 1), states)

    def _states_of(self, values: Ints, states: dict[int, State]) -> list[State]:
        found = []
        for value in origins(self.program).certain[values].tolist():
            if value in states:
                found.append(states[value])
            else:
                found.append(_not_yet_visited(Value(self.program, value)))
        return found

    def _escapes_folding(self, op: Op, context: Context) -> bool:
        """Such an op is left to XLA with all that depends on it, as if it took an argument."""
        if op.type == "tf.Const":
            return False
        if context.doubt == UNFOLDED and _inlined_into(op, context) in self._unfolded:
            return True
        return any(_bytes_in(value, self.known(value.index)) > MOST_FOLDED_BYTES for value in op.results)

    def _sizer(self, op: Op, inputs: list[State]) -> int:
        """The op at which the size of this one's result became unknown, for want of a value. Otherwise -1.

        Where an argument has an open size, a size that is computed from no argument's value is taken to be that one.
        """
        earlier = max((state.sizer for state in inputs), default=-1)
        if earlier < 0 and not op.facts.const_inputs:
            return -1
        if self._are_sized(row(op.structure.results, op.index).tolist()):
            return -1
        if earlier >= 0:
            return earlier
        if op.index in self.sized_late or not self._are_sized(row(data_inputs(self.program), op.index).tolist()):
            return -1
        constants = [inputs[place] for place in const_inputs(self.program, op.index)]
        return op.index if _takes_an_argument(constants) or self._has_sized_arguments else -1

    def _are_sized(self, values: Sequence[int]) -> bool:
        return all(self.known(value).size is not None for value in values if self.program.structure.is_data[value])

    @cached_property
    def _has_sized_arguments(self) -> bool:
        is_handle = self.program.structure.is_resource
        return self._are_sized([value for value in arguments_of(self.program, self._entry) if not is_handle[value]])

    def _with_shape(self, value: int, state: State) -> State:
        """A size that shape inference can tell does not vary, and an empty tensor has nothing that could be late."""
        if state.cause == "random" and self.known(value).size == 0:
            state = state.doubted("it draws no numbers")
        if state.size and (shape := self.known(value).shape) is not None and None not in shape:
            state = state._replace(size=None)
        if state.level == BOUNDED and self.known(value).numbers is not None:
            return State(from_argument=True)
        return state

    def _reach(self, op: Op, inputs: list[State], context: Context) -> None:
        """An op's first context is kept, unless a later one is certain."""
        if _is_folded(op, inputs) and op.index not in self._misfits:  # folding leaves an op that fails
            if op.type != "tf.StridedSlice" or worst(inputs[:1]).sizer < 0:
                return
            context = context._replace(doubt=context.doubt or FOLDED)
        if op.index not in self.reached or (self.reached[op.index].doubt and not context.doubt):
            self.reached[op.index] = context
        if inputs and inputs[0].sizer >= 0:
            self.sizers[op.index] = inputs[0].sizer
        if context.doubt == UNFOLDED and op.index in self.sized_late:
            return
        if any(state.size for state in inputs) or (op.type == "tf.StridedSlice" and worst(inputs).level > KNOWN):
            self.sized_late[op.index] = inputs

    def _check(self, op: Op, inputs: list[State], context: Context) -> None:
        """An input's first fault is kept, unless a later one is certain."""
        for place, doubt in faults_at(op, inputs, context):
            earlier = self.late_inputs.get((op.index, place))
            if earlier is None or (earlier.doubt and not doubt):
                self.late_inputs[op.index, place] = LateInput(op.index, place, inputs[place], context, doubt)

    def _through(self, op: Op, inputs: list[State], context: Context, wanted: Places) -> Nested[list[State]]:
        """The states of the results of a loop, a call or a branch."""
        if op.type not in CALLS and not is_stateful(self.program)[op.index] and not _takes_an_argument(inputs):
            self._unfolded.add(_inlined_into(op, context))  # folding tries to run this op, cannot, and gives up
        functions = functions_of(self.program, op.index)
        passed = [state.at(op.index) for state in inputs]
        context = context._replace(chain=Trail(op.index, context.chain))
        if op.type == WHILE:
            turns = [_in_each_turn(op, place, state) for place, state in enumerate(passed)]
            for function in functions:
                yield self._function(function, turns, context._replace(in_loop=True))
            return turns
        if op.type in CALLS:
            results = yield self._function(functions[0], passed, context, wanted)
            return [state.at(op.index) for state in results]
        selector = worst(passed[:1])._replace(size=None)
        inner = context._replace(selector=worst([selector, context.selector]))
        if op.type == "tf.Case" and _may_be_known(selector) and len(functions) > 1:  # an If keeps both sides
            inner = inner._replace(doubt=context.doubt or DROPPED_BRANCH)
        if not _takes_an_argument(passed):
            passed = [state._replace(from_argument=True) for state in passed]
            inner = inner._replace(doubt=inner.doubt or FOLDED)
        branches = []
        for function in functions:
            branches.append((yield self._function(function, passed[1:], inner)))
        return [_chosen(op, place, selector, options) for place, options in enumerate(zip(*branches))]


def _takes_an_argument(inputs: list[State]) -> bool:
    return any(state.from_argument for state in inputs)


def _is_folded(op: Op, inputs: list[State]) -> bool:
    """Constant folding computes what depends on no argument and no state, unless that is a list."""
    if _takes_an_argument(inputs) or is_stateful(op.program)[op.index]:
        return False
    return op.type not in (*RUN_FUNCTIONS, *OLD_CONTROL_FLOW, "tf.Const") and not makes_a_list(op)


def _inlined_into(op: Op, context: Context) -> int:
    """The function that has the op once calls are inlined: the compiled one, a branch or a loop's body."""
    outermost = op.index
    chain = context.chain
    while chain and op.structure.type_of(chain.node) in CALLS:
        outermost = chain.node
        chain = chain.earlier
    return int(op.structure.function[outermost])


def _bytes_in(value: Value, known: Known) -> int:
    """As far as that is known. TensorFlow counts none for strings."""
    dtype = value.type.dtype
    return 0 if dtype is None or dtype.hasobject else (known.size or 0) * dtype.itemsize


def _not_yet_visited(value: Value) -> State:
    """Such as an argument of a loop's region, or what a NextIteration brings round to a Merge."""
    loop = value.op if value.op and value.op.type == SOURCE else value.owner
    return arising(loop.index, "loop")._replace(from_argument=True) if loop.type in (SOURCE, WHILE_REGION) else State()


def _blamed_on(arguments: State, result: State) -> State:
    """What was found for another call's arguments is to be blamed on this one's."""
    return result._replace(trail=arguments.trail) if arguments.trail and result.cause == arguments.cause else result


def _in_regions(op: Op, context: Context) -> Context:
    """Branches and loops may also be written inline."""
    structure = op.structure
    holder = structure.parent[op.index]
    while holder != structure.function[holder]:
        if structure.type_of(holder) == WHILE_REGION:
            context = context._replace(in_loop=True)
        elif structure.type_of(holder) == "tf.CaseRegion":
            context = context._replace(doubt=DROPPED_BRANCH)
        holder = structure.parent[holder]
    return context


def _in_each_turn(loop: Op, place: int, start: State) -> State:
    """A loop's body is compiled once, so what it changes is known only at run time."""
    if is_invariant(loop.program, loop.index, place) or (start.variable >= 0 and is_handle(loop, place)):
        return start
    doubt = RETRACED if start.doubt == RETRACED or _gathers_constants(loop, place) else ""
    size = start.size and start.size.doubted(OTHER_DIMENSION)
    return arising(loop.index, "loop", doubt=doubt)._replace(size=size, from_argument=True)


def _gathers_constants(loop: Op, place: int) -> bool:
    """Whether a loop variable is a list of shapes or constants, such as a gradient traced without XLA keeps."""
    value = result_of(loop.program, functions_of(loop.program, loop.index)[-1], place)
    if not value or not value.op or value.op.type != "tf.TensorListPushBack":
        return False
    item = source_op(value.op, 1)
    return item is not None and (item.type == "tf.Const" or item.facts.metadata)


def _may_be_known(selector: State) -> bool:
    return selector.level == KNOWN or bool(selector.doubt)


def _chosen(op: Op, place: int, selector: State, options: Sequence[State]) -> State:
    """XLA knows an element of a branch's result if it knows the selector, or if each branch gives the same."""
    latest = worst(options)
    if _may_be_known(selector):
        latest = latest._replace(size=latest.size and latest.size.doubted(DROPPED_BRANCH))
        if not all(option.is_surely(latest.level) for option in options):
            latest = latest.doubted(DROPPED_BRANCH)
    if not _branches_differ(op, place):
        selector = selector.doubted(SIMPLIFIED)
    chosen = worst([selector, latest]).at(op.index)._replace(from_argument=True)  # TensorFlow folds no branch
    return chosen._replace(level=RUN_TIME).doubted(MAY_BE_BOUNDED) if chosen.level == BOUNDED else chosen


def _branches_differ(op: Op, place: int) -> bool:
    """Whether two branches are sure to give different numbers: each is one value plus a constant of its own."""
    sums = [_as_sum(result_of(op.program, function, place)) for function in functions_of(op.program, op.index)]
    return any(one.argument == other.argument and one != other for one, other in combinations(filter(None, sums), 2))


class Sum(NamedTuple):
    argument: int | None  # its place, if there is one
    added: float


def _as_sum(value: Value | None) -> Sum | None:
    if value is None:
        return None
    if (number := constant(value.op)) is not None:
        return Sum(None, number.item()) if number.size == 1 else None
    added = 0
    if value.op and value.op.type in ("tf.Add", "tf.AddV2") and (number := constant_input(value.op, 1)) is not None:
        if number.size != 1 or number.dtype.kind != "i":
            return None
        added = number.item()
        value = source_of(value.op.operands[0])
    return Sum(value.position, added) if is_argument(value) else None
