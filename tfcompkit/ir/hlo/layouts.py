"""The layouts that a module's header declares for the entry's parameters and result."""

from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.inference import Signature
from tfcompkit.ir.hlo.shapes import shape_of, tuple_of
from tfcompkit.ir.hlo.text import Misfit
from tfcompkit.ir.program import Program

KEY = "entry_computation_layout"


def declared(program: Program, entry: int) -> Signature | None:
    """None if the header has none, or one that does not fit the entry."""
    taken, _, result = hlo.texts(program, program.structure.parent[entry]).get(KEY, "")[1:-1].partition("->")
    own = hlo.signature(program, entry)
    try:
        found = Signature(own.name, shape_of(taken).elements, shape_of(result))
    except Misfit:
        return None
    fits = tuple_of(found.result, *found.parameters).fits(tuple_of(own.result, *own.parameters))
    return found if fits else None
