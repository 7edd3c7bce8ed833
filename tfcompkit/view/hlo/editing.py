"""The workbench's controls for HLO: a transfer's token, channel, route and sharding, and the joining of two ops."""

from collections.abc import Sequence
from typing import Any

from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes, options
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.program import Program
from tfcompkit.ir.syntax import Raw
from tfcompkit.ir.views import Op
from tfcompkit.view.edit import Control, Edit, Names, button, control_edge_button, whole_number
from tfcompkit.view.editing import LONGEST_EDITABLE
from tfcompkit.view.hlo.labels import route_words

FRESH = "a fresh token"
UNSHARDED = "none"
MOST_CHOICES = 40
FIRST_SHAPE = "f32[4]"  # in a module with no array yet
ADDABLE = {
    "send": "a send and its done, on a fresh token",
    "recv": "a recv, its done and the data, shaped like the selected op",
    "after-all": "a token that follows the selected ones",
    "add-dependency": "hand a value on after a token",
    "tuple": "pack the selected values",
    "copy": "a new buffer with the same contents",
    "add": "add two arrays",
    "multiply": "multiply two arrays",
    "negate": "negate an array",
    "parameter": "another input",
}


def _opcode(op: Op) -> str:
    return hlo.opcode(op.program, op.index)


def _shape(op: Op) -> Shape:
    return hlo.shape(op.program, op.index)


def _operands(op: Op) -> list[Op]:
    return [Op(op.program, row) for row in hlo.operands(op.program, op.index)]


def _users(op: Op) -> list[Op]:
    return [Op(op.program, row) for row in hlo.users(op.program, op.index)]


def _halves(op: Op) -> list[Op]:
    """A transfer's start and done. Any other op is whole."""
    if _opcode(op) not in opcodes.TRANSFERS:
        return [op]
    return [Op(op.program, row) for row in hlo.halves(op.program, op.index)]


def _gives_token(op: Op) -> bool:
    return _shape(op).is_token or (_opcode(op) == "recv-done" and not hlo.is_old(op.program))


def _token_giver(token: Op) -> Op:
    """A recv's token goes by its done, so that it can be offered whether or not it has been taken out yet."""
    is_from_recv = _opcode(token) == "get-tuple-element" and [*map(_opcode, _operands(token)[:1])] == ["recv-done"]
    return _operands(token)[0] if is_from_recv else token


def _independent(op: Op) -> list[Op]:
    """The instructions near an op that do not wait for it."""
    program = op.program
    peers = hlo.members(program, program.structure.parent[op.index])
    peers = range(max(peers.start, op.index - 500), min(peers.stop, op.index + 500))
    later = {op.index}
    for other in range(op.index + 1, peers.stop):
        if later.intersection(hlo.operands(program, other) + hlo.predecessors(program, other)):
            later.add(other)
    return [Op(program, other) for other in peers if other not in later]


def _takes_token(op: Op) -> bool:
    return hlo.token_place(op.program, op.index) is not None


def _token_control(op: Op) -> Control:
    def edits(choice: str) -> list[Edit]:
        return [Edit("with_token", (op.name, names.get(choice)))]

    present = _token_giver(_operands(op)[hlo.token_place(op.program, op.index) or 0])
    offered = dict.fromkeys(_token_giver(other) for other in _independent(op) if _gives_token(other))
    nearest = sorted(offered, key=lambda other: abs(other.index - op.index))[:MOST_CHOICES]
    names = {other.node: other.name for other in sorted([present, *nearest], key=lambda other: other.index)}
    return Control("token", "Token", "choice", present.node, edits, [*names, FRESH])


def _sharding_control(op: Op) -> Control:
    def edits(word: str) -> list[Edit]:
        return [Edit("with_sharding", (op.name, choices.get(word, own)))]

    known = hlo.shardings(op.program)[1]
    highest = max([2, *(hlo.device_in(sharding) or 0 for sharding in known)])
    choices: dict[str, Any] = {hlo.sharding_words(sharding): sharding for sharding in known[1:MOST_CHOICES]}
    choices |= {f"device {n}": n for n in range(min(highest + 2, MOST_CHOICES))}
    choices |= {UNSHARDED: None, "replicated": "replicated"}
    own = hlo.sharding(op.program, op.index)
    current = hlo.sharding_words(own) if own else UNSHARDED
    words = sorted({*choices, current}, key=lambda w: (w != UNSHARDED, not w.startswith("device "), len(w), w))
    return Control("sharding", "Sharding", "choice", current, edits, words)


