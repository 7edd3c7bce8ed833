"""The workbench's controls. Each stands for calls of Program's own methods, so any edit can be shown as code."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

from tfcompkit.formats.content import Content
from tfcompkit.formats.files import load
from tfcompkit.formats.text import to_text
from tfcompkit.ir import edits, inference, queries, registry, syntax
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.facts import op_table
from tfcompkit.ir.op_types import FUNCTION, SCAFFOLDING, SINK, SOURCE
from tfcompkit.ir.program import Program
from tfcompkit.ir.syntax import CONTROL, Raw
from tfcompkit.ir.views import Op, Value, op_at
from tfcompkit.view.text_edits import Splice, spliced, splices

LONGEST_EDITABLE = 2_000
LONGEST_QUOTED = 20_000  # characters of a program's text
TEXT_EDITS = ("load", "splice")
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


class Edit(NamedTuple):
    """A call of one method. Ops and values are given by name, or as an Op where a name could be read as a type."""

    method: str
    arguments: tuple[Any, ...]
    keywords: Mapping[str, Any] = {}

    def apply(self, program: Program) -> Program:
        if self.method not in TEXT_EDITS:
            return getattr(program, self.method)(*self.arguments, **self.keywords)
        text = self.arguments[0] if self.method == "load" else _spliced_text(program, *self.arguments)
        # As it stands: the text holds the facts too, and a stray word that was typed here is no banner.
        return load(Content(text, "text"))

    def code(self, dialect: str) -> str:
        if self.method == "load":
            return f"edited = tk.load(\n{text_code(self.arguments[0])}\n)"
        if self.method == "splice":
            lines = [f"text = text[:{start}] + {new!r} + text[{end}:]" for start, end, new in self.arguments[1]]
            printer = "to_hlo" if dialect == "hlo" else "to_mlir"
            return "\n".join([f"text = tk.{printer}(edited)", *lines, "edited = tk.load(text)"])
        plain = all(key.isidentifier() and key not in ("in", "is", "if", "class", "from") for key in self.keywords)
        keywords = (
            [f"{key}={_code(value)}" for key, value in self.keywords.items()]
            if plain
            else [f"**{_code(self.keywords)}"]
        )
        return f"edited = edited.{self.method}({', '.join([*map(_code, self.arguments), *keywords])})"


def text_edit(old: str, new: str) -> Edit:
    """Of a long text only the changes, which keeps the weights out of the notebook and of "copy as code"."""
    if len(new) <= LONGEST_QUOTED:
        return Edit("load", (new,))
    return Edit("splice", (_checksum(old), splices(old, new)))


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="surrogatepass"))


def _spliced_text(program: Program, checksum: int, changes: Sequence[Splice]) -> str:
    if _checksum(text := to_text(program)) != checksum:
        raise InputError("the text is not the one that this edit was made in")
    return spliced(text, changes)


def text_code(text: str) -> str:
    return "\n".join(f"    {line!r}" for line in text.splitlines(keepends=True) or ["\n"])


def _code(value: object) -> str:
    if isinstance(value, Op):
        return f"edited[{value.name!r}]"
    if isinstance(value, Value):
        block = f"edited[{str(value.function)!r}].regions[0][0].arguments[{value.position}]"
        is_main = value.function and value.function.index == value.program.graph.entry
        return repr(value.name) if is_main else block
    if isinstance(value, list):
        return f"[{', '.join(map(_code, value))}]"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {_code(item)}" for key, item in value.items()) + "}"
    return f"tk.{value!r}" if isinstance(value, Raw) else repr(value)


class Control(NamedTuple):
    """`kind` is switch, number, choice, text, code, fixed, button or pair (a name and a value)."""

    id: str
    label: str
    kind: str
    value: Any
    edits: Callable[[Any], list[Edit]]
    options: Sequence[str] = ()


def fact_edit(op: Op, **facts: Any) -> list[Edit]:
    return [Edit("with_facts", (op,), facts)]


def whole_number(text: object) -> int:
    try:
        return int(str(text))
    except ValueError:
        raise InputError(f"{text!r} is not a whole number") from None


def attribute_control(op: Op, key: str, default: object = None) -> Control:
    text = queries.attribute_texts(op.program, op.index).get(key)
    if text is not None and len(text) > LONGEST_EDITABLE:
        return Control(f"attr:{key}", key, "fixed", text[:200] + "...", lambda _: [])
    value = default if text is None else op.attrs[key]
    kinds: dict[type, tuple[str, Callable[[Any], object]]] = {
        bool: ("switch", bool),
        int: ("number", whole_number),
        str: ("text", str),
    }
    exact = not (isinstance(value, str) and not value.isprintable()) and not (type(value) is int and abs(value) > 2**53)
    kind, read = (
        kinds[type(value)] if type(value) in kinds and exact else ("code", lambda new: Raw(new) if new else None)
    )
    return Control(
        f"attr:{key}",
        key,
        kind,
        text if kind == "code" else value,
        lambda new: [Edit("with_attr", (op.name,), {key: read(new)})],
    )


def attribute_controls(op: Op) -> list[Control]:
    def added(pair: Sequence[str]) -> list[Edit]:
        (key, text), known = pair, found.attributes.get(pair[0]) if found else None
        try:
            value: object = syntax.decode(syntax.encode(Raw(text)), {})
        except InputError:
            value = text
        value = text if known and known.type == "string" and not text.startswith('"') else value
        return [Edit("with_attr", (op.name,), {key: value if type(value) in (bool, int, str) else Raw(text)})]

    found, present = registry.signature(op.type), queries.attribute_texts(op.program, op.index)
    controls = [attribute_control(op, "device", "")] * (op.type not in SCAFFOLDING)
    controls += [attribute_control(op, key) for key in present if key != "device"]
    missing = [key for key in (found.attributes if found else ()) if key not in present]
    return [*controls, Control("new attribute", "", "pair", None, added, missing)]


def reference(value: Value) -> str:
    """A name by which an edit can find a value again."""
    if value.op:
        return f"{op_at(value.program, value.op.index).name}:{value.position}".removesuffix(":0")
    return value.name


def _data_operands(op: Op) -> list[Value]:
    return [value for value in op.operands if value.type != CONTROL]


def producer(value: Value) -> Op | Value:
    return op_at(value.program, value.op.index) if value.op else value


def _users(op: Op) -> list[Op]:
    """The ops that take one of this op's results as data, apart from fetches and returns."""
    program, structure = op.program, op.structure
    results = {*op.results, *Op(program, structure.node(op.index)).results}
    numbers = [value.index for value in results if value.type != CONTROL]
    users = [Op(program, user) for user in edits.users_of(structure, numbers).tolist()]
    return [user for user in users if user.type not in SCAFFOLDING]


