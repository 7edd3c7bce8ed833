"""A quick look at one of XLA's own dumps, which has a line for each instruction.

A compilation has hundreds of dumps, and most lines of each are in the one before. So a line is taken apart only once,
and no program is built.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.hlo.text import STRING, VALUE

COMPUTATION = re.compile(r"(?:ENTRY )?%?([\w.-]+) (?:\(.*)?\{\s*$")
INSTRUCTION = re.compile(r"\s+(ROOT )?%?([\w.-]+) = (.*?[^,]) ([\w-]+)\((.*?)\)(, [\w-]+=.*)?\s*$")
ATTRIBUTE = re.compile(rf", ([\w-]+)=({VALUE})")
OPERAND = re.compile(r"([\w.-]+)(?:#\d+)*(?:, |$)")  # t#1 is short for a get-tuple-element
OP_NAME = re.compile(rf"op_name=({STRING})")
LAYOUT_OR_COMMENT = re.compile(r"\{[^{}]*\}|/\*.*?\*/")
# Passes change these on an op that stays what it is.
CHANGEABLE = {"metadata", "sharding", "frontend_attributes", "backend_config", "control-predecessors", "origin"}
CHANGEABLE |= opcodes.CALLEE_KEYS


class Line(NamedTuple):
    name: str
    opcode: str
    shape: str  # without layouts
    operands: tuple[str, ...]
    attributes: str  # those that say what it computes, after a parameter's number or a constant's value
    op_name: str  # from its metadata: the operation of the user's program that it serves
    callees: tuple[str, ...]
    is_root: bool


Place = tuple[str, str]  # the names of a computation, and of an instruction in it


def _taken_apart(text: str) -> Line | None:
    found = INSTRUCTION.match(text)
    if not found:
        return None
    root, name, shape, opcode, inside, rest = found.groups("")
    texts = dict(ATTRIBUTE.findall(rest))
    has_operands = opcode not in ("parameter", "constant")
    kept = [f"{key}={value}" for key, value in texts.items() if key not in CHANGEABLE]
    callees = " ".join(value for key, value in texts.items() if key in opcodes.CALLEE_KEYS)
    op_name = OP_NAME.search(texts.get("metadata", ""))
    return Line(
        name=name,
        opcode=opcode,
        shape=LAYOUT_OR_COMMENT.sub("", shape),
        operands=tuple(OPERAND.findall(inside)) if has_operands else (),
        attributes=" ".join(kept if has_operands else [inside, *kept]),
        op_name=op_name[1][1:-1] if op_name else "",
        callees=tuple(re.findall(r"[\w.-]+", callees)),
        is_root=bool(root),
    )


class Listing:
    def __init__(self, text: str, earlier: "Listing | None" = None) -> None:
        self.lines: dict[Place, Line] = {}
        self.roots: dict[str, Place] = {}
        self.fusions: dict[str, Place] = {}  # by the computation that each calls
        self._by_text: dict[str, Line] = {}
        known = earlier._by_text if earlier else {}
        computation = ""
        for written in text.split("\n"):
            if line := known.get(written) or _taken_apart(written):
                self._by_text[written] = line
                self._add((computation, line.name), line)
            elif head := COMPUTATION.match(written):
                computation = head[1]

    def _add(self, place: Place, line: Line) -> None:
        self.lines[place] = line
        if line.is_root:
            self.roots[place[0]] = place
        if line.opcode == "fusion" and line.callees:
            self.fusions[line.callees[0]] = place

    def home(self, computation: str) -> str:
        """The computation itself, or if it is a fusion's, the one that the fusion is in."""
        return self.fusions[computation][0] if computation in self.fusions else computation

    def feeders(self, place: Place) -> Iterator[Line]:
        """What gives each operand, seen through the walls of fusions."""
        for name in self.lines[place].operands:
            at = place[0], name
            seen = set()
            while at not in seen:
                seen.add(at)
                at = self._through_wall(at)
            if at in self.lines:
                yield self.lines[at]

    def _through_wall(self, place: Place) -> Place:
        line = self.lines.get(place)
        if line and line.opcode == "fusion" and line.callees:
            return self.roots.get(line.callees[0], place)
        if line and line.opcode == "parameter" and place[0] in self.fusions:
            fusion = self.fusions[place[0]]
            given = self.lines[fusion].operands
            number = int(line.attributes[:9]) if line.attributes.isdecimal() else len(given)
            return (fusion[0], given[number]) if number < len(given) else place
        return place
