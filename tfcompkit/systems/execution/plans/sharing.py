"""Which tensors lie in a reference variable's own buffer.

An op that is given a TensorFlow 1 variable gets its buffer, not a copy, and writes change that buffer in place. So the
variable's `read`, an Identity, reads nothing: the read happens in the first op that looks at the elements.
"""

import re
from collections.abc import Sequence

from tfcompkit.ir import queries, tensors
from tfcompkit.ir.facts import facts_today
from tfcompkit.ir.op_types import ENTER, EXIT, MERGE, SINK, tf_types
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Value
from tfcompkit.systems.effects import meetings
from tfcompkit.systems.execution.plans import variables
from tfcompkit.systems.execution.plans.dependencies import CONDITIONALS, SWITCHES, VARIABLES, blocks_run, data_operands

IDENTITIES = tf_types("Identity IdentityN StopGradient PreventGradient PlaceholderWithDefault EnsureShape LoopCond")
RESHAPES = tf_types("Reshape ExpandDims Squeeze Bitcast")
SHAPE_ONLY = tf_types("Shape ShapeN Size Rank ZerosLike OnesLike")
# These give their first operand's buffer if they find nothing to do, and the slices also for some parts of it.
REDUCTIONS = tf_types("Sum Mean Max Min Prod All Any")
SAME_SHAPE = tf_types("Tile Pad PadV2 BroadcastTo")
SLICES = tf_types("Slice StridedSlice Split SplitV Unpack")
SOMETIMES = (*REDUCTIONS, *SAME_SHAPE, *SLICES, *tf_types("Transpose ReverseV2"))


def _does_nothing(program: Program, op: int) -> bool:
    op_type = program.structure.type_of(op)
    operands = data_operands(program, op)
    if op_type == "tf.Cast" and operands:
        return _element(program, operands[0]) == _element(program, program.structure.results.lo[op])
    return op_type in ("tf.AddN", "tf.Pack") and len(operands) == 1


def _element(program: Program, value: int) -> object:
    return tensors.described(Value(program, value).type)[0]


def hands_on(program: Program, op: int) -> bool:
    """Whether an op's result is always its first operand's buffer, whose elements it does not look at."""
    return program.structure.type_of(op) in (*IDENTITIES, *RESHAPES) or _does_nothing(program, op)


def looked_at(program: Program, op: int) -> range:
    """The places of the operands whose elements an op reads."""
    op_type = program.structure.type_of(op)
    count = len(data_operands(program, op))
    if blocks_run(program, op):
        return range(1 if op_type in CONDITIONALS else 0)
    if op_type in (MERGE, ENTER, EXIT, SINK, "tf.IdentityN", *SHAPE_ONLY) or facts_today(op_type).terminator:
        return range(0)
    return range(1 if op_type in SWITCHES or hands_on(program, op) or op in near_sends(program) else 0, count)


def sources(program: Program, op: int, result: int) -> tuple[Sequence[int], bool]:
    """The places of the operands whose buffer a result may lie in, and whether it surely lies in one of them."""
    op_type = program.structure.type_of(op)
    count = len(data_operands(program, op))
    if op_type == MERGE:
        return range(0 if result else count), True
    if op_type == "tf.IdentityN":
        return [result], True
    if op_type in (*SWITCHES, ENTER, EXIT, "tf.CheckNumerics") or hands_on(program, op):
        return [0], True
    if op_type == "tf.Select":
        return [1, 2], False
    if op_type == "tf.Split":
        return [1], False
    return ([0] if op_type in SOMETIMES else []), False


def may_replace_buffer(program: Program, op: int) -> bool:
    """An Assign overwrites the buffer, unless there is none yet or it is of another size."""
    return program.structure.type_of(op) == "tf.Assign" and not queries.attribute(program, op, "validate_shape", True)


def device_of(program: Program, op: int) -> str:
    return str(queries.attribute(program, op, "device", ""))


@queries.per_program
def homes(program: Program) -> dict[str, str]:
    """The device of each variable that the program makes."""
    structure = program.structure
    ops = structure.rows[structure.is_a(*VARIABLES)].tolist()
    return {variables.made_by(program, op): device_of(program, op) for op in ops}


@queries.per_program
def near_sends(program: Program) -> set[int]:
    """The Sends that hand their tensor's buffer to their Recv."""
    sends = meetings.senders(program).values()
    return {send for send in sends if not are_apart(*meetings.transfer_key(program, send)[1:])}


def is_copied_to(program: Program, variable: str, op: int) -> bool:
    """Whether an op is too far from a variable to reach its buffer."""
    return are_apart(homes(program).get(variable, ""), device_of(program, op))


def are_apart(one: str, other: str) -> bool:
    """Whether a tensor is copied between two devices. The CPUs of one task share their memory, and what a name leaves
    open is taken to agree."""
    first = _memory(one)
    second = _memory(other)
    return any(first[field] != second[field] for field in first.keys() & second.keys())


def _memory(device: str) -> dict[str, str]:
    fields = dict(re.findall(r"/(job|replica|task):([^/*]+)", device))
    if found := re.search(r"(?:/device:|/|^)(?!job|replica|task|device)([a-z]\w*):(\d+|\*)$", device.lower()):
        fields["type"] = found[1]
        if found[1] != "cpu" and found[2] != "*":
            fields["index"] = found[2]
    return fields
