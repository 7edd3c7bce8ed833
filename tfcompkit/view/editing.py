"""The workbench's controls for a TensorFlow program: attributes, and adding, deleting and joining ops."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tfcompkit.ir import edits, inference, queries, registry, syntax
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.facts import op_table
from tfcompkit.ir.op_types import FUNCTION, SCAFFOLDING, SINK, SOURCE
from tfcompkit.ir.program import Program
from tfcompkit.ir.syntax import CONTROL, Raw
from tfcompkit.ir.views import Op, Value, op_at
from tfcompkit.view.edit import Control, Edit, Names, button, control_edge_button, whole_number

LONGEST_EDITABLE = 2_000
COMMON_OPS = {
    "VarHandleOp": "a variable",
    "ReadVariableOp": "read a variable",
    "AssignVariableOp": "write a variable",
    "AssignAddVariableOp": "add to a variable",
    "Const": "a constant",
    "AddV2": "add two tensors",
    "Reshape": "needs its shape at compile time",
    "Identity": "hand a value on",
    "EnqueueTPUEmbeddingBatch": "queue a batch for a TPU core",
    "CheckNumerics": "has MustExecute",
    "RandomUniform": "draw random numbers",
    "PrintV2": "print",
    "NoOp": "do nothing",
}


def attribute_control(op: Op, key: str, default: object = None) -> Control:
    text = queries.attribute_texts(op.program, op.index).get(key)
    if text is not None and len(text) > LONGEST_EDITABLE:
        return Control(f"attr:{key}", key, "fixed", text[:200] + "...", lambda _: [])
    value = default if text is None else op.attrs[key]

    def control(kind: str, shown: object, read: Callable[[Any], object]) -> Control:
        return Control(f"attr:{key}", key, kind, shown, lambda new: [Edit("with_attr", (op.name,), {key: read(new)})])

    if type(value) is bool:
        return control("switch", value, bool)
    if type(value) is int and abs(value) <= 2**53:  # beyond that JavaScript would round it
        return control("number", value, whole_number)
    if type(value) is str and value.isprintable():
        return control("text", value, str)
    return control("code", text, lambda new: Raw(new) if new else None)


def _typed_value(text: str, wants_string: bool) -> object:
    """What was typed for a new attribute. A string needs no quotes."""
    if wants_string and not text.startswith('"'):
        return text
    try:
        value = syntax.decode(syntax.encode(Raw(text)), {})
    except InputError:
        return text
    return value if type(value) in (bool, int, str) else Raw(text)


def attribute_controls(op: Op) -> list[Control]:
    def added(pair: Sequence[str]) -> list[Edit]:
        key, text = pair
        wants_string = key in declared and declared[key].type == "string"
        return [Edit("with_attr", (op.name,), {key: _typed_value(text, wants_string)})]

    signature = registry.signature(op.type)
    declared = signature.attributes if signature else {}
    present = queries.attribute_texts(op.program, op.index)
    controls = [] if op.type in SCAFFOLDING else [attribute_control(op, "device", "")]
    controls += [attribute_control(op, key) for key in present if key != "device"]
    missing = [key for key in declared if key not in present]
    return [*controls, Control("new attribute", "", "pair", None, added, missing)]


def reference(value: Value) -> str:
    """A name by which an edit can find a value again."""
    if value.op:
        return f"{op_at(value.program, value.op.index).name}:{value.position}".removesuffix(":0")
    return value.name


def _data(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if value.type != CONTROL]


def _is_handle(value: Value) -> bool:
    return bool(syntax.RESOURCE_TYPE.match(value.type))


def producer(value: Value) -> Op | Value:
    return op_at(value.program, value.op.index) if value.op else value


def _users(op: Op) -> list[Op]:
    """The ops that take one of this op's results as data, apart from fetches and returns."""
    node = Op(op.program, op.structure.node(op.index))
    numbers = [value.index for value in _data([*op.results, *node.results])]
    users = [Op(op.program, user) for user in edits.users_of(op.structure, numbers).tolist()]
    return [user for user in users if user.type not in SCAFFOLDING]


def _placeholder(names: Names, value_type: str, near: Op | None) -> Edit:
    """What stands in for an operand that is not connected."""
    keywords = {"name": names.new("input"), "types": value_type}
    if near:
        keywords["near"] = near.name
    return Edit("with_op", ("Placeholder",), keywords)


def op_types(program: Program) -> list[dict[str, str]]:
    """The ops that can be added by hand: all that need no function, region, loop frame or TensorFlow 1 reference."""

    def is_simple(name: str) -> bool:
        found = registry.signature(registry.full_type(name))
        if found is None or found.inputs is None or any("func" in a.type for a in found.attributes.values()):
            return False
        return not any(argument.is_reference for argument in (*found.inputs, *(found.outputs or ())))

    declared = [op_type[3:] for op_type in program.facts.by_type if op_type.startswith("tf.")]
    simple = [op_type[3:] for op_type in op_table() if op_type.startswith("tf.") and is_simple(op_type[3:])]
    return [
        {"name": name, "about": COMMON_OPS.get(name, "")} for name in dict.fromkeys([*COMMON_OPS, *declared, *simple])
    ]


