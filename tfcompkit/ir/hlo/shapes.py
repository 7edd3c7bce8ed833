"""Shapes: arrays, tokens and tuples of them. A value's type is its shape's text."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from tfcompkit.ir.hlo.text import SPACE, Misfit, uncommented
from tfcompkit.ir.limits import HLO_NESTING

Path = tuple[int, ...]
UNBOUNDED = -1
ELEMENT = re.compile(r"pred|[su](?:1|2|4|8|16|32|64)|b?f16|f32|f64|c64|c128|f[468]e\dm\d[a-z\d]*|token|opaque")
LAYOUT = rf"{SPACE}\{{(?={SPACE}[\d:])([^{{}}]*+(?:\{{[^{{}}]*+\}}[^{{}}]*+)*+)\}}"
PART = re.compile(rf"{SPACE}(?:(\w++)\[([^\]\[]*+)\](?:{LAYOUT})?|(b?\())?", re.ASCII)
MARK = re.compile(rf"{SPACE}([,)]?)")


@dataclass(frozen=True, eq=False, repr=False)
class Shape:
    """`element` is a type such as "f32", or "token", "tuple" or "buffer". The last two have `parts`."""

    element: str
    dimensions: tuple[int, ...] = ()
    parts: tuple[Shape, ...] = ()
    layout: str = ""  # what stands between the braces, if any were written
    bounded: tuple[int, ...] = ()  # the dimensions that are written as <=N

    def _spelled(self, layouts: bool) -> str:
        if self.element in ("tuple", "buffer"):
            parts = ", ".join(part.text if layouts else part.bare for part in self.parts)
            return f"({parts})" if self.is_tuple else f"b({parts})"
        sizes = ["?" if size == UNBOUNDED else str(size) for size in self.dimensions]
        for axis in self.bounded:
            sizes[axis] = f"<={sizes[axis]}"
        layout = f"{{{self.layout}}}" if layouts and self.layout else ""
        return f"{self.element}[{','.join(sizes)}]{layout}"

    @cached_property
    def text(self) -> str:
        return self._spelled(layouts=True)

    @cached_property
    def bare(self) -> str:
        """Its text without layouts."""
        return self._spelled(layouts=False)

    @cached_property
    def _key(self) -> str:
        return self.bare.replace("<=", "")

    def fits(self, other: Shape) -> bool:
        """Equal, but for layouts and for which sizes are only bounds."""
        return self._key == other._key

    @property
    def is_tuple(self) -> bool:
        return self.element == "tuple"

    @property
    def is_token(self) -> bool:
        return self.element == "token"

    @property
    def is_array(self) -> bool:
        return self.element not in ("tuple", "token", "opaque", "buffer")

    @property
    def rank(self) -> int:
        return len(self.dimensions)

    @property
    def count(self) -> int:
        return math.prod(self.dimensions)

    @property
    def elements(self) -> tuple[Shape, ...]:
        """A tuple's parts. A buffer is one position, so it has none."""
        return self.parts if self.is_tuple else ()

    @cached_property
    def size(self) -> int:
        """How many positions it has: its own, and those of its elements."""
        return 1 + sum(part.size for part in self.elements)

    @property
    def minor_to_major(self) -> tuple[int, ...]:
        written = tuple(map(int, re.findall(r"\d{1,4}", self.layout.partition(":")[0])))
        return written if sorted(written) == [*range(self.rank)] else tuple(reversed(range(self.rank)))

    def walk(self, path: Path = ()) -> Iterator[tuple[Path, Shape]]:
        """Each position's path and shape, depth first."""
        yield path, self
        for index, part in enumerate(self.elements):
            yield from part.walk((*path, index))

    def at(self, path: Path) -> Shape:
        return self.elements[path[0]].at(path[1:]) if path else self

    def of(self, element: str) -> Shape:
        return replace(self, element=element)

    def __str__(self) -> str:
        return self.bare if len(self.bare) <= 120 else f"{self.bare[:80]} ... {self.bare[-30:]}"

    def __repr__(self) -> str:
        return self.text


TOKEN, U32, S32, PRED = map(Shape, ("token", "u32", "s32", "pred"))


def array(element: str, dimensions: Iterable[int]) -> Shape:
    return Shape(element, tuple(dimensions))


def tuple_of(*parts: Shape) -> Shape:
    return Shape("tuple", parts=parts)


def path_text(path: Path) -> str:
    return "{" + ",".join(map(str, path)) + "}"


@lru_cache(maxsize=8192)
def _array(element: str, sizes: str, layout: str) -> Shape:
    compact = "".join(uncommented(sizes).split())
    written = compact.split(",") if compact else []
    if not ELEMENT.fullmatch(element):
        raise Misfit(f"expected an element type such as f32, s32, pred or token, found '{element}'")
    if not all(re.fullmatch(r"\?|(<=)?\d{1,19}", size, re.ASCII) for size in written):
        raise Misfit(f"expected sizes such as [2,<=3], found '[{sizes[:60]}]'")
    dimensions = tuple(UNBOUNDED if size == "?" else int(size.removeprefix("<=")) for size in written)
    bounded = tuple(k for k, size in enumerate(written) if size[0] == "<")
    layout = "".join(uncommented(layout).split())
    if layout and sorted(re.findall(r"[^,]+", layout.partition(":")[0])) != sorted(map(str, range(len(written)))):
        raise Misfit(f"expected a layout that lists each of the {len(written)} dimensions once, found {{{layout}}}")
    return Shape(element, dimensions, (), layout, bounded)


def shape_at(text: str, at: int, depth: int = 0) -> tuple[Shape, int]:
    """The shape that starts here, and where it ends."""
    found = PART.match(text, at)
    assert found
    if found[1]:
        try:
            return _array(found[1], found[2], found[3] or ""), found.end()
        except Misfit as misfit:
            raise Misfit(misfit.message, found.start(1)) from None
    if not found[4]:
        raise Misfit("expected a shape such as f32[2,3] or (f32[], token[])", found.end())
    if depth == HLO_NESTING.value:
        raise Misfit(f"expected tuples nested at most {HLO_NESTING.value} deep. {HLO_NESTING.remedy}", found.end())
    parts = []
    at = found.end()
    mark, end = _mark_at(text, at)
    while mark != ")":
        part, at = shape_at(text, at, depth + 1)
        parts.append(part)
        mark, end = _mark_at(text, at)
        if not mark:
            raise Misfit("expected ',' or ')' in this tuple shape", end)
        at = end
    return Shape("tuple" if found[4] == "(" else "buffer", parts=tuple(parts)), end


def _mark_at(text: str, at: int) -> tuple[str, int]:
    """The comma or closing parenthesis that comes next, if one does, and where it ends."""
    found = MARK.match(text, at)
    assert found
    return found[1], found.end()


@lru_cache(maxsize=8192)
def shape_of(text: str) -> Shape:
    shape, end = shape_at(text, 0)
    if uncommented(text[end:]).strip():
        raise Misfit(f"expected nothing after the shape {shape}", end)
    return shape
