"""What XLA's parser refuses in one instruction. Whatever is read, built or edited passes this."""

import math
import re
from collections.abc import Mapping
from itertools import takewhile

from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.hlo.inference import DERIVED, Site, infer, require
from tfcompkit.ir.hlo.shapes import LAYOUT, PRED, S32, TOKEN, UNBOUNDED, Shape
from tfcompkit.ir.hlo.text import BRACKETED, Misfit, uncommented

NUMBER = r"[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?|inf|nan(?:\(0x[\da-fA-F]+\))?)|true|false"
ELEMENT = re.compile(rf"\(\s*(?:{NUMBER})\s*,\s*(?:{NUMBER})\s*\)|{NUMBER}", re.ASCII)
OLD_SHAPES = rf"^\s*{BRACKETED}\s*(?=\()|\w+\[[\d, ]*\](?:(?=\{{){LAYOUT}(?=\s*[{{\d-]))?\s*"
NAMES = re.compile(r"[\w.-]+")
ELIDED = re.compile(r"\{\s*\.\.\.\s*\}")
CHECKED_UP_TO = 100_000  # characters; in a longer constant only the braces are counted
CHECKED = ("constant", "conditional", "infeed", "reshape", "get-tuple-element", "broadcast", "tuple", "compare")


def check_operand_count(opcode: str, count: int) -> None:
    least, more = opcodes.OPERANDS[opcode]
    if count < least or (count > least and not more):
        given = "1 operand" if count == 1 else f"{count} operands"
        expected = f"at least {least}" if more else least
        raise Misfit(f"{opcode} has {given}: expected {expected}")


def callee_names(opcode: str, texts: Mapping[str, str]) -> list[str]:
    if opcode in ("async-update", "async-done"):  # older dumps repeat the start's `calls`
        return []
    given = texts.keys() & opcodes.CALLEE_KEYS
    ways = opcodes.CALLS.get(opcode, ((),))
    for keys in ways:
        if given == set(keys):
            found = {key: NAMES.findall(texts[key]) for key in keys}
            for key, names in found.items():
                require(len(names) == 1 or key.endswith("computations"), f"expected one computation in {key}")
            return [name for names in found.values() for name in names]
    wanted = ", or ".join(" and ".join(f"{key}=" for key in keys) for keys in ways if keys)
    present = " and ".join(f"{key}=" for key in sorted(given)) or "no computation"
    raise Misfit(f"{opcode} has {present}: expected {wanted or 'no attribute that names a computation'}")


def settled(site: Site) -> Shape:
    """The shape of a new instruction. One that is given is believed, so that a faulty module can be built."""
    check_operand_count(site.opcode, len(site.operands))
    if site.opcode == "outfeed":  # unlike the verifier, the parser does not look at its token
        site = site._replace(shape=TOKEN)
    elif site.shape is None or site.opcode in DERIVED:
        site = site._replace(shape=infer(site))
    check(site)
    return site.written


def check(site: Site) -> None:
    """Only the opcodes in CHECKED can fail."""
    shape = site.written
    if site.opcode == "constant":
        _check_literal(uncommented(site.texts.get("literal", "")).strip(), shape)
    elif site.opcode == "conditional":
        selector = site.operands[0]
        by_index = "branch_computations" in site.texts
        require(selector.fits(PRED) or selector.fits(S32), f"its selector is {selector}: expected pred[] or s32[]")
        keys = "true_computation= and false_computation=" if by_index else "branch_computations="
        require(by_index == selector.fits(S32), f"its selector is {selector}: expected {keys}")
        require(len(site.callees) == len(site.operands) - 1, "expected one operand after the selector for each branch")
    elif site.opcode == "tuple":
        fits = not shape.is_tuple or len(shape.parts) == len(site.operands)
        require(fits, f"it has {len(site.operands)} operands: expected {len(shape.parts)}, as its shape says")
    elif site.opcode == "compare":
        fits = site.texts.get("direction") in ("EQ", "NE", "LT", "LE", "GT", "GE")
        require(fits, "expected the attribute direction, as EQ, NE, LT, LE, GT or GE")
    elif site.opcode == "infeed":
        require(shape.elements, f"its shape is {shape}: expected a tuple of the data and a token")
    elif site.opcode == "broadcast":
        require("dimensions" in site.texts or not site.operands[0].rank, "expected the attribute dimensions")
    elif site.opcode == "reshape" and site.operands[0].is_array:
        if UNBOUNDED not in shape.dimensions + site.operands[0].dimensions:
            infer(site)
    elif site.opcode == "get-tuple-element":
        site.number("index")
        if site.operands[0].is_tuple and not site.old:  # an old recv-done gives its payload, which may be a tuple
            infer(site)


def modern_literal(text: str) -> str:
    """In 2018 a constant repeated its shape, as in `f32[2] {1, 2}`."""
    return re.sub(OLD_SHAPES, "", text) if "[" in text[:200] else text


def parts_of(literal: str) -> list[str]:
    """The elements of a tuple constant."""
    return re.findall(rf"{BRACKETED}|(?:{NUMBER})", literal[1:-1])


def _check_literal(literal: str, shape: Shape) -> None:
    fault = f"this constant does not fit its shape: expected the values of {shape}"
    if shape.is_tuple:
        parts = parts_of(literal)
        require(literal.startswith("(") and len(parts) == len(shape.parts), fault)
        for part, inner in zip(parts, shape.parts):
            _check_literal(part, inner)
    elif shape.is_array and not (ELIDED.fullmatch(literal) or ELEMENT.fullmatch(literal)):  # XLA pads one with zeros
        braces = sum(math.prod(shape.dimensions[:axis]) for axis in range(shape.rank))
        is_plausible = literal.count("{") == braces and shape.count <= len(literal)
        require(is_plausible, fault + ", in a pair of braces per dimension")
        if len(literal) <= CHECKED_UP_TO:
            require(re.sub(r"[\s,]", "", ELEMENT.sub("x", literal)) == _outline(shape), fault)


def _outline(shape: Shape) -> str:
    """A constant of this shape, with an x for each element and no commas."""
    outline = "x"
    sizes = list(takewhile(bool, shape.dimensions))
    if len(sizes) < shape.rank:  # nothing is written inside an empty dimension
        outline = "{}"
    for size in reversed(sizes):
        outline = "{" + outline * size + "}"
    return outline