def _quick(op: Op) -> list[Control]:
    def set_channel(text: str) -> list[Edit]:
        return [Edit("with_channel", (op.name, whole_number(text) if str(text).strip() else None))]

    def set_route(text: str) -> list[Edit]:
        return [Edit("with_route", (op.name, text.strip() or None))]

    found = [_token_control(op)] if _takes_token(op) else []
    if _opcode(op) in opcodes.STARTS:
        channel = hlo.channel(op.program, op.index)
        found.append(Control("channel", "Channel", "text", "" if channel is None else str(channel), set_channel))
        found.append(Control("route", "Route", "text", route_words(hlo.route(op.program, op.index), "->"), set_route))
    return [*found, _sharding_control(op)]


def _attributes(op: Op) -> list[Control]:
    def changed(key: str, new: str) -> list[Edit]:
        return [Edit("with_attr", (op.name,), {key: Raw(new) if new.strip() else None})]

    def control(key: str, text: str) -> Control:
        kind = "fixed" if len(text) > LONGEST_EDITABLE or key == "number" or "\n" in text else "code"
        return Control(f"attr:{key}", key, kind, text[:LONGEST_EDITABLE], lambda new: changed(key, new))

    present = [control(key, text) for key, text in hlo.texts(op.program, op.index).items()]
    return [*present, Control("new attribute", "", "pair", None, lambda pair: changed(*pair))]


def _deletion(op: Op) -> list[Edit]:
    """A transfer goes as a whole, with the elements taken from it. What took its token gets a fresh one."""
    gone = _halves(op)
    if _opcode(op) in opcodes.TRANSFERS:
        gone += [user for user in _users(gone[-1]) if _opcode(user) == "get-tuple-element"]
    takers = [user for one in gone if _shape(one).is_token for user in _users(one)]
    fresh = [Edit("with_token", (user.name, None)) for user in takers if _takes_token(user)]
    return [*fresh, Edit("without", tuple(one.name for one in gone))]


def _root_button(op: Op, label: str) -> Control:
    return button("root", label, lambda: [Edit("with_root", (op.name,))])


def controls(op: Op, traits: Sequence[Control]) -> dict[str, list[Control]]:
    """The quick ones of a done are those of its start."""
    if not hlo.is_instruction(op.program)[op.index]:
        return {}
    buttons = [] if hlo.is_root(op.program, op.index) else [_root_button(op, "Make it the root")]
    buttons.append(button("delete", "Delete op", lambda: _deletion(op)))
    return {"quick": _quick(_halves(op)[0]), "traits": [*traits, *buttons], "attributes": _attributes(op)}


def pair_buttons(source: Op, target: Op) -> list[Control]:
    """Ways to join the first of two to the second, or to part them."""

    def connect(name: str, label: str, new: Sequence[Op]) -> None:
        buttons.append(button(name, label, lambda: [Edit("with_operands", (target.name, [op.name for op in new]))]))

    is_instruction = hlo.is_instruction(target.program)
    if source.function != target.function or source == target or not is_instruction[source.index]:
        return []
    if not is_instruction[target.index]:
        return [_root_button(source, f"Make {source} the root")]
    buttons: list[Control] = []
    done = _halves(source)[-1]
    taker = _halves(target)[0]
    if _gives_token(done) and _takes_token(taker) and _halves(source) != _halves(target):
        giver = _token_giver(done)
        label = f"Give the token of {giver} to {taker}"
        buttons.append(button("give token", label, lambda: _token_control(taker).edits(giver.node)))
    operands = _operands(target)
    for place, operand in enumerate(operands[:12]):
        is_offered = buttons and _shape(source).is_token
        if operand != source and _shape(operand).fits(_shape(source)) and not is_offered:
            replaced = [*operands[:place], source, *operands[place + 1 :]]
            connect(f"connect:{place}", f"Use {source} as operand {place}", replaced)
    if _opcode(target) in ("after-all", "tuple"):
        if source in operands:
            connect("append", f"Remove {source} as an operand", [op for op in operands if op != source])
        else:
            connect("append", f"Add {source} as an operand", [*operands, source])
    is_awaited = source.index in hlo.predecessors(target.program, target.index)
    return [*buttons, control_edge_button(source, target, is_awaited)]


