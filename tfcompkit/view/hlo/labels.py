"""What is written on an instruction's box, and beside it when it is selected."""

import re
from typing import NamedTuple

from tfcompkit.explain.why import listed
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes, text
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.views import Op

MOST_PORTS = 6


class Label(NamedTuple):
    kind: str
    title: str
    detail: str = ""
    ports: tuple[str, ...] = ()


def brief(shape: Shape) -> str:
    if shape.is_token:
        return "token"
    if len(shape.bare) <= 20:
        return shape.bare
    return f"{len(shape.parts)}-tuple" if shape.parts else shape.element + "[\u2026]"


def route_words(route: hlo.Route | None, arrow: str = "\u2192") -> str:
    return ", ".join(f"{source}{arrow}{target}" for source, target in route or ())


def _transfer_words(op: Op) -> list[str]:
    channel = hlo.channel(op.program, op.index)
    route = hlo.route(op.program, op.index) or []
    return [
        "host" if hlo.is_host_transfer(op.program, op.index) else "",
        "" if channel is None else f"channel {channel}",
        route_words(route) if len(route) <= 3 else route_words(route[:3]) + ", \u2026",
    ]


def _ports(shape: Shape) -> tuple[str, ...]:
    """The elements of a long tuple go by their numbers."""
    if len(shape.elements) <= MOST_PORTS:
        return tuple(map(brief, shape.elements))
    numbers = tuple(map(str, range(len(shape.elements))))
    return numbers if len(numbers) <= 2 * MOST_PORTS else (*numbers[: 2 * MOST_PORTS], "\u2026")


def label(op: Op) -> Label:
    program = op.program
    row = op.index
    if not hlo.is_instruction(program)[row]:
        return Label("end", "ROOT") if hlo.is_return(program, row) else Label("op", op.name)
    name = op.node
    opcode = hlo.opcode(program, row)
    shape = hlo.shape(program, row)
    ports = _ports(shape)
    if opcode == "constant" and not ports:
        literal = hlo.texts(program, row)["literal"]
        if len(literal) > 12:
            return Label("small", name)
        return Label("small", literal if name.startswith("constant") else f"{name} = {literal}")
    if not ports and (opcode == "get-tuple-element" or (opcode == "after-all" and not hlo.operands(program, row))):
        return Label("small", name.replace("get-tuple-element", "element"))
    if opcode == "parameter" and not ports:
        return Label("small", f"{name}: {brief(shape)}")
    target = text.decode(hlo.texts(program, row).get("custom_call_target", '""'))
    is_named = not re.fullmatch(rf"{opcode}([._]\d+)*", name)
    words = [str(target) or (opcode if is_named else "")]
    if opcode in opcodes.STARTS:
        words += _transfer_words(op)
    if not ports and not shape.is_token:
        words.append(brief(shape))
    return Label("op", name, " \u00b7 ".join(filter(None, words)), ports)


def role(computation: Op) -> str:
    """What a computation is to its first caller."""
    program = computation.program
    called, callers = program.graph.calls
    for caller in callers[called == computation.index][:1].tolist():
        place = hlo.callees(program, caller).index(computation.index)
        roles = {"while": ("body", "condition")[place % 2], "conditional": f"branch {place}"}
        return roles.get(hlo.opcode(program, caller), "")
    return "entry" if computation.index in hlo.entries(program) else "never called"


def properties(op: Op) -> list[tuple[str, str]]:
    program = op.program
    row = op.index
    if not hlo.is_instruction(program)[row]:
        return []
    operands = [f"{Op(program, other).node}: {hlo.shape(program, other)}" for other in hlo.operands(program, row)[:12]]
    found = {
        "Shape": hlo.shape(program, row).text[:400],
        "Operands": "\n".join(operands),
        "Control predecessors": listed(Op(program, other).node for other in hlo.predecessors(program, row)),
        "Made at": op.python_line or "",
    }
    return [(name, words) for name, words in found.items() if words]
