"""Inputs that may make devices part: drawn at random, but equal on the devices that are sure to agree on them."""

import random
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.tensors import Array
from tfcompkit.systems.execution.hangs.rule import Uniformity
from tfcompkit.systems.execution.hlo.evaluator import SMALL, element, size_in_bytes
from tfcompkit.systems.execution.ops.elementwise import converted
from tfcompkit.systems.execution.ops.hlo import literals

Inputs = list[dict[str, Any]]  # for each device, by name
KEPT = 0.4  # the chance that an input stays as it was
POOLS: Sequence[Sequence[float]] = (
    [-1, 1],
    [0, 1],
    [1, 2, 3, 5],
    [-100, 0.5, 100],
    [0, np.nan],
)  # each input is drawn from one


class RandomInputs:
    """Only those that a condition needs are drawn."""

    def __init__(self, uniformity: Uniformity) -> None:
        self.uniformity = uniformity
        self.program = uniformity.program
        self.chance = random.Random(0)
        self.pools = [*POOLS, *([number - 1, number, number + 1] for number in sorted(set(self._constants())))]
        self._drawn: dict[Hashable, Array] = {}

    def _is_needed(self, op: int) -> bool:
        needed = self.uniformity.setting.evaluator.needed
        return needed is None or bool(needed[op])

    def _constants(self) -> Iterator[float]:
        """A condition is apt to turn at a number that the module mentions."""
        for op in filter(self._is_needed, hlo.rows_of(self.program, "constant").tolist()):
            shape = hlo.shape(self.program, op)
            if shape.is_array and shape.count == 1 and shape.element[0] in "sufb":
                number = float(literals.constant(hlo.texts(self.program, op)["literal"], shape).item())
                if 1 < abs(number) < np.inf:
                    yield number

    def varied(self, inputs: Inputs) -> Inputs:
        """Each is drawn anew, or by chance kept."""
        program = self.program
        topology = self.uniformity.topology
        self._drawn = {}
        found = [dict(given) for given in inputs]
        for entry in topology.entries:
            for op in filter(self._is_needed, hlo.parameters(program, entry)):
                name = hlo.written_name(program, op)
                shape = hlo.shape(program, op)
                devices = [device for device in range(topology.count) if topology.entry(device) == entry]
                is_kept = name in inputs[devices[0]] and self.chance.random() < KEPT
                if not is_kept and 0 < size_in_bytes(shape) <= SMALL:
                    pool = self.chance.choice(self.pools)
                    for device in devices:
                        found[device][name] = self._value(shape, self.uniformity.values[op], device, op, pool)
        return found

    def _value(self, shape: Shape, agreement: Any, device: int, place: Hashable, pool: Sequence[float]) -> Any:
        if not shape.is_array:
            parts = enumerate(shape.elements)
            return tuple(self._value(part, element(agreement, k), device, (place, k), pool) for k, part in parts)
        key = place, agreement.leaders[device]
        if key not in self._drawn:  # in blocks, since a whole array may be cut into tiles later
            count = self.chance.choice([1, self.uniformity.topology.count])
            blocks = converted(np.array(self.chance.choices(pool, k=count), float), literals.dtype(shape))
            self._drawn[key] = blocks[np.arange(shape.count) * count // max(shape.count, 1)].reshape(shape.dimensions)
        return self._drawn[key]