class Names:
    """Names that no op of a program has."""

    def __init__(self, program: Program) -> None:
        self.taken = {program.structure.lineage.names[op_id] for op_id in program.structure.ops.id.tolist()}

    def new(self, stem: str) -> str:
        name = next(name for n in count() if (name := stem + f"_{n}" * bool(n)) not in self.taken)
        self.taken.add(name)
        return name

    def placeholder(self, value_type: str, near: Op | None) -> Edit:
        """What stands in for an operand that is not connected."""
        return Edit(
            "with_op",
            ("Placeholder",),
            {"name": self.new("input"), "types": value_type} | ({"near": near.name} if near else {}),
        )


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
    op_type, names = edits.known_type(program, name_of_type), Names(program)
    found = registry.signature(op_type)
    arguments = inference.input_arguments(op_type, len(found.inputs or []) if found else 0)
    offered = [
        thing if isinstance(thing, Value) else thing.results[0]
        for thing in selected
        if isinstance(thing, Value) or thing.results
    ]
    offered = [value for value in offered if value.type != CONTROL]
    near = next((thing for thing in selected if isinstance(thing, Op) and thing.function), None)
    steps, operands = list[Edit](), list[str]()
    for dtype in inference.input_dtypes(op_type, arguments, [None] * len(arguments)):
        fits = [
            value for value in offered if bool(syntax.RESOURCE_TYPE.match(value.type)) == (dtype == "!tf_type.resource")
        ]
        if fits:
            offered.remove(fits[0])
        else:
            steps.append(names.placeholder(inference.argument_type(dtype or "f32"), near))
        operands.append(reference(fits[0]) if fits else steps[-1].keywords["name"])
    name = names.new("v" if op_type == "tf.VarHandleOp" else op_type.partition(".")[2])
    keywords = (
        {"name": name}
        | ({"near": near.name} if near else {})
        | ({"shared_name": name} if op_type == "tf.VarHandleOp" else {})
    )
    return [*steps, Edit("with_op", (name_of_type, *operands), keywords)]


