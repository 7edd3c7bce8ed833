"""How an array is spread over devices, from XLA's `{devices=[2,4]<=[8]}` or Shardy's `<@mesh, [{"a"}, {"b"}]>`."""

from __future__ import annotations

import math
import re
from collections.abc import Container, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tfcompkit.ir.limits import DEVICES

AXIS = r"""\\*["']([^"'\\]+)\\*["']"""
IOTA = r"\[([\d, ]+)\]<=\[([\d, ]+)\](?:T\(([\d, ]+)\))?"
NAMED = r"\{(mesh\[[^\]]+\](?:,device_ids=\(.*?\))?),(?:\[(.*?)\]|replicated)"


def numbers_in(written: str) -> list[int]:
    return [int(number[:9]) for number in re.findall(r"\d+", written)]


def iota(sizes: Sequence[int], order: Sequence[int] = ()) -> np.ndarray:
    """The devices from 0 on, laid out in an array that is then transposed."""
    if math.prod(sizes) > DEVICES.value:
        raise ValueError
    return np.arange(math.prod(sizes)).reshape(sizes).transpose(order or range(len(sizes)))


def counted_out(found: re.Match[str]) -> np.ndarray:
    """The devices of a match of `IOTA`."""
    return iota(numbers_in(found[2]), numbers_in(found[3] or "")).reshape(numbers_in(found[1]))


