"""A program's text, in whichever language it is in."""

from tfcompkit.formats.hlo import writer as hlo
from tfcompkit.formats.mlir import writer as mlir
from tfcompkit.formats.stablehlo import original
from tfcompkit.ir.program import Program


def language(program: Program) -> str:
    return "HLO" if program.dialect == "hlo" else "MLIR"


def to_text(program: Program) -> str:
    return hlo.to_hlo(program) if getattr(program, "dialect", "") == "hlo" else mlir.to_mlir(program)


def own_text(program: Program) -> str:
    """As `to_text`, but StableHLO stays as it was read for as long as the program does."""
    source = original.source_of(program)
    return source.text if source else to_text(program)


def listing(program: Program) -> list[mlir.Line]:
    """Its lines without locations and metadata, each with the op that starts there."""
    return hlo.listing(program, metadata=False) if program.dialect == "hlo" else mlir.listing(program, locations=False)


def first_line(program: Program, op: int) -> str:
    if original.source_of(program) and (place := original.places_of(program)[op]) >= 0:
        return original.lines(program)[place].text.lstrip().partition(" loc(#")[0]
    return (hlo if program.dialect == "hlo" else mlir).first_line(program, op)