def _rewire(op: Op, new: Mapping[int, str | None], names: Names) -> list[Edit]:
    """Replace operands by place. None leaves one unconnected, and a placeholder that falls idle is removed."""
    old, steps = _data_operands(op), list[Edit]()
    operands = [*map(reference, old), *[""] * (max(new) + 1 - len(old))]
    for place, source in new.items():
        if source is None:
            steps.append(names.placeholder(old[place].type, op))
        operands[place] = source or steps[-1].keywords["name"]
    idle = {p for n in new if n < len(old) and isinstance(p := producer(old[n]), Op) and p.type == "tf.Placeholder"}
    idle = {p for p in idle if p.name.startswith("input") and p.name not in operands and _users(p) == [op]}
    return [*steps, Edit("with_operands", (op.name, operands)), *(Edit("without", (p.name,)) for p in idle)]


def op_buttons(op: Op) -> list[Control]:
    def delete(_: object) -> list[Edit]:
        names, steps = Names(op.program), list[Edit]()
        for user in _users(op):
            steps += _rewire(
                user, {n: None for n, value in enumerate(_data_operands(user)) if producer(value) == op}, names
            )
        steps = [step for step in steps if step != Edit("without", (op.name,))]
        return [*steps, Edit("without", (op.name,))]

    if op.type in SCAFFOLDING or op.type in (SOURCE, SINK):
        return []
    fetched = op.index in edits.returned_ops(op.program)
    return [
        Control("fetched", "Fetched", "switch", fetched, lambda on: [Edit("with_fetch", (op.name, bool(on)))]),
        Control("delete", "Delete op", "button", None, delete),
    ]


def pair_buttons(source: Op | Value, target: Op | Value) -> list[Control]:
    """Ways to join the first of two to the second, or to part them."""
    if not isinstance(target, Op) or target.type == FUNCTION or (isinstance(source, Op) and source.type == FUNCTION):
        return []
    program, structure, buttons = target.program, target.structure, list[Control]()

    def button(name: str, label: str, make: Callable[[], list[Edit]]) -> None:
        buttons.append(Control(name, label, "button", None, lambda _: make()))

    def rewire(name: str, label: str, place: int, value: str | None) -> None:
        button(name, label, lambda: _rewire(target, {place: value}, Names(program)))

    if isinstance(source, Op) and target.type in SCAFFOLDING and target.facts.terminator:
        fetched = source.index in edits.returned_ops(program)
        button(
            "fetch",
            f"{'Stop fetching' if fetched else 'Fetch'} {source}",
            lambda: [Edit("with_fetch", (source.name, not fetched))],
        )
        return buttons
    old, results = (
        _data_operands(target),
        [source] if isinstance(source, Value) else [v for v in source.results if v.type != CONTROL],
    )
    found = registry.signature(target.type)
    arguments = (
        inference.input_arguments(target.type, len(old)) if found and len(old) >= len(found.inputs or []) else []
    )
    for place, value in list(enumerate(old))[:12]:
        argument = arguments[place] if place < len(arguments) else None
        slot = f"operand {place}" + (f" ({argument.name})" if argument else "")
        if producer(value) == source:
            rewire(f"disconnect:{place}", f"Disconnect {slot}", place, None)
        for result in results[:4]:
            is_handle = [bool(syntax.RESOURCE_TYPE.match(v.type)) for v in (value, result)]
            if reference(result) != reference(value) and is_handle[0] == is_handle[1]:
                rewire(f"connect:{place}:{result.position}", f"Use {result} as {slot}", place, reference(result))
    if results and (found is None or (found.inputs and found.is_list(found.inputs[-1]))):
        rewire("append", f"Add {results[0]} as an operand", len(old), reference(results[0]))
    if isinstance(source, Op) and edits.in_graph(structure, source.index) and edits.in_graph(structure, target.index):
        waits = [value for value in Op(program, structure.node(target.index)).operands if value.type == CONTROL]
        present = source in map(producer, waits)
        method, verb = ("without_control_edge", "Remove") if present else ("with_control_edge", "Add")
        button("control edge", f"{verb} control edge", lambda: [Edit(method, (source.name, target.name))])
    return buttons
