"""What ops really do to variables. This goes by TensorFlow's own facts, not by a program's changed ones: an op that
claims to be pure still writes when it runs, and that is how a wrong claim shows as a race."""

import re

from tfcompkit.ir import queries, registry
from tfcompkit.ir.facts import facts_today
from tfcompkit.ir.op_types import SINK, SOURCE
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.execution.dependencies import ENTER, EXIT, MERGE, SWITCHES, data_operands, data_results

HANDING_ON = (
    *SWITCHES,
    MERGE,
    ENTER,
    EXIT,
    SINK,
    SOURCE,
    "tf.Identity",
    "tf.IdentityN",
    "tf.RefIdentity",
    "tf.Snapshot",
)
ON_VARIABLES = re.compile(
    r"tf\.(Resource(?!Accumulator|Conditional)|_?Read|Assign|Var|Rng|Stateful(Uniform|Standard|Trunc|Random)|Destroy)"
)
ONLY_READING = re.compile(r"tf\.(_?Read|ResourceGather|VariableShape|VarIsInitialized|IsVariableInitialized)")


def is_reference(program: Program, value: int) -> bool:
    """A TensorFlow 1 variable is a tensor that stands for its memory."""
    return Value(program, value).type.endswith("ref>")


def gives_reference(program: Program, op: int) -> bool:
    return any(is_reference(program, value) for value in data_results(program, op))


def made_by(program: Program, op: int) -> str:
    """The name of a VarHandleOp's or VariableV2's variable. Two ops with one shared_name give one variable."""
    shared, container = (queries.attribute(program, op, key, "") for key in ("shared_name", "container"))
    is_anonymous = not shared or re.fullmatch(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", str(shared))
    return f"{container}/" * bool(container) + (Op(program, op).name if is_anonymous else str(shared))


def passed_in(program: Program, function: int, arguments: list[int]) -> dict[int, str]:
    """A name for each resource argument. They are different variables, unless they share a unique id."""
    notes, first, names = queries.argument_attributes(program, function), dict[object, str](), {}
    for place, value in enumerate(arguments):
        if program.structure.is_resource[value] or is_reference(program, value):
            unique = notes[place].get("tf._resource_arg_unique_id") if place < len(notes) else None
            names[value] = first.setdefault((value,) if unique is None else unique, Value(program, value).name)
    return names


def written_references(op_type: str) -> list[int]:
    """The places of the operands that an op takes as references, in order to write them."""
    found = registry.signature(op_type)
    inputs = found.inputs or [] if found and not ONLY_READING.match(op_type) else []
    return [place for place, argument in enumerate(inputs) if argument.is_reference]


def touched(program: Program, op: int) -> list[tuple[int, bool]]:
    """The operands through which an op reaches a variable, and whether it writes it."""
    structure, operands = program.structure, data_operands(program, op)
    op_type, references = structure.type_of(op), [value for value in operands if is_reference(program, value)]
    if op_type in HANDING_ON:
        stays_one = op_type == SINK or gives_reference(program, op)
        return [(value, False) for value in references if not stays_one]
    written = written_references(op_type)
    by_reference = [(value, place in written) for place, value in enumerate(operands) if value in references]
    handles = [(place, value) for place, value in enumerate(operands) if structure.is_resource[value]]
    effects = [
        effect
        for effect in facts_today(op_type).effects or ()
        if effect.resource == "Variable" and effect.side == "operand"
    ]
    if not effects and not ON_VARIABLES.match(op_type):
        handles = []
    only_read = {e.group for e in effects if e.kind == "read"} - {e.group for e in effects if e.kind != "read"}
    writes = [(value, place not in only_read and not ONLY_READING.match(op_type)) for place, value in handles]
    return [*by_reference, *writes]
