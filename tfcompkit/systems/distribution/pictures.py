"""What the pictures of a placement and of a partition share."""

from collections.abc import Callable, Mapping, Sequence
from functools import partialmethod

from tfcompkit.explain.marks import Regions
from tfcompkit.explain.result import Result, Thing
from tfcompkit.ir.arrays import filled
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op


def with_options(analysis: type[Result], options: Mapping[str, object]) -> type[Result]:
    """A picture makes its own result, which must have the same devices."""
    if not any(options.values()):
        return analysis
    return type(analysis.__name__, (analysis,), {"__init__": partialmethod(analysis.__init__, **options)})


def regions(program: Program, devices: Sequence[str], device_of: Callable[[Thing], str]) -> Regions:
    """A kind for each device, in their order."""
    kind_of = {device: kind for kind, device in enumerate(devices, 1)}
    size = program.graph.size
    kinds = filled(size + len(program.structure.value_type), 0)
    for op in program.ops:
        kinds[op.index] = kind_of.get(device_of(op), 0)
    for argument in Op(program, program.graph.entry).regions[0][0].arguments:
        kinds[size + argument.index] = kind_of.get(device_of(argument), 0)
    used = set(kinds.tolist())
    legend = [(kind, device) for device, kind in kind_of.items() if kind in used]
    return Regions(kinds, kinds, [""] * (len(devices) + 1), legend)