def add_op(program: Program, name_of_type: str, selected: Sequence[Op | Value]) -> list[Edit]:
    """The selected values become the operands that they fit. The other operands start as placeholders."""
    op_type = edits.known_type(program, name_of_type)
    signature = registry.signature(op_type)
    arguments = inference.input_arguments(op_type, len(signature.inputs or []) if signature else 0)
    offered = _data([value for thing in selected for value in _results(thing)[:1]])
    near = next((thing for thing in selected if isinstance(thing, Op) and thing.function), None)
    names = Names(program)
    steps: list[Edit] = []
    operands = []
    for dtype in inference.input_dtypes(op_type, arguments, [None] * len(arguments)):
        if fits := [value for value in offered if _is_handle(value) == (dtype == "!tf_type.resource")]:
            offered.remove(fits[0])
            operands.append(reference(fits[0]))
        else:
            steps.append(_placeholder(names, inference.argument_type(dtype or "f32"), near))
            operands.append(steps[-1].keywords["name"])
    is_variable = op_type == "tf.VarHandleOp"
    keywords = {"name": names.new("v" if is_variable else op_type.partition(".")[2])}
    if near:
        keywords["near"] = near.name
    if is_variable:
        keywords["shared_name"] = keywords["name"]
    return [*steps, Edit("with_op", (name_of_type, *operands), keywords)]


def _results(thing: Op | Value) -> Sequence[Value]:
    return [thing] if isinstance(thing, Value) else thing.results


def _rewire(op: Op, new: Mapping[int, str | None], names: Names) -> list[Edit]:
    """Replace operands by place. None leaves one unconnected, and a placeholder that falls idle is removed."""
    old = _data(op.operands)
    operands = dict(enumerate(map(reference, old)))
    steps: list[Edit] = []
    for place, source in new.items():
        if source is None:
            steps.append(_placeholder(names, old[place].type, op))
        operands[place] = source or steps[-1].keywords["name"]
    steps.append(Edit("with_operands", (op.name, list(operands.values()))))
    for former in dict.fromkeys(producer(old[place]) for place in new if place < len(old)):
        if not isinstance(former, Op) or former.type != "tf.Placeholder" or not former.name.startswith("input"):
            continue
        if former.name not in operands.values() and _users(former) == [op]:
            steps.append(Edit("without", (former.name,)))
    return steps


def _deletion(op: Op) -> list[Edit]:
    names = Names(op.program)
    removal = Edit("without", (op.name,))
    steps = []
    for user in _users(op):
        places = [place for place, value in enumerate(_data(user.operands)) if producer(value) == op]
        steps += _rewire(user, dict.fromkeys(places), names)
    return [*(step for step in steps if step != removal), removal]


def op_buttons(op: Op) -> list[Control]:
    if op.type in SCAFFOLDING or op.type in (SOURCE, SINK):
        return []
    fetched = op.index in edits.returned_ops(op.program)
    return [
        Control("fetched", "Fetched", "switch", fetched, lambda on: [Edit("with_fetch", (op.name, bool(on)))]),
        button("delete", "Delete op", lambda: _deletion(op)),
    ]


def pair_buttons(source: Op | Value, target: Op | Value) -> list[Control]:
    """Ways to join the first of two to the second, or to part them."""
    if not isinstance(target, Op) or FUNCTION in (source.type, target.type):
        return []
    if isinstance(source, Op) and target.type in SCAFFOLDING and target.facts.terminator:
        fetched = source.index in edits.returned_ops(target.program)
        label = f"Stop fetching {source}" if fetched else f"Fetch {source}"
        return [button("fetch", label, lambda: [Edit("with_fetch", (source.name, not fetched))])]
    buttons = _operand_buttons(source, target)
    if isinstance(source, Op) and all(edits.in_graph(op.structure, op.index) for op in (source, target)):
        node = Op(target.program, target.structure.node(target.index))
        awaited = [producer(value) for value in node.operands if value.type == CONTROL]
        buttons.append(control_edge_button(source, target, source in awaited))
    return buttons


def _operand_buttons(source: Op | Value, target: Op) -> list[Control]:
    def rewire(name: str, label: str, place: int, value: str | None) -> None:
        buttons.append(button(name, label, lambda: _rewire(target, {place: value}, Names(target.program))))

    buttons: list[Control] = []
    old = _data(target.operands)
    results = _data(_results(source))
    signature = registry.signature(target.type)
    is_complete = signature and len(old) >= len(signature.inputs or [])
    arguments = inference.input_arguments(target.type, len(old)) if is_complete else []
    for place, value in enumerate(old[:12]):
        argument = arguments[place] if place < len(arguments) else None
        slot = f"operand {place} ({argument.name})" if argument else f"operand {place}"
        if producer(value) == source:
            rewire(f"disconnect:{place}", f"Disconnect {slot}", place, None)
        for result in results[:4]:
            if reference(result) != reference(value) and _is_handle(result) == _is_handle(value):
                rewire(f"connect:{place}:{result.position}", f"Use {result} as {slot}", place, reference(result))
    takes_more = signature is None or (signature.inputs and signature.is_list(signature.inputs[-1]))
    if results and takes_more:
        rewire("append", f"Add {results[0]} as an operand", len(old), reference(results[0]))
    return buttons
