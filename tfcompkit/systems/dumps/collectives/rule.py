"""Finding the collectives, and measuring what each takes and gives."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.shapes import UNBOUNDED, Shape
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.dumps.collectives.loops import Context, contexts, trip_count
from tfcompkit.systems.execution.hlo import topology

SHARDED = re.compile(r"devices=|mesh\[|sdy\.sharding")
STARTS_WITH_OPERANDS = ("all-gather-start", "collective-permute-start")  # their shape is (operands, result, ...)


class Collective(NamedTuple):
    op: Op
    kind: str
    groups: list[list[int]]  # a permute's sources and targets; otherwise none means one group of all
    numbering: str  # what the numbers in the groups count
    bytes_in: int | None  # on one device, each time; None for an array of unbounded size
    bytes_out: int | None
    context: Context
    loop: Op | None
    trips: int | None
    is_async: bool

    @property
    def bytes(self) -> int | None:
        return None if self.bytes_in is None or self.bytes_out is None else max(self.bytes_in, self.bytes_out)


def _bytes(shapes: Iterable[Shape]) -> int | None:
    total = 0
    for array in (part for shape in shapes for _, part in shape.walk() if part.is_array):
        if UNBOUNDED in array.dimensions:
            return None
        packed = re.search(r"E\((\d{1,4})\)", array.layout)
        width = re.search(r"\d+", array.element)
        bits = int(packed[1]) if packed else max(int(width[0]) if width else 0, 8)
        total += math.ceil(array.count * bits / 8)
    return total


def _sent(program: Program, op: int, kind: str) -> list[Shape]:
    shapes = [hlo.shape(program, operand) for operand in hlo.operands(program, op)]
    has_slices = any(key.endswith("slice_sizes") for key in hlo.texts(program, op))
    is_in_place = has_slices or kind == "ragged-all-to-all"  # the other operands are a buffer to fill, and offsets
    return shapes[:1] if is_in_place else shapes


def _received(program: Program, op: int) -> tuple[Shape, ...]:
    shape = hlo.shape(program, op)
    return shape.elements[1:2] if hlo.opcode(program, op) in STARTS_WITH_OPERANDS else (shape,)


def find_collectives(program: Program) -> list[Collective]:
    """An asynchronous one is found at its start, or at the op that its start wraps, and so only once."""
    context_of = contexts(program)
    found = []
    for op in hlo.rows_of(program, *topology.COLLECTIVES, *topology.COLLECTIVE_STARTS).tolist():
        opcode = hlo.opcode(program, op)
        kind = opcode.removesuffix("-start")
        context = context_of.get(int(program.structure.parent[op]), Context(0))
        pairs = topology.pairs_of(program, op)
        is_wrapped = context.caller is not None and hlo.opcode(program, context.caller) == "async-start"
        found.append(
            Collective(
                op=Op(program, op),
                kind=kind,
                groups=topology.replica_groups(program, op) if pairs is None else [list(pair) for pair in pairs],
                numbering=topology.numbering(program, op),
                bytes_in=_bytes(_sent(program, op, kind)),
                bytes_out=_bytes(_received(program, op)),
                context=context,
                loop=None if context.loop is None else Op(program, context.loop),
                trips=None if context.loop is None else trip_count(program, context.loop),
                is_async=is_wrapped or opcode != kind,
            )
        )
    return found


def awaits_partitioning(program: Program) -> Op | None:
    """An op whose sharding the SPMD partitioner has yet to turn into collectives. It renames the entry when it has."""
    entry = hlo.entries(program)[0]
    is_scheduled = hlo.texts(program, int(program.structure.parent[entry])).get("is_scheduled") == "true"
    if is_scheduled or "_spmd" in hlo.written_name(program, entry):
        return None
    for op in hlo.rows_of(program, "parameter", "custom-call").tolist():
        texts = hlo.texts(program, op)
        if any(SHARDED.search(texts.get(key, "")) for key in ("sharding", "frontend_attributes")):
            return Op(program, op)
    return None
