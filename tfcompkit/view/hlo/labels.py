"""What is written on an instruction's box, and beside it when it is selected."""

import re
from typing import NamedTuple

from tfcompkit.explain.why import listed
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes, text
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.kernel import flattened, where
from tfcompkit.ir.views import Op

MOST_PORTS = 6


class Label(NamedTuple):
    kind: str
    title: str
    detail: str = ""
    ports: tuple[str, ...] = ()


def brief(shape: Shape) -> str:
    return (
        "token"
        if shape.is_token
        else shape.bare
        if len(shape.bare) <= 20
        else f"{len(shape.parts)}-tuple"
        if shape.parts
        else shape.element + "[\u2026]"
    )


def route_words(route: hlo.Route | None, arrow: str = "\u2192") -> str:
    return ", ".join(f"{source}{arrow}{target}" for source, target in route or ())


def _transfer_words(op: Op) -> list[str]:
    program, channel, route = op.program, hlo.channel(op.program, op.index), hlo.route(op.program, op.index)
    routed = route_words((route or [])[:3]) + ", \u2026" * (len(route or ()) > 3)
    return ["host" * hlo.is_host_transfer(program, op.index), f"channel {channel}" * (channel is not None), routed]


def label(op: Op) -> Label:
    program, row = op.program, op.index
    if not hlo.is_instruction(program)[row]:
        return Label("end", "ROOT") if hlo.is_return(program, row) else Label("op", op.name)
    opcode, shape, name = hlo.opcode(program, row), hlo.shape(program, row), op.node
    ports = tuple(map(brief, shape.elements[:MOST_PORTS]))
    if len(shape.elements) > MOST_PORTS:
        ports = tuple(
            [*map(str, range(len(shape.elements)))][: 2 * MOST_PORTS]
            + ["\u2026"] * (len(shape.elements) > 2 * MOST_PORTS)
        )
    if opcode == "constant" and not ports:
        literal = hlo.texts(program, row)["literal"]
        return Label(
            "small",
            f"{name} = {literal}"
            if len(literal) <= 12 and not name.startswith("constant")
            else literal
            if len(literal) <= 12
            else name,
        )
    if not ports and (opcode == "get-tuple-element" or (opcode == "after-all" and not hlo.operands(program, row))):
        return Label("small", name.replace("get-tuple-element", "element"))
    if opcode == "parameter" and not ports:
        return Label("small", f"{name}: {brief(shape)}")
    target = text.decode(hlo.texts(program, row).get("custom_call_target", '""'))
    is_named = bool(re.fullmatch(rf"{opcode}([._]\d+)*", name))
    words = [str(target) or opcode * (not is_named), *(_transfer_words(op) if opcode in opcodes.STARTS else [])]
    words += [brief(shape)] * (not ports and not shape.is_token)
    return Label("op", name, " \u00b7 ".join(filter(None, words)), ports)


def role(computation: Op) -> str:
    """What a computation is to its first caller."""
    program, callees = computation.program, computation.program.graph.callees
    called, callers = flattened(callees, where(callees.hi > callees.lo))
    for caller in callers[called == computation.index][:1].tolist():
        place, opcode = hlo.callees(program, caller).index(computation.index), hlo.opcode(program, caller)
        return {"while": ("body", "condition")[place % 2], "conditional": f"branch {place}"}.get(opcode, "")
    return "entry" if computation.index in hlo.entries(program) else "never called"


def properties(op: Op) -> list[tuple[str, str]]:
    program, row = op.program, op.index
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
