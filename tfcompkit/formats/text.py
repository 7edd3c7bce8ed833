"""A program's text, in whichever language it is in."""

from tfcompkit.formats.hlo import writer as hlo
from tfcompkit.formats.mlir import writer as mlir
from tfcompkit.ir.program import Program


def language(program: Program) -> str:
    return "HLO" if program.dialect == "hlo" else "MLIR"


def to_text(program: Program) -> str:
    return hlo.to_hlo(program) if getattr(program, "dialect", "") == "hlo" else mlir.to_mlir(program)


def listing(program: Program) -> list[mlir.Line]:
    """Its lines without locations and metadata, each with the op that starts there."""
    return hlo.listing(program, metadata=False) if program.dialect == "hlo" else mlir.listing(program, locations=False)


def first_line(program: Program, op: int) -> str:
    return (hlo if program.dialect == "hlo" else mlir).first_line(program, op)
