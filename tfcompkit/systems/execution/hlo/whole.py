"""Whole arrays in and out, as JAX's user has them, where each device has only a tile."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from tfcompkit.explain.why import counted
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import sharding
from tfcompkit.ir.hlo.shapes import Path, Shape
from tfcompkit.ir.hlo.sharding import Tiling
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.execution.hlo import manual
from tfcompkit.systems.execution.hlo.evaluator import element
from tfcompkit.systems.execution.hlo.needs import gathers_shards
from tfcompkit.systems.execution.hlo.topology import COLLECTIVE_STARTS, COLLECTIVES, Topology, pairs_of
from tfcompkit.systems.execution.hlo.unpartitioned import before_partitioning, stated_sharding
from tfcompkit.systems.execution.values import first_skipped, given_array

NO_SHARDING = (
    "The module does not say how to cut a whole array. "
    "Run the lowered module, or this one from a folder with a dump after every pass"
)


def is_partitioned(topology: Topology) -> bool:
    """Whether the module's shapes are those of one device's tiles. The partitioner renames the entry computation."""
    program = topology.program
    if topology.partitions == 1 or manual.borders(program):
        return False
    is_renamed = "_spmd" in hlo.written_name(program, topology.entry(0))
    is_per_device = bool(hlo.having(program, "partition-id", *COLLECTIVES, *COLLECTIVE_STARTS).any())
    has_routes = any(pairs_of(program, op) for op in hlo.rows_of(program, "send").tolist())
    return is_renamed or is_per_device or has_routes or topology.is_scheduled(0)


class Wholes:
    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self.program = topology.program
        self.is_partitioned = is_partitioned(topology)
        self._sharding_of = cache(self._sharding)

    def _tiling(self, written: str, shape: Shape) -> Tiling | None:
        """How a parameter or a result with this sharding is spread, if the sharding tells."""
        count = self.topology.count
        if written in ("{replicated}", "{mesh[],replicated}"):
            return sharding.replicated(shape.rank, count)
        if (device := hlo.device_in(written)) is not None and 0 <= device < count:
            return Tiling(np.roll(sharding.replicated(shape.rank, count).devices, -device))
        if self.topology.replicas == count > 1 and shape.dimensions[:1] == (1,) and not written:  # as pmap has it
            return Tiling(sharding.iota([count] + [1] * shape.rank))
        tiling = sharding.tiling_in(written, shape.rank)
        return tiling if tiling and tiling.devices.size == count and "manual" not in written else None

    def _sharding(self, op: int) -> str:
        """Of a parameter or the root. Where the partitioner has dropped it, an earlier dump may have it."""
        if not self.is_partitioned:
            return ""
        if own := hlo.sharding(self.program, op):
            return own
        earlier = before_partitioning(self.program)
        return self._earlier_sharding(op, earlier) if earlier else ""

    def _earlier_sharding(self, op: int, earlier: Program) -> str:
        """It counts only if it cuts the earlier shape into this one."""
        entry = hlo.entries(earlier)[0]
        if hlo.opcode(self.program, op) != "parameter":
            source = hlo.root(earlier, entry)
        else:
            source = hlo.parameters(earlier, entry)[hlo.site(self.program, op).number("number")]
        wholes = _leaves(hlo.shape(earlier, source))
        tiles = _leaves(hlo.shape(self.program, op))
        stated = _for_each_leaf(stated_sharding(earlier, source), hlo.shape(earlier, source))
        if not len(wholes) == len(tiles) == len(stated):
            return ""
        parts = []
        for written, whole, tile in zip(stated, wholes, tiles):
            tiling = self._tiling(written if whole.dimensions != tile.dimensions else "{replicated}", tile)
            if not tiling or tiling.tile_sizes(whole.dimensions) != tile.dimensions:
                return ""
            parts.append(str(tiling))
        return hlo.usual_sharding("{" + ", ".join(parts) + "}")

    # On the way in.

    def sizes(self, parameter: int) -> tuple[int, ...]:
        """Those of the whole array of which a parameter is a tile."""
        shape = hlo.shape(self.program, parameter)
        written = self._sharding_of(parameter)
        tiling = self._tiling(written, shape) if shape.is_array else None
        return (
            tuple(size * count for size, count in zip(shape.dimensions, tiling.counts)) if tiling else shape.dimensions
        )

    def share(self, data: Any, parameter: int, device: int) -> Any:
        """A device's tile of each array in an input that is whole. What is a tile already stays as it is."""
        shape = hlo.shape(self.program, parameter)
        written = self._sharding_of(parameter)
        name = f"the input {hlo.written_name(self.program, parameter)}"
        return self._share(data, shape, iter(_for_each_leaf(written, shape)), device, name)

    def _share(self, data: Any, shape: Shape, shardings: Iterator[str], device: int, name: str) -> Any:
        if shape.elements:
            if not isinstance(data, list | tuple) or len(data) != len(shape.parts):
                return data
            return [self._share(item, part, shardings, device, name) for item, part in zip(data, shape.parts)]
        tiling = self._tiling(next(shardings, ""), shape)
        if not shape.is_array or not (tiling or self.is_partitioned):
            return data
        array = given_array(data, None, None, name)
        if not tiling:
            if array.ndim == shape.rank and array.size > shape.count:
                expected = f"expected {list(shape.dimensions)}, one device's tile"
                raise InputError(f"{name} has the shape {list(array.shape)}: {expected}. {NO_SHARDING}")
            return data
        whole = [size * count for size, count in zip(shape.dimensions, tiling.counts)]
        if array.ndim == 0 or (array.size == shape.count and array.shape in (shape.dimensions, (shape.count,))):
            return data
        if array.shape == (np.prod(whole),):
            array = array.reshape(whole)
        if array.ndim != shape.rank or tiling.tile_sizes(array.shape) != shape.dimensions:
            tile = "" if whole == list(shape.dimensions) else f", or {list(shape.dimensions)} for one device's tile"
            raise InputError(f"{name} has the shape {list(array.shape)}: expected {whole}{tile}")
        return tiling.cut(array, device)

    # On the way out.

    def result(self, results: Sequence[Any], given: str | None) -> Any:
        """From each device's result. `given` is its sharding, in place of the root's."""
        root = hlo.root(self.program, self.topology.entry(0))
        shape = hlo.shape(self.program, root)
        written = given or self._sharding_of(root)
        shardings = _for_each_leaf(written, shape)
        if len(shardings) != len(_leaves(shape)):
            expected = f"expected one, or a tuple of {len(_leaves(shape))}"
            raise InputError(f"{written!r} has {counted(len(shardings), 'sharding')}: {expected}")
        return self._result(results, root, (), iter(shardings))

    def _result(self, results: Sequence[Any], root: int, path: Path, shardings: Iterator[str]) -> Any:
        shape = hlo.shape(self.program, root).at(path)
        if shape.elements:
            return tuple(
                self._result([element(result, k) for result in results], root, (*path, k), shardings)
                for k in range(len(shape.parts))
            )
        written = next(shardings)
        if skipped := first_skipped(results):
            return skipped
        if not shape.is_array:
            return results[0]
        tiling = self._tiling(written, shape)
        if not tiling and not written:
            tiling = self._untold(root, path, shape)
        if not tiling:
            raise Op(self.program, root).error(self._lacking(written, path, shape))
        first = int(tiling.devices.flat[0])
        whole = tiling.joined({device: results[device] for device in tiling.peers(first)})
        return whole if results[first].shape == shape.dimensions else whole[tuple(map(slice, shape.dimensions))]

    def _untold(self, root: int, path: Path, shape: Shape) -> Tiling | None:
        """A result with no sharding is whole on each device, unless it comes straight out of a shard_map."""
        op, path = self._source(root, path)
        if hlo.target(self.program, op) in manual.FROM_SHARDS and not gathers_shards(self.program, op):
            return self.topology.tilings(op)[path[0] if path else 0]
        is_whole = not (self.is_partitioned and shape.rank) and self.topology.replicas == 1
        return sharding.replicated(shape.rank, self.topology.count) if is_whole else None

    def _source(self, op: int, path: Path) -> tuple[int, Path]:
        """Follow an element of a tuple back to the instruction that made it."""
        while True:
            if hlo.opcode(self.program, op) == "tuple" and path:
                op = hlo.operands(self.program, op)[path[0]]
                path = path[1:]
            elif hlo.opcode(self.program, op) == "get-tuple-element":
                path = (hlo.site(self.program, op).number("index"), *path)
                op = hlo.operands(self.program, op)[0]
            else:
                return op, path

    def _lacking(self, written: str, path: Path, shape: Shape) -> str:
        count = self.topology.count
        what = f"element {', '.join(map(str, path))} of the result" if path else "the result"
        if written:
            return f"{written} does not say how {count} tiles of {shape} make up {what}: expected a sharding that does"
        example = f"{{devices=[{','.join(map(str, [count] + [1] * (shape.rank - 1)))}]<=[{count}]}}"
        advice = f"Give that to whole() or --result-sharding, such as {example}"
        return f"the module does not say how {what} is sharded. {advice}"


def _leaves(shape: Shape) -> list[Shape]:
    return [part for _, part in shape.walk() if not part.elements]


def _for_each_leaf(written: str, shape: Shape) -> list[str]:
    """One sharding stands for all the arrays of a tuple."""
    parts = hlo.sharding_parts(written) or [""]
    return parts * len(_leaves(shape)) if len(parts) == 1 else parts