def op_types() -> list[dict[str, str]]:
    return [
        {"name": name, "about": ADDABLE.get(name, "")}
        for name in dict.fromkeys([*ADDABLE, *opcodes.UNARY, *opcodes.BINARY])
        if name not in ("compare", "reduce-precision")
    ]


def _likely_shape(program: Program, chosen: Sequence[Op]) -> str:
    """That of a selected array or transfer; else of a send that no recv answers, of any transfer, or of any array."""
    sends = hlo.rows_of(program, "send").tolist()
    recvs = hlo.rows_of(program, "recv").tolist()
    answered = {hlo.channel(program, recv) for recv in recvs}
    unanswered = [send for send in sends if hlo.channel(program, send) not in answered]
    near = hlo.members(program, chosen[0].function.index if chosen and chosen[0].function else program.graph.entry)
    for row in [*(_halves(op)[0].index for op in chosen), *unanswered[::-1], *sends[::-1], *recvs[::-1], *near]:
        is_transfer = hlo.opcode(program, row) in opcodes.STARTS
        shape = hlo.payload(program, row) if is_transfer else hlo.shape(program, row)
        if shape.is_array:
            return shape.bare
    return FIRST_SHAPE


def add_op(program: Program, name_of_type: str, selected: Sequence[Op]) -> list[Edit]:
    """The selected instructions become the operands that they fit. A missing array starts as a new parameter."""
    opcode = options.known_opcode(name_of_type)
    steps: list[Edit] = []
    chosen = [op for op in selected if hlo.is_instruction(program)[op.index]]
    near = {"near": selected[0].name} if selected and selected[0].function else {}
    names = Names(program)

    def add(stem: str, kind: str, *operands: str, **attributes: Any) -> str:
        name = names.new(stem)
        steps.append(Edit("with_op", (kind, *operands), {"name": name, **near, **attributes}))
        return name

    tokens = [op.name for op in chosen if _shape(op).is_token]
    arrays = [op for op in chosen if _shape(op).is_array]
    shape = _likely_shape(program, chosen)

    def array(place: int = 0) -> str:
        return arrays[min(place, len(arrays) - 1)].name if arrays else add("x", "parameter", shape=shape)

    def token() -> str:
        return tokens[0] if tokens else add("fresh", "after-all")

    if opcode in opcodes.STARTS:
        channel = max([0, *hlo.number_column(program, program.structure.rows, "channel_id").tolist()]) + 1
        if opcode == "send":
            start = add("send_start", opcode, array(), token(), channel_id=channel)
        else:
            start = add("recv_start", opcode, token(), channel_id=channel, shape=[shape])
        done = add(f"{opcode}_done", f"{opcode}-done", start, channel_id=channel)
        if opcode == "recv" and not hlo.is_old(program):
            add("data", "get-tuple-element", done, index=0)
    elif opcode == "after-all":
        add("joined", opcode, *tokens)
    elif opcode == "tuple":
        add(opcode, opcode, *(op.name for op in chosen))
    elif opcode == "parameter":
        add("x", opcode, shape=shape)
    elif opcode == "add-dependency":
        add("later", opcode, array(), token())
    elif opcode in opcodes.BINARY:
        first = array()
        add(opcode, opcode, first, array(1) if arrays else first)
    elif opcode in ("copy", *opcodes.UNARY):
        add(opcode, opcode, array())
    else:
        raise InputError(f"a {opcode} needs attributes: add it with \u201cEdit text\u201d")
    return steps
