"""What ops really do to variables. This goes by TensorFlow's own facts, not by a program's changed ones: an op that
is declared pure still writes when it runs, and that is how a wrong fact shows as a race."""

import re

from tfcompkit.ir import queries, registry
from tfcompkit.ir.facts import facts_today
from tfcompkit.ir.op_types import ENTER, EXIT, IDENTITIES, MERGE, SINK, SOURCE
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import RESOURCE_ID
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.execution.plans.dependencies import SWITCHES, data_operands, data_results

HANDING_ON = (*SWITCHES, MERGE, ENTER, EXIT, SINK, SOURCE, *IDENTITIES, "tf.RefIdentity", "tf.Snapshot")
UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")  # as a shared_name, it asks for a variable of its own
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
    shared_name = str(queries.attribute(program, op, "shared_name", ""))
    container = queries.attribute(program, op, "container", "")
    name = shared_name if shared_name and not UUID.fullmatch(shared_name) else Op(program, op).name
    return f"{container}/{name}" if container else name


def passed_in(program: Program, function: int, arguments: list[int]) -> dict[int, str]:
    """A name for each resource argument. They are different variables, unless they share a unique id."""
    attributes = queries.argument_attributes(program, function)
    by_id: dict[object, str] = {}
    names = {}
    for place, value in enumerate(arguments):
        if program.structure.is_resource[value] or is_reference(program, value):
            name = Value(program, value).name
            unique_id = attributes[place].get(RESOURCE_ID) if place < len(attributes) else None
            names[value] = name if unique_id is None else by_id.setdefault(unique_id, name)
    return names


def written_references(op_type: str) -> list[int]:
    """The places of the operands that an op takes as references, in order to write them."""
    signature = registry.signature(op_type)
    if not signature or ONLY_READING.match(op_type):
        return []
    return [place for place, argument in enumerate(signature.inputs or []) if argument.is_reference]


def touched(program: Program, op: int) -> list[tuple[int, bool]]:
    """The operands through which an op reaches a variable, and whether it writes it."""
    op_type = program.structure.type_of(op)
    operands = list(enumerate(data_operands(program, op)))
    references = [(place, value) for place, value in operands if is_reference(program, value)]
    if op_type in HANDING_ON:
        stays_a_reference = op_type == SINK or gives_reference(program, op)
        return [] if stays_a_reference else [(value, False) for _, value in references]
    found = [(value, place in written_references(op_type)) for place, value in references]
    effects = [e for e in facts_today(op_type).effects or () if e.resource == "Variable" and e.side == "operand"]
    if effects or ON_VARIABLES.match(op_type):
        only_read = {e.group for e in effects if e.kind == "read"} - {e.group for e in effects if e.kind != "read"}
        for place, value in operands:
            if program.structure.is_resource[value]:
                found.append((value, place not in only_read and not ONLY_READING.match(op_type)))
    return found
