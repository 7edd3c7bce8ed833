"""What a device gets from a collective, once all of its group have brought their operands."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.tensors import Array
from tfcompkit.systems.execution.hlo.evaluator import Evaluator
from tfcompkit.systems.execution.ops.hlo import literals, reductions, table
from tfcompkit.systems.execution.values import Stop, Unknown, first_skipped, leaves


def outcome(evaluator: Evaluator, op: int, device: int, shares: dict[int, Sequence[Any]]) -> Any:
    """`shares` holds each member's operands, in the order of the group."""
    try:
        return _outcome(evaluator, op, device, shares)
    except Unknown as reason:
        return evaluator.skipped(op, str(reason))()


def _outcome(evaluator: Evaluator, op: int, device: int, shares: dict[int, Sequence[Any]]) -> Any:
    program = evaluator.program
    site = hlo.site(program, op)
    opcode = site.opcode.removesuffix("-start")
    shape = hlo.shape(program, op)
    if site.opcode in ("all-gather-start", "collective-permute-start"):
        shape = shape.parts[1]
    if opcode in table.IMPLEMENTED and opcode != "custom-call":
        table.check_attributes(site)
    if opcode in ("collective-permute", "collective-broadcast"):
        sources = _sources(evaluator, op, device, list(shares))
        if not sources:
            return literals.zeros(shape)
        given = shares[sources[0]]
        return tuple(given) if len(given) > 1 else given[0]
    if skipped := first_skipped(leaf for share in shares.values() for leaf in leaves(tuple(share))):
        return skipped
    place = list(shares).index(device)
    columns = list(zip(*shares.values()))
    axes = site.numbers("dimensions")
    if opcode in ("all-reduce", "reduce-scatter"):
        reducer = partial(evaluator.by_element, hlo.callees(program, op)[0])
        totals = [reductions.folded(reducer, [np.stack(column)])[0] for column in columns]
        results = [_piece(total, axes[0], place, len(shares)) for total in totals] if axes else totals
    elif opcode == "all-gather":
        results = [np.concatenate(column, axes[0]) for column in columns]
    elif opcode == "all-to-all" and axes:
        results = [np.concatenate([_piece(a, axes[0], place, len(shares)) for a in columns[0]], axes[0])]
    elif opcode == "all-to-all":
        results = list(columns[place])
    elif opcode == "custom-call":
        results = [
            _assembled(evaluator, op, k, part, device, dict(zip(shares, column)))
            for k, (part, column) in enumerate(zip(shape.elements or [shape], columns))
        ]
    else:
        return evaluator.action(op)(*shares[device])
    for result, part in zip(results, shape.elements or [shape]):
        if isinstance(result, np.ndarray) and result.shape != tuple(part.dimensions):
            raise Stop("fails", f"a group of {len(shares)} gives the sizes {list(result.shape)}: expected {part}")
    return tuple(results) if shape.is_tuple else results[0]


def _piece(array: Array, axis: int, place: int, count: int) -> Array:
    if not 0 <= axis < array.ndim or array.shape[axis] % count:
        raise Stop("fails", f"a group of {count} cannot share dimension {axis} of the sizes {list(array.shape)}")
    return np.split(array, count, axis)[place]


def _sources(evaluator: Evaluator, op: int, device: int, group: list[int]) -> list[int]:
    """Whose data a permute or a broadcast brings. One that its route or its groups leave out gets nobody's."""
    topology = evaluator.topology
    if hlo.opcode(evaluator.program, op) != "collective-broadcast":
        return topology.partners(op, device, 0)
    return group[:1] if topology.is_in_a_group(op, device) else []


def _assembled(evaluator: Evaluator, op: int, operand: int, shape: Shape, device: int, shards: dict[int, Array]) -> Any:
    topology = evaluator.topology
    tiling = topology.tilings(op)[operand]
    if not shape.is_array:
        return None
    if not tiling:
        return evaluator.skipped(op, "whose sharding tfcompkit cannot read")()
    partition = device % topology.partitions
    padded = tiling.joined({peer: shards[device - partition + peer] for peer in tiling.peers(partition)})
    return padded[tuple(map(slice, shape.dimensions))]
