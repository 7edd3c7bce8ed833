"""The StableHLO that a program was read from, which is its text until it is edited."""

from dataclasses import dataclass

import numpy as np

from tfcompkit.formats.mlir.writer import Line
from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Ints, ints, where
from tfcompkit.ir.errors import InputError, Source
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.lineage import HloLineage
from tfcompkit.ir.program import Program

EDITED = "this program has been changed since it was read, and changes are made to its HLO"


@dataclass(eq=False)
class StableHloLineage(HloLineage):
    as_read: Program | None = None


def is_from_stablehlo(program: Program) -> bool:
    return isinstance(program.structure.lineage, StableHloLineage)


def source_of(program: Program) -> Source | None:
    """None if the program is not StableHLO as it was read."""
    lineage = program.structure.lineage
    if not isinstance(lineage, StableHloLineage) or not (first := lineage.as_read):
        return None
    is_same = program.structure is first.structure and program.attribute_sets is first.attribute_sets
    return lineage.source if is_same and program.facts == first.facts else None


def to_stablehlo(program: Program) -> str:
    """The StableHLO text that a program was read from. Once it has been edited, only `to_hlo` has its text.

    >>> import tfcompkit as tk
    >>> text = "func.func @main(%x: tensor<f32>) { %0 = stablehlo.sine %x : tensor<f32>  return }"
    >>> tk.to_stablehlo(tk.load(text)) == text
    True
    """
    if source := source_of(queries.checked(program, None)):
        return source.text
    problem = EDITED if is_from_stablehlo(program) else "this program was not read from StableHLO"
    raise InputError(f"{problem}: expected {'to_hlo' if program.dialect == 'hlo' else 'to_mlir'}")


@queries.per_program
def lines(program: Program) -> list[Line]:
    """Each line, with the instruction that it is. An op may have become several, and then the last does its work."""
    source = source_of(program)
    assert source
    is_helper = hlo.having(program, "get-tuple-element", "parameter")
    places = places_of(program)
    ops: dict[int, int] = {}
    for rows in (where(is_helper), where(~is_helper)):
        ops.update(zip(places[rows].tolist(), rows.tolist()))
    return [Line(text.rstrip(), ops.get(place, -1)) for place, text in enumerate(source.text.split("\n"))]


@queries.per_program
def places_of(program: Program) -> Ints:
    """Per op: its line, counted from 0, or -1."""
    source = program.structure.lineage.source
    assert source
    return ints(np.searchsorted(source.line_starts, program.structure.ops.offset, side="right") - 1)
