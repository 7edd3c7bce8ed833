"""The ops that XLA compiles, each with the shapes that it is compiled for."""

from collections.abc import Iterable, Iterator

from tfcompkit.ir.op_types import GRAPH, ISLAND
from tfcompkit.ir.views import Op
from tfcompkit.systems.jit.compiled import Compiled, Site
from tfcompkit.systems.jit.fault import Fault
from tfcompkit.systems.jit.sources import result_of
from tfcompkit.systems.shapes.rule import Frame, frames_of


def shaped_sites(compiled: Compiled, *op_types: str) -> Iterator[tuple[Site, Frame]]:
    """An op of these types comes once for each set of shapes with which its function is called."""
    sites: dict[int, list[Site]] = {}
    for site in compiled.sites(*op_types):
        sites.setdefault(_block_of(site.op), []).append(site)
    for frame in compiled_frames(compiled) if sites else ():
        yield from ((site, frame) for site in sites.get(frame.block, ()))


def distinct(*found: Iterable[Fault]) -> list[Fault]:
    """A fault that was found for several sets of shapes is one."""
    return list({(fault.op, fault.problem): fault for faults in found for fault in faults}.values())


def last_op(frame: Frame | None, place: int) -> Op | None:
    """The one that computes a result of a function."""
    if not frame or frame.block < 0 or frame.block != frame.program.structure.body(frame.function):
        return None
    result = result_of(frame.program, frame.function, place)
    return result.op if result else None


def _block_of(op: Op) -> int:
    """That of its function or region, with graphs and islands seen through."""
    structure = op.structure
    outermost = op.index
    while structure.type_of(structure.parent[outermost]) in (ISLAND, GRAPH):
        outermost = structure.parent[outermost]
    return int(structure.ops.block[outermost])


def compiled_frames(compiled: Compiled) -> list[Frame]:
    """XLA compiles a loop's body for the shapes with which the loop starts."""
    found = list(frames_of(compiled.program, compiled.function.index))
    seen = set(found)
    for frame in found:
        for op, inner in frame.inner.items():
            if op not in compiled.walk.reached:
                continue
            if op in frame.loops:
                inner = [frame.loops[op].first_trip or inner[0], *inner[1:]]
            found += [one for one in inner if one not in seen]
            seen.update(inner)
    return found