class Tiling(NamedTuple):
    """`devices` has an axis for each dimension of the array, and a last one for the devices that have the same tile."""

    devices: np.ndarray

    @property
    def counts(self) -> tuple[int, ...]:
        """Into how many tiles each dimension is cut."""
        return self.devices.shape[:-1]

    def __str__(self) -> str:
        """As XLA writes it."""
        if math.prod(self.counts) == 1:
            return "{replicated}"
        has_copies = self.devices.shape[-1] > 1
        sizes = ",".join(map(str, self.devices.shape if has_copies else self.counts))
        ids = self.devices.ravel().tolist()
        devices = f"<=[{len(ids)}]" if ids == sorted(ids) else ",".join(map(str, ids))
        return f"{{devices=[{sizes}]{devices}{' last_tile_dim_replicate' if has_copies else ''}}}"

    def _place(self, device: int) -> list[int]:
        return np.argwhere(self.devices == device)[0].tolist()

    def peers(self, device: int) -> list[int]:
        """The devices that have one whole array between them, this one included."""
        return self.devices[..., self._place(device)[-1]].ravel().tolist()

    def tile_sizes(self, whole: Sequence[int]) -> tuple[int, ...]:
        """Where a dimension does not divide evenly, its last tiles are padded."""
        return tuple(-(-size // count) for size, count in zip(whole, self.counts))

    def _slices(self, device: int, sizes: Sequence[int]) -> tuple[slice, ...]:
        return tuple(slice(k * size, (k + 1) * size) for k, size in zip(self._place(device), sizes))

    def cut(self, whole: np.ndarray, device: int) -> np.ndarray:
        sizes = self.tile_sizes(whole.shape)
        own = np.asarray(whole[self._slices(device, sizes)])
        return own if own.shape == sizes else np.pad(own, [(0, size - has) for size, has in zip(sizes, own.shape)])

    def joined(self, tiles: Mapping[int, np.ndarray]) -> np.ndarray:
        """The array, with any padding, from the tiles of some peers."""
        first = next(iter(tiles.values()))
        whole = np.zeros([size * count for size, count in zip(first.shape, self.counts)], first.dtype)
        for device, tile in tiles.items():
            whole[self._slices(device, first.shape)] = tile
        return whole


def replicated(rank: int, count: int) -> Tiling:
    return Tiling(iota([1] * rank + [count]))


def tiling_in(sharding: str, rank: int) -> Tiling | None:
    """Of `{devices=...}` or `{mesh[...]...}`, as `sharding_parts` spells it. None for any other, or a malformed one."""
    try:
        if named := re.match(NAMED, sharding):
            dimensions = [axes_in(axes) for axes in re.findall(r"\{([^{}]*)\}", named[2] or "{}" * rank)]
            is_sound = len(dimensions) == rank and "unreduced" not in sharding
            return Mesh.read(named[1]).tiling(dimensions) if is_sound else None
        if counted := re.match(rf"\{{devices={IOTA}", sharding):
            devices = counted_out(counted)
        elif listed := re.match(r"\{devices=\[([\d,]+)\]([\d,]+)", sharding):
            devices = np.array(numbers_in(listed[2])).reshape(numbers_in(listed[1]))
        else:
            return None
    except ValueError:
        return None
    subgroups = re.search(r"last_tile_dims=\{(.*?)\}", sharding)
    extra = len(subgroups[1].split(",")) if subgroups else int("last_tile_dim_replicate" in sharding)
    if devices.ndim != rank + extra or not _has_each_once(devices):
        return None
    return Tiling(devices.reshape(*devices.shape[:rank], -1))


def _has_each_once(devices: np.ndarray) -> bool:
    return devices.size > 0 and np.array_equal(np.sort(devices, axis=None), np.arange(devices.size))


class Axis(NamedTuple):
    """An axis of a mesh, or with a `size` a factor of one: `"a":(2)4` is the 4 in a = 2 * 4 * rest."""

    name: str
    before: int = 1
    size: int = 0


def axes_in(written: str) -> list[Axis]:
    found = re.findall(rf"{AXIS}(?::\(([1-9]\d{{0,8}})\)([1-9]\d{{0,8}}))?", written)
    return [Axis(name, int(before or 1), int(size or 0)) for name, before, size in found]


class Mesh(NamedTuple):
    """Devices along named axes. A mesh with no axis and one id is that device alone."""

    axes: dict[str, int]
    ids: list[int]  # none, if they count up from 0

    @staticmethod
    def read(written: str) -> Mesh:
        """Such as `["a"=2, "b"=2], device_ids=[3, 2, 1, 0]`. XLA may count the ids out, as `([2,2]T(1,0))`."""
        named, _, ids = written.partition("device_ids=")
        axes = {name: int(size) for name, size in re.findall(rf"{AXIS}\s*=\s*([1-9]\d{{0,8}})", named)}
        counted = re.match(r"\(\[([\d,]+)\](?:T\(([\d,]+)\))?", ids)
        if counted and named.startswith("mesh["):
            return Mesh(axes, iota(numbers_in(counted[1]), numbers_in(counted[2] or "")).ravel().tolist())
        return Mesh(axes, numbers_in(ids.partition("]")[0]))

    @property
    def size(self) -> int:
        return math.prod(self.axes.values())

    def _arranged(self, first: Sequence[Axis]) -> np.ndarray:
        """The devices as a matrix, with a row for each place along these axes."""
        parts = []
        for name, size in self.axes.items():
            own = [axis for axis in first if axis.name == name]
            cuts = sorted({1, size, *(axis.before for axis in own), *(axis.before * self.length(axis) for axis in own)})
            parts += [Axis(name, start, end // start) for start, end in pairwise(cuts)]
        front = [parts.index(axis._replace(size=self.length(axis))) for axis in first if self.length(axis) > 1]
        devices = iota([part.size for part in parts], [*front, *(k for k in range(len(parts)) if k not in front)])
        devices = np.array(self.ids)[devices] if self.ids else devices
        return devices.reshape(math.prod(map(self.length, first)), -1)

    def length(self, axis: Axis) -> int:
        return axis.size or self.axes[axis.name]

    def groups(self, written: str) -> np.ndarray:
        """A row for each group of a collective over the axes that are written."""
        return self._arranged(axes_in(written)).T

    def tiling(self, dimensions: Sequence[Sequence[Axis]]) -> Tiling | None:
        """From the axes that each dimension is split over. None if they are not this mesh's, each at most once."""
        try:
            devices = self._arranged([axis for axes in dimensions for axis in axes])
            counts = [math.prod(map(self.length, axes)) for axes in dimensions]
        except (ValueError, LookupError):
            return None
        return Tiling(devices.reshape(*counts, -1)) if _has_each_once(devices) else None


class Spec(NamedTuple):
    """One of Shardy's shardings: a mesh, if the module has it, and the axes that each dimension is split over."""

    mesh: Mesh | None
    dimensions: list[list[Axis]]

    def tiling(self, along: Container[Axis] | None = None) -> Tiling | None:
        """By all its axes, or only by some."""
        kept = [[axis for axis in axes if along is None or axis in along] for axes in self.dimensions]
        return self.mesh.tiling(kept) if self.mesh else None

    def in_hlo(self) -> str:
        """As XLA writes it, or the empty text if it says nothing."""
        if self.mesh and not self.mesh.axes:
            return f"{{maximal device={self.mesh.ids[0]}}}" if self.mesh.ids else ""
        tiling = self.tiling()
        return str(tiling) if tiling else ""


def specs_in(written: str, meshes: Mapping[str, Mesh]) -> list[Spec]:
    specs = []
    for name, inline, dimensions in re.findall(r"<(?:@([\w.$]+)|mesh<([^<>]*)>), *\[([^\]]*)\]", written):
        mesh = meshes.get(name) if name else Mesh.read(inline)
        specs.append(Spec(mesh, [axes_in(axes) for axes in re.findall(r"\{([^{}]*)\}", dimensions)]))
    return specs


def from_shardy(written: str, meshes: Mapping[str, Mesh]) -> str:
    """An instruction's sharding, from Shardy's for each of its results."""
    parts = [spec.in_hlo() for spec in specs_in(written, meshes)]
    if len(parts) > 1 and all(parts):
        return "{" + ", ".join(parts) + "}"
    return parts[0] if len(parts) == 1 else ""
