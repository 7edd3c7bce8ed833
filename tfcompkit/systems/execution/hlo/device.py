"""One device's way through its computations. It goes on by itself until all that is ready is a move."""

from __future__ import annotations

from bisect import insort
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.systems.execution.hlo.evaluator import CONTEXT
from tfcompkit.systems.execution.hlo.setting import Code, Setting
from tfcompkit.systems.execution.machine import Trips
from tfcompkit.systems.execution.values import Skipped, digest

Site = tuple[int, ...]  # the calls that lead to a computation, and its first row. XLA compiles each site by itself
DONE = -1
UNFINISHED = Skipped(-1, "a device that has not finished")


@dataclass(slots=True)
class Frame:
    """One execution of a computation. Its lists have an entry for each instruction."""

    code: Code
    site: Site
    caller: int  # the instruction that runs it, or -1
    turn: int  # which branch, or how many conditions and bodies came before
    trips: Trips
    values: list[Any]
    missing: list[int]  # how many inputs are still to come, or DONE
    left: int  # how many instructions are not done
    ready: list[int] = field(default_factory=list)  # the rows of its moves
    talked: int = 0  # how many instructions that talk it has begun

    def copy(self) -> Frame:
        return replace(self, values=self.values.copy(), missing=self.missing.copy(), ready=self.ready.copy())

    def operands(self, op: int) -> list[Any]:
        return [self.values[source] for source in self.code.operands[op - self.code.first]]

    def unfinished(self) -> list[int]:
        return [op for op, count in enumerate(self.missing, self.code.first) if count != DONE]

    def finish(self, place: int, value: Any) -> list[int]:
        """Gives the instructions that now have all their inputs."""
        self.values[place] = value
        self.missing[place] = DONE
        self.left -= 1
        freed = []
        for follower in self.code.followers[place]:
            self.missing[follower] -= 1
            if not self.missing[follower]:
                freed.append(follower)
        return freed


class Blocked(NamedTuple):
    op: int
    value: Any  # which holds the tickets that it waits for


@dataclass(slots=True)
class Device:
    setting: Setting
    frames: list[Frame] = field(default_factory=list)
    blocked: Blocked | None = None
    result: Any = UNFINISHED
    at: int = -1  # the instruction to blame if it has to stop
    known_key: Hashable = None
    decide: Callable[[int, Any, Frame], Any] = lambda *_: None  # whether a loop goes on. It is set by the machine

    def copy(self) -> Device:
        return replace(self, frames=[frame.copy() for frame in self.frames])

    def key(self) -> Hashable:
        if self.known_key is None:
            frames = [(frame.caller, frame.turn, tuple(frame.missing), digest(frame.values)) for frame in self.frames]
            self.known_key = frozenset([(*frames, digest(self.blocked), digest(self.result))])  # it keeps its hash
        return self.known_key

    def call(self, computation: int, arguments: Sequence[Any], caller: int, turn: int, trips: Trips) -> None:
        self._settle(self._push(computation, arguments, caller, turn, trips))

    def complete(self, op: int, value: Any) -> None:
        frame = self.frames[-1]
        self._settle(frame.finish(op - frame.code.first, value))

    def _push(self, computation: int, arguments: Sequence[Any], caller: int, turn: int, trips: Trips) -> list[int]:
        code = self.setting.code(computation)
        size = len(code.inputs)
        site = (*self.frames[-1].site[:-1], caller, code.first) if self.frames else (code.first,)
        frame = Frame(code, site, caller, turn, trips, [None] * size, code.inputs.copy(), size)
        for place, argument in zip(code.parameters, arguments):
            frame.values[place] = argument
        self.frames.append(frame)
        self.setting.evaluator.spend(size)
        return [place for place, count in enumerate(code.inputs) if not count]

    def _settle(self, freed: list[int]) -> None:
        """Carry out all that is no move, and leave each computation that is finished."""
        while self.frames:
            frame = self.frames[-1]
            code = frame.code
            for place in freed:
                if action := code.actions[place]:
                    freed += frame.finish(place, action(*[frame.values[source] for source in code.operands[place]]))
                elif place in code.parameters:
                    freed += frame.finish(place, frame.values[place])
                else:
                    insort(frame.ready, code.first + place)
            if frame.left:
                return
            freed = self._leave(self.frames.pop())

    def _leave(self, frame: Frame) -> list[int]:
        result = frame.values[frame.code.root]
        if not self.frames:
            self.result = result
            return []
        outer = self.frames[-1]
        op = self.at = frame.caller
        if self.setting.opcodes[op] == "while":  # its even turns run the condition, and the odd ones the body
            body, condition = hlo.callees(self.setting.program, op)
            if frame.turn % 2:
                return self._push(condition, [result], op, frame.turn + 1, (*outer.trips, (op, frame.turn // 2 + 2)))
            state = frame.values[frame.code.parameters[0]]
            if self.decide(op, result, frame):
                return self._push(body, [state], op, frame.turn + 1, frame.trips)
            result = state
        elif self.setting.opcodes[op] == "async-start":
            result = (tuple(outer.operands(op)), result, CONTEXT)
        return outer.finish(op - outer.code.first, result)
