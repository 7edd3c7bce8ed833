"""The host's end of a transfer: the data and the callbacks that a run was given."""

from collections.abc import Hashable, Mapping
from typing import Any

from tfcompkit.explain.why import listed
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.execution.hlo.evaluator import fitted
from tfcompkit.systems.execution.values import Skipped, Stop

TRANSFERS = (*opcodes.STARTS, "infeed", "outfeed")


class Host:
    """A callback is called once for each transfer, however often that is replayed."""

    def __init__(self, program: Program, given: Mapping[Any, Any]) -> None:
        self.program = program
        self.given = given
        self._gave: dict[Hashable, Any] = {}
        self._took: set[Hashable] = set()
        keys = [key for key in map(self.key, hlo.rows_of(program, *TRANSFERS).tolist()) if key is not None]
        for key in given:
            if key not in keys:
                expected = listed(map(repr, keys)) or "no host"
                raise InputError(f"the host has nothing to do for {key!r}: expected {expected}")

    def key(self, op: int) -> Any:
        opcode = hlo.opcode(self.program, op)
        return hlo.channel(self.program, op) if opcode in opcodes.STARTS else opcode

    def give(self, op: int, device: int, number: int, is_needed: bool) -> Any:
        key = self.key(op)
        if key not in self.given:
            gap = Skipped(op, f"{Op(self.program, op)}, for which the host was given no data", "host", key)
            if is_needed:
                raise Stop("unknown", f"it needs data from the host. Give that with host={{{key!r}: data}}", gap)
            return gap
        if (key, device, number) not in self._gave:
            data = self.given[key]() if callable(self.given[key]) else self.given[key]
            if data is None:
                data = Skipped(op, f"{Op(self.program, op)}, whose data was left open", "host", key)
            else:
                data = fitted(data, hlo.payload(self.program, op), f"the host's data for {key}", Op(self.program, op))
            self._gave[key, device, number] = data
        return self._gave[key, device, number]

    def take(self, op: int, device: int, number: int, payload: Any) -> None:
        key = self.key(op)
        if callable(self.given.get(key)) and (key, device, number) not in self._took:
            self._took.add((key, device, number))
            self.given[key](payload)
