"""The workbench's controls for HLO: a transfer's token, channel, route and sharding, and the joining of two ops."""

import re
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes, options
from tfcompkit.ir.program import Program
from tfcompkit.ir.syntax import Raw
from tfcompkit.ir.views import Op
from tfcompkit.view.editing import LONGEST_EDITABLE, Control, Edit, whole_number
from tfcompkit.view.hlo.labels import route_words

FRESH, UNSHARDED = "a fresh token", "none"
MOST_CHOICES = 40
ADDABLE = {
    "send": "a send and its done, on a fresh token",
    "recv": "a recv, its done and the data",
    "after-all": "a token that follows the selected ones",
    "add-dependency": "hand a value on after a token",
    "tuple": "pack the selected values",
    "copy": "a new buffer with the same contents",
    "add": "add two arrays",
    "multiply": "multiply two arrays",
    "negate": "negate an array",
    "parameter": "another input",
}


def _gives_token(program: Program, op: int) -> bool:
    shape = hlo.shape(program, op)
    return shape.is_token or (hlo.opcode(program, op) == "recv-done" and not hlo.is_old(program))


def _token_giver(program: Program, token: int) -> int:
    """A recv's token goes by its done, so that it can be offered whether or not it has been taken out yet."""
    source = hlo.operands(program, token)[:1] * (hlo.opcode(program, token) == "get-tuple-element")
    return source[0] if source and hlo.opcode(program, source[0]) == "recv-done" else token


def _token_control(op: Op) -> Control:
    program, row = op.program, op.index
    present = hlo.operands(program, row)[opcodes.TOKEN_OPERAND[hlo.opcode(program, row)]]
    peers, later = hlo.members(program, program.structure.parent[row]), {row}
    peers = range(max(peers.start, row - 500), min(peers.stop, row + 500))
    for other in range(row + 1, peers.stop):
        later.update([other] * (not later.isdisjoint(hlo.operands(program, other) + hlo.predecessors(program, other))))
    offered = {_token_giver(program, other) for other in peers if other not in later and _gives_token(program, other)}
    nearest = sorted({_token_giver(program, present), *sorted(offered, key=lambda o: abs(o - row))[:MOST_CHOICES]})
    names = {Op(program, other).node: Op(program, other).name for other in nearest}

    def edits(choice: str) -> list[Edit]:
        return [Edit("with_token", (op.name, names.get(choice)))]

    return Control("token", "Token", "choice", Op(program, _token_giver(program, present)).node, edits, [*names, FRESH])


def _sharding_control(op: Op) -> Control:
    known = hlo.shardings(op.program)[1]
    devices = [device for sharding in known if (device := hlo.device_in(sharding)) is not None]
    choices: dict[str, Any] = {UNSHARDED: None}
    choices |= {f"device {n}": n for n in range(min(max([*devices, 2]) + 2, MOST_CHOICES))} | {
        "replicated": "replicated"
    }
    choices = {hlo.sharding_words(sharding): sharding for sharding in known[1:MOST_CHOICES]} | choices
    own = hlo.sharding(op.program, op.index)
    current = hlo.sharding_words(own) if own else UNSHARDED
    words = sorted(
        {*choices, current}, key=lambda word: (word != UNSHARDED, not word.startswith("device "), len(word), word)
    )
    return Control(
        "sharding",
        "Sharding",
        "choice",
        current,
        lambda word: [Edit("with_sharding", (op.name, choices.get(word, own)))],
        words,
    )


def _quick(op: Op) -> list[Control]:
    """On a done they are those of its start."""
    program, row = op.program, op.index
    if hlo.opcode(program, row) in opcodes.TRANSFERS:
        op = Op(program, row := hlo.halves(program, row)[0])
    found = [_token_control(op)] if hlo.opcode(program, row) in opcodes.TOKEN_OPERAND else []

    def set_channel(text: str) -> list[Edit]:
        return [Edit("with_channel", (op.name, whole_number(text) if str(text).strip() else None))]

    if hlo.opcode(program, row) in opcodes.STARTS:
        channel, route = hlo.channel(program, row), route_words(hlo.route(program, row), "->")
        found.append(Control("channel", "Channel", "text", "" if channel is None else str(channel), set_channel))
        found.append(
            Control("route", "Route", "text", route, lambda new: [Edit("with_route", (op.name, new.strip() or None))])
        )
    return [*found, _sharding_control(op)]


def _attributes(op: Op) -> list[Control]:
    def changed(key: str, new: str) -> list[Edit]:
        return [Edit("with_attr", (op.name,), {key: Raw(new) if new.strip() else None})]

    def control(key: str, text: str) -> Control:
        kind = "fixed" if len(text) > LONGEST_EDITABLE or key == "number" or "\n" in text else "code"
        return Control(f"attr:{key}", key, kind, text[:LONGEST_EDITABLE], lambda new: changed(key, new))

    present = [control(key, text) for key, text in hlo.texts(op.program, op.index).items()]
    return [*present, Control("new attribute", "", "pair", None, lambda pair: changed(*pair))]


def _button(name: str, label: str, edits: Callable[[], list[Edit]]) -> Control:
    return Control(name, label, "button", None, lambda _: edits())


def _deletion(op: Op) -> list[Edit]:
    """A transfer goes as a whole, with the elements taken from it. What took its token gets a fresh one."""
    program, is_transfer = op.program, hlo.opcode(op.program, op.index) in opcodes.TRANSFERS
    gone = hlo.halves(program, op.index) if is_transfer else [op.index]
    gone += [
        user
        for user in hlo.users(program, gone[-1])
        if is_transfer and hlo.opcode(program, user) == "get-tuple-element"
    ]
    takers = [user for row in gone if hlo.shape(program, row).is_token for user in hlo.users(program, row)]
    fresh = [
        Edit("with_token", (Op(program, user).name, None))
        for user in takers
        if hlo.opcode(program, user) in opcodes.TOKEN_OPERAND
    ]
    return [*fresh, Edit("without", tuple(Op(program, row).name for row in gone))]


