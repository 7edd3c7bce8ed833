"""The borders of a shard_map in a module that is not partitioned yet.

Outside them each device has every array whole. On the way in it keeps its own tile, and on the way out the tiles are
put together again. An axis that is left to the compiler cuts nothing here.
"""

import math
import re
from collections.abc import Sequence

from tfcompkit.ir import queries
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import sharding
from tfcompkit.ir.hlo.instructions import target
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.hlo.sharding import Mesh, Tiling
from tfcompkit.ir.program import Program

TO_SHARD = ("xla.sdy.GlobalToLocalShape", "SPMDFullToShardShape")
FROM_SHARDS = ("xla.sdy.LocalToGlobalShape", "SPMDShardToFullShape")


def borders(program: Program) -> list[int]:
    calls = hlo.rows_of(program, "custom-call").tolist()
    return [op for op in calls if target(program, op) in (*TO_SHARD, *FROM_SHARDS)]


@queries.per_program
def meshes(program: Program) -> dict[str, Mesh]:
    module = program.structure.parent[hlo.entries(program)[0]]
    header = hlo.texts(program, module).get("frontend_attributes", "")
    return {name: Mesh.read(mesh) for name, mesh in re.findall(r"([\w.$]+) = #sdy\.mesh<(\[[^>(]*)>", header)}


def partitions_needed(program: Program) -> int:
    stated = [tiling.devices.size for op in borders(program) for tiling in _stated(program, op) if tiling]
    return max([1, *stated, *(mesh.size for mesh in meshes(program).values())])


def tilings(program: Program, op: int, partitions: int) -> list[Tiling | None]:
    """For each operand of a border: how it is cut, or None if that cannot be told."""
    stated = _stated(program, op)
    found = []
    for k, (whole, part) in enumerate(_sides(program, op)):
        tiling = stated[k] if k < len(stated) else None
        if not tiling or tiling.devices.size != partitions or len(tiling.counts) != whole.rank:
            tiling = _along_one_axis(whole, part, partitions)
        found.append(tiling and _fitted(tiling, whole.dimensions, part.dimensions))
    return found


def _sides(program: Program, op: int) -> list[tuple[Shape, Shape]]:
    """For each operand: the shape of the whole array, and that of a tile."""
    operands = [hlo.shape(program, operand) for operand in hlo.operands(program, op)]
    results = hlo.shape(program, op).elements or [hlo.shape(program, op)]
    return list(zip(operands, results) if target(program, op) in TO_SHARD else zip(results, operands))


def _stated(program: Program, op: int) -> list[Tiling | None]:
    is_way_in = target(program, op) in TO_SHARD
    if target(program, op).startswith("SPMD"):
        return _of_whole_side(program, op, is_way_in)
    attributes = hlo.frontend_attributes(program, op) or hlo.frontend_attributes(program, _call(program, op, is_way_in))
    manual = sharding.axes_in(attributes.get("xla.sdy.manual_axes", "").partition("{")[2])
    written = attributes.get("xla.sdy.in_shardings" if is_way_in else "xla.sdy.out_shardings", "")
    if not written:
        return _of_whole_side(program, op, is_way_in)
    return [spec.tiling(along=manual) for spec in sharding.specs_in(written, meshes(program))]


def _of_whole_side(program: Program, op: int, is_way_in: bool) -> list[Tiling | None]:
    """Where the shardings are XLA's own, and not in Shardy's attributes, the side that has the whole arrays tells."""
    wholes = [whole for whole, _ in _sides(program, op)]
    if is_way_in:
        written = [hlo.sharding(program, operand) for operand in hlo.operands(program, op)]
    else:
        written = hlo.sharding_parts(hlo.sharding(program, op))
    if not is_way_in and len(written) == 1:
        written *= len(wholes)
    return [sharding.tiling_in(one, whole.rank) for one, whole in zip(written, wholes)]


def _call(program: Program, op: int, is_way_in: bool) -> int:
    """The call of the body, on which early releases of Shardy put the shardings."""
    neighbours = hlo.users if is_way_in else hlo.operands
    while hlo.opcode(program, op) != "call" and neighbours(program, op):
        op = neighbours(program, op)[0]
    return op


def _along_one_axis(whole: Shape, part: Shape, partitions: int) -> Tiling | None:
    """The shapes alone tell, if nothing is cut, or one dimension into a tile for each device."""
    counts = [size // own if own else 1 for size, own in zip(whole.dimensions, part.dimensions)]
    if sum(count != 1 for count in counts) > 1 or math.prod(counts) not in (1, partitions):
        return None
    return Tiling(sharding.iota([partitions]).reshape(*counts, -1))


def _fitted(tiling: Tiling, whole: Sequence[int], part: Sequence[int]) -> Tiling | None:
    """A sharding may also cut along axes that are not manual. They are the minor ones, and count as copies here."""
    if tiling.tile_sizes(whole) == part:
        return tiling
    counts = [max(size // max(own, 1), 1) for size, own in zip(whole, part)]
    if len(whole) != len(part) or any(has % count for has, count in zip(tiling.counts, counts)):
        return None
    split = [size for has, count in zip(tiling.counts, counts) for size in (count, has // count)]
    major = range(0, len(split), 2)
    minor = range(1, len(split), 2)
    coarse = Tiling(tiling.devices.reshape(*split, -1).transpose(*major, *minor, -1).reshape(*counts, -1))
    return coarse if coarse.tile_sizes(whole) == part else None
