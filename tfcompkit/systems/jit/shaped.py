"""The ops that XLA compiles, each with the shapes that it is compiled for."""

from collections.abc import Iterable, Iterator

from tfcompkit.systems.jit.compiled import Compiled, Site
from tfcompkit.systems.jit.fault import Fault
from tfcompkit.systems.shapes.rule import Frame, frames_of


def shaped_sites(compiled: Compiled, *op_types: str) -> Iterator[tuple[Site, Frame]]:
    """An op of these types comes once for each set of shapes with which its function is called."""
    sites: dict[int, list[Site]] = {}
    for site in compiled.sites(*op_types):
        sites.setdefault(int(compiled.program.structure.function[site.op.index]), []).append(site)
    for frame in _frames(compiled) if sites else ():
        if frame.block == compiled.program.structure.body(frame.function):
            yield from ((site, frame) for site in sites.get(frame.function, ()))


def distinct(*found: Iterable[Fault]) -> list[Fault]:
    """A fault that was found for several sets of shapes is one."""
    return list({(fault.op, fault.problem): fault for faults in found for fault in faults}.values())


def _frames(compiled: Compiled) -> list[Frame]:
    """XLA compiles a loop's body for the shapes with which the loop starts."""
    found = list(frames_of(compiled.program, compiled.function.index))
    seen = set(found)
    for frame in found:
        for op, inner in frame.inner.items():
            if op in frame.loops:
                inner = [frame.loops[op].first_trip or inner[0], *inner[1:]]
            found += [one for one in inner if one not in seen]
            seen.update(inner)
    return found
