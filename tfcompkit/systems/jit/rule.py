"""Whether XLA can know at compile time what it needs to. Each value is classed as known, bounded or run time, from its
op's inputs, and a fault is a const input that comes later than its kernel can take.

walk.py takes this rule through a program's calls, branches and loops.
"""

import re
from collections.abc import Iterator

from tfcompkit.ir.arrays import row
from tfcompkit.ir.op_types import ENTER, MERGE, SOURCE, SWITCH, WHILE_REGION, tf_types
from tfcompkit.ir.views import Op
from tfcompkit.systems.constants.inputs import const_inputs, data_inputs
from tfcompkit.systems.jit.elements import handed_on
from tfcompkit.systems.jit.slices import only_moves
from tfcompkit.systems.jit.state import (
    BOUNDED,
    KNOWN,
    OTHER_DIMENSION,
    RUN_TIME,
    SEEN_THROUGH,
    SIMPLIFIED,
    Context,
    State,
    arising,
    lateness,
    worst,
)
from tfcompkit.systems.jit.xla_kernels import doubt_of_refusal, latest_taken

RANDOM = re.compile(
    r"Random(?!GetKeyCounter|GetAlg|Dataset)|TruncatedNormal|Multinomial|Shuffle$|RngBitGenerator|RngRead"
)
DRAWS_NUMBERS = re.compile(
    r"tf\.(Stateless)?(Random(Uniform|(Standard)?Normal)|(Parameterized)?TruncatedNormal|Multinomial)"
)
SIZED_BY_DATA = tf_types("Where Unique UniqueV2 DynamicPartition")
OLD_CONTROL_FLOW = (SWITCH, "tf_executor._SwitchN", MERGE, ENTER)  # each branch or loop of TensorFlow 1 has one
WHOLE_ACCESSES = tf_types("ReadVariableOp AssignVariableOp AssignAddVariableOp AssignSubVariableOp")
FOLDED = "TensorFlow may compute it beforehand, as it depends on no argument"
NEEDED_ANYWAY = "XLA knows what is written if another op needs that at compile time"


def classify(op: Op, inputs: list[State], context: Context, written: dict[int, State]) -> State:
    """When XLA can know an op's result. The first case that fits applies. `written` has what each variable holds."""
    state = worst(inputs).at(op.index)
    if makes_a_list(op):  # TensorFlow folds no list
        state = state._replace(from_argument=True)
    op_type = op.type
    facts = op.facts
    if op_type in SIZED_BY_DATA:
        return _sized_by_data(op, state)
    if facts.metadata:  # a shape is known, unless it depends on the data
        return _shape(op, state.size)
    if op_type in ("tf.ZerosLike", "tf.OnesLike"):
        return State(size=state.size, from_argument=state.from_argument)
    if op_type == "tf.BroadcastGradientArgs" and state.level == BOUNDED:  # it goes by the bounds
        return State(from_argument=True)
    if RANDOM.search(op_type):  # even a stateless one
        return _random(op, state)
    if op_type in (SOURCE, WHILE_REGION):  # a loop's body is compiled once, for all its turns
        return arising(op.index, "loop")._replace(from_argument=True)
    if facts.handle:
        return State(from_argument=True, variable=op.index)
    variables = _variables_among(op, inputs)
    if variables and {effect.resource for effect in facts.effects or ()} == {"Variable"}:
        if _writes_an_argument(op, inputs):
            state = worst([state, arising(op.index, "variable", doubt=NEEDED_ANYWAY)])
        return _variable_access(op, variables, state, context, written)
    if variables and not facts.stateful:  # it hands the handle on
        return state._replace(variable=variables[0])
    if facts.stateful and state.level < RUN_TIME:
        return arising(op.index, "stateful", doubt=SEEN_THROUGH)._replace(size=state.size, from_argument=True)
    return _sized_by_inputs(op, inputs, handed_on(op, inputs, state))  # as late as its worst input


def faults_at(op: Op, inputs: list[State], context: Context) -> Iterator[tuple[int, str]]:
    """The places of the const inputs that come too late, each with any doubt that compiling fails there."""
    for place in _late_places(op, inputs):
        state = inputs[place]
        if state.level > latest_taken(op, place):
            yield place, context.doubt or state.doubt or doubt_of_refusal(op, place, state.level)


def _late_places(op: Op, inputs: list[State]) -> list[int]:
    if all(state.level == KNOWN for state in inputs):
        return []
    return [place for place in const_inputs(op.program, op.index) if inputs[place].level > KNOWN]


def _sized_by_data(op: Op, inputs: State) -> State:
    """XLA can work out some of the values, such as a bound on them."""
    size = arising(op.index, "size", BOUNDED, "" if inputs.from_argument else FOLDED)
    size = size._replace(from_argument=inputs.from_argument)
    return arising(op.index, "size", doubt=SEEN_THROUGH)._replace(size=size, from_argument=inputs.from_argument)


def _sized_by_inputs(op: Op, inputs: list[State], state: State) -> State:
    """If a kernel took a late value in place of a constant, that may give its result's size."""
    late = [inputs[place] for place in _late_places(op, inputs)]
    if not late or state.size or only_moves(op, inputs):
        return state
    size = worst(late)._replace(level=BOUNDED, doubt=OTHER_DIMENSION, size=None)
    return state._replace(size=size.at(op.index))


def _shape(op: Op, size: State | None) -> State:
    if size is None or op.type == "tf.Rank":
        return State()
    if op.type in ("tf.Shape", "tf.Size"):
        return size._replace(mixed=op.type == "tf.Shape")
    return size.doubted(OTHER_DIMENSION)


def _random(op: Op, inputs: State) -> State:
    from_argument = op.facts.stateful or inputs.from_argument
    doubt = "" if from_argument else FOLDED
    if not DRAWS_NUMBERS.match(op.type):  # such as a shuffle, which only moves numbers about
        doubt = SEEN_THROUGH
    return arising(op.index, "random", doubt=doubt)._replace(size=inputs.size, from_argument=from_argument)


def makes_a_list(op: Op) -> bool:
    return any("tf_type.variant" in value.type for value in op.results)


def is_handle(op: Op, place: int) -> bool:
    return bool(op.structure.is_resource[row(data_inputs(op.program), op.index)[place]])


def _variables_among(op: Op, inputs: list[State]) -> list[int]:
    return [state.variable for place, state in enumerate(inputs) if state.variable >= 0 and is_handle(op, place)]


def _writes_an_argument(op: Op, inputs: list[State]) -> bool:
    """Const analysis does not follow a value through a variable, so it does not ask for that argument."""
    return any(state.from_argument and not is_handle(op, place) for place, state in enumerate(inputs))


def _variable_access(op: Op, variables: list[int], inputs: State, context: Context, written: dict[int, State]) -> State:
    """A variable is known until something late is written to it. Inside a loop it never is."""
    held = worst([inputs, *(written.get(variable, State()).at(op.index) for variable in variables)])
    is_overwritten = op.type == "tf.AssignVariableOp" and lateness(inputs) < lateness(held)
    if is_overwritten or op.type not in WHOLE_ACCESSES:
        held = held.doubted(SIMPLIFIED)
    if context.in_loop:
        held = worst([held, arising(op.index, "variable")])
    if any(effect.kind == "write" for effect in op.facts.effects or ()):
        for variable in variables:
            written[variable] = worst([held.doubted(context.doubt), context.selector.at(op.index).doubted(SIMPLIFIED)])
    return held