def controls(op: Op, traits: Sequence[Control]) -> dict[str, list[Control]]:
    if not hlo.is_instruction(op.program)[op.index]:
        return {}
    buttons = [_button("root", "Make it the root", lambda: [Edit("with_root", (op.name,))])] * (
        not hlo.is_root(op.program, op.index)
    )
    buttons.append(_button("delete", "Delete op", lambda: _deletion(op)))
    return {"quick": _quick(op), "traits": [*traits, *buttons], "attributes": _attributes(op)}


def pair_buttons(source: Op, target: Op) -> list[Control]:
    """Ways to join the first of two to the second, or to part them."""
    program, one, other = target.program, source.index, target.index
    if source.function != target.function or one == other or not hlo.is_instruction(program)[one]:
        return []
    if not hlo.is_instruction(program)[other]:
        return [_button("root", f"Make {source} the root", lambda: [Edit("with_root", (source.name,))])]
    buttons, operands = list[Control](), [Op(program, op).name for op in hlo.operands(program, other)]
    done, start = (
        hlo.halves(program, op) if hlo.opcode(program, op) in opcodes.TRANSFERS else [op] for op in (one, other)
    )
    if _gives_token(program, done[-1]) and hlo.opcode(program, start[0]) in opcodes.TOKEN_OPERAND and done != start:
        taker, giver = Op(program, start[0]), Op(program, _token_giver(program, done[-1]))
        buttons.append(
            _button(
                "give token", f"Give the token of {giver} to {taker}", lambda: _token_control(taker).edits(giver.node)
            )
        )

    def connect(name: str, label: str, new: list[str]) -> None:
        buttons.append(_button(name, label, lambda: [Edit("with_operands", (target.name, new))]))

    for place, operand in enumerate(hlo.operands(program, other)[:12]):
        if (
            operand != one
            and hlo.shape(program, operand).fits(hlo.shape(program, one))
            and not (buttons and hlo.shape(program, one).is_token)
        ):
            connect(
                f"connect:{place}",
                f"Use {source} as operand {place}",
                [*operands[:place], source.name, *operands[place + 1 :]],
            )
    if hlo.opcode(program, other) in ("after-all", "tuple"):
        is_in = source.name in operands
        new = [name for name in operands if name != source.name] + [source.name] * (not is_in)
        connect("append", f"{'Remove' if is_in else 'Add'} {source} as an operand", new)
    method, verb = (
        ("without_control_edge", "Remove") if one in hlo.predecessors(program, other) else ("with_control_edge", "Add")
    )
    return [
        *buttons,
        _button("control edge", f"{verb} control edge", lambda: [Edit(method, (source.name, target.name))]),
    ]


def op_types() -> list[dict[str, str]]:
    return [
        {"name": name, "about": ADDABLE.get(name, "")}
        for name in dict.fromkeys([*ADDABLE, *opcodes.UNARY, *opcodes.BINARY])
        if name not in ("compare", "reduce-precision")
    ]


def add_op(program: Program, name_of_type: str, selected: Sequence[Op]) -> list[Edit]:
    """The selected instructions become the operands that they fit. A missing array starts as a new parameter."""
    opcode, steps = options.known_opcode(name_of_type), list[Edit]()
    chosen = [op for op in selected if hlo.is_instruction(program)[op.index]]
    near = {"near": selected[0].name} if selected and selected[0].function else {}
    taken = {re.sub("@.*", "", program.structure.lineage.names[op_id]) for op_id in program.structure.ops.id.tolist()}

    def add(stem: str, kind: str, *operands: str, **attributes: Any) -> str:
        taken.add(name := next(name for n in count() if (name := stem + f"_{n}" * bool(n)) not in taken))
        steps.append(Edit("with_op", (kind, *operands), {"name": name, **near, **attributes}))
        return name

    tokens = [op.name for op in chosen if hlo.shape(program, op.index).is_token]
    arrays = [op for op in chosen if hlo.shape(program, op.index).is_array]
    shape = hlo.shape(program, arrays[0].index).bare if arrays else "f32[4]"

    def array(place: int = 0) -> str:
        return arrays[min(place, len(arrays) - 1)].name if arrays else add("x", "parameter", shape=shape)

    def token() -> str:
        return tokens[0] if tokens else add("fresh", "after-all")

    if opcode in opcodes.STARTS:
        channel = max([0, *hlo.number_column(program, program.structure.rows, "channel_id").tolist()]) + 1
        operands, more = ([array(), token()], {}) if opcode == "send" else ([token()], {"shape": [shape]})
        start = add(f"{opcode}_start", opcode, *operands, channel_id=channel, **more)
        done = add(f"{opcode}_done", f"{opcode}-done", start, channel_id=channel)
        if opcode == "recv" and not hlo.is_old(program):
            add("data", "get-tuple-element", done, index=0)
    elif opcode in ("after-all", "tuple"):
        add(
            opcode.replace("after-all", "joined"),
            opcode,
            *(tokens if opcode == "after-all" else [op.name for op in chosen]),
        )
    elif opcode == "parameter":
        add("x", opcode, shape=shape)
    elif opcode == "add-dependency":
        add("later", opcode, array(), token())
    elif opcode in ("copy", *opcodes.UNARY, *opcodes.BINARY):
        first = array()
        add(opcode, opcode, first, *[array(1) if arrays else first] * (opcode in opcodes.BINARY))
    else:
        raise InputError(f"a {opcode} needs attributes: add it with \u201cEdit text\u201d")
    return steps
