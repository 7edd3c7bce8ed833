"""Shading a picture by device."""

from collections.abc import Mapping, Sequence

from tfcompkit.explain.marks import Regions
from tfcompkit.explain.result import Thing
from tfcompkit.ir.kernel import filled
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op


def regions(program: Program, devices: Sequence[str], device_of: Mapping[Thing, str]) -> Regions:
    """A kind for each device, in their order."""
    kind_of = {device: kind for kind, device in enumerate(devices, 1)}
    size = program.graph.size
    kinds = filled(size + len(program.structure.value_type), 0)
    for thing, device in device_of.items():
        if not isinstance(thing, Op):
            kinds[size + thing.index] = kind_of.get(device, 0)
        elif thing in program:
            kinds[program[thing].index] = kind_of.get(device, 0)
    used = set(device_of.values())
    legend = [(kind, device) for device, kind in kind_of.items() if device in used]
    return Regions(kinds, kinds, [""] * (len(devices) + 1), legend)
