"""A run as a value: it can be stepped, taken back, branched and replayed."""

from __future__ import annotations

import inspect
import random
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from tfcompkit.explain.why import Hazard, Shown, Why, counted, listed, report
from tfcompkit.ir import lookup, queries
from tfcompkit.ir.errors import InputError, one_of, printable
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, op_at
from tfcompkit.systems.execution import verdicts
from tfcompkit.systems.execution.hlo.machine import HloMachine
from tfcompkit.systems.execution.machine import Machine, Move, Options
from tfcompkit.systems.execution.tf.machine import TfMachine
from tfcompkit.systems.execution.values import Skipped, digest, shown
from tfcompkit.systems.execution.verdicts import Wait

if TYPE_CHECKING:
    from tfcompkit.systems.execution.remedy import Remedy

ONLY_FOR = {"hlo": ("devices", "replicas", "partitions", "capacity", "host"), "tf": ("fetches", "variables")}


class Pick(NamedTuple):
    """One step of a schedule. `which` tells apart several executions of one op that are ready at once."""

    op: str
    device: int = 0
    which: int = 0

    def __repr__(self) -> str:
        return repr(tuple(self) if self.which else tuple(self)[:2])


class Event(NamedTuple):
    """Something that happened at a step. `trips` counts, from 1, the trip of each loop around the op."""

    step: int
    device: int
    op: Op
    kind: str
    trips: tuple[int, ...]
    value: Any

    def __repr__(self) -> str:
        words = verdicts.event_words(self.op, self.kind, self.value, self.trips)
        return printable(f"{self.step}. device {self.device}: {words}")


def start(program: Program, given: Mapping[str, Any]) -> Machine:
    queries.checked(program, None)
    for name, value in given.items():
        one_of(name, inspect.signature(Options).parameters, "an option of a run")
        if name in ONLY_FOR["tf" if program.dialect == "hlo" else "hlo"] and value not in (None, 0, {}):
            raise InputError(
                f"{name} is an option for {'TensorFlow programs' if program.dialect == 'hlo' else 'HLO'} only"
            )
        least = {"capacity": 0, **dict.fromkeys(("devices", "replicas", "partitions", "max_steps", "max_bytes"), 1)}
        if name in least and value is not None and (type(value) is not int or value < least[name]):
            raise InputError(f"{name} is {value!r}: expected a whole number from {least[name]}")
        if name in ("host", "ops") and value is not None and not isinstance(value, Mapping):
            raise InputError(f"{name} is a {type(value).__name__}: expected a dict")
    options = Options(**{name: value for name, value in given.items() if value is not None})
    one_of(options.compute, (None, "all", "control"), "a choice of what to compute")
    return HloMachine(program, options) if program.dialect == "hlo" else TfMachine(program, options)


def parts(machine: Machine) -> Iterator[tuple[tuple[object, ...], Any]]:
    """Each value in a machine's results and state, with the keys that lead to it."""
    pending: list[tuple[tuple[object, ...], Any]] = [((0,), machine.results()), ((1,), machine.state())]
    for place, value in pending:
        if isinstance(value, dict | list | tuple):
            inner = value.items() if isinstance(value, dict) else enumerate(value)
            pending += [((*place, key), part) for key, part in inner]
        else:
            yield place, value


def outcome_key(machine: Machine) -> Hashable:
    """Equal for runs that cannot be told apart: what they computed is the same, or they stop at the same places."""
    verdict = machine.verdict()
    if verdict == "runs":
        known = {place: digest(part) for place, part in parts(machine) if not isinstance(part, Skipped)}
        return verdict, frozenset(known.items())
    stops = machine.troubles or machine.stalls()
    return verdict, frozenset((stop.device, stop.op, getattr(stop, "trips", ())) for stop in stops)


class Run(Shown):
    """A program after some steps. Every method that moves it gives a new run.

    A step is one choice of the scheduler: a transfer, a wait, an access to a variable, a call or a large computation.
    The arithmetic between those cannot change the outcome, so it is done as soon as its inputs are there.
    """

    def __init__(self, first: Machine, machine: Machine, made: Sequence[Move], planned: Sequence[Move] = ()) -> None:
        self._first = first
        self.machine = machine
        self.moves, self._planned = made, planned  # the latter were taken back, and `step` makes them again

    @classmethod
    def replayed(cls, first: Machine, moves: Iterable[Move] = (), planned: Sequence[Move] = ()) -> Run:
        machine = first.copy()
        machine.happenings = []
        return Run(first, machine, [])._after(moves, planned)

    def _after(self, moves: Iterable[Move], planned: Sequence[Move] = ()) -> Run:
        machine, made = self.machine.copy(), list(self.moves)
        for move in moves:
            machine.do(move)
            made.append(move)
        return Run(self._first, machine, made, planned)

    # Where it stands.

    @cached_property
    def verdict(self) -> str:
        """One of "runs", "deadlocks", "invalid", "fails" (an op did), "unknown" (see `why`) and "paused"."""
        return self.machine.verdict()

    @property
    def program(self) -> Program:
        return self.machine.program

    @property
    def is_open(self) -> bool:
        """Whether it stopped only at a limit or for lack of data, which says nothing about the program."""
        return self.machine.is_open()

    @property
    def options(self) -> dict[str, Any]:
        """All that it was run with, as `run` takes it."""
        return dict(vars(self.machine.options))

    @property
    def devices(self) -> list[str]:
        return list(self.machine.lanes)

    @property
    def is_scheduled(self) -> bool:
        """Whether every device runs a scheduled module, so that no other order is left to try."""
        machine = self.machine
        return isinstance(machine, HloMachine) and all(
            map(machine.setting.topology.is_scheduled, range(len(machine.lanes)))
        )

    @property
    def results(self) -> list[Any]:
        """For HLO, each device's result. For TensorFlow, each fetched value. What was not computed shows as `?`."""
        return self.machine.results()

    @property
    def state(self) -> dict[str, Any]:
        """The variables that were written, the embedding queues, and what was printed or sent to the host."""
        return self.machine.state()

    @property
    def events(self) -> list[Event]:
        return [
            Event(h.step, h.device, Op(self.program, h.op), h.kind, tuple(trip for _, trip in h.trips), h.value)
            for h in self.machine.happenings or ()
            if h.kind != "elsewhere"
        ]

    @property
    def in_flight(self) -> list[Event]:
        """The sends whose data has not been received yet."""
        happenings = [h for h in self.machine.happenings or () if h.kind != "elsewhere"]
        arrived = {h.link for h in happenings if h.kind == "received"} | {None}
        return [event for event, h in zip(self.events, happenings) if h.kind == "send" and h.link not in arrived]

    @property
    def waits(self) -> list[Wait]:
        """Who is waiting, and for what."""
        return verdicts.waits(self.machine)

    @property
    def warnings(self) -> list[Hazard]:
        return [
            Hazard("run", Op(self.program, op), f"{Op(self.program, op)}: {text}") for op, text in self.machine.warnings
        ]

    def why(self) -> Why:
        """The reason for the verdict. For a deadlock: who waits for whom, and a remedy if one was found."""
        return verdicts.explain(self.machine, self.remedy.text if self.remedy else None)

    @cached_property
    def remedy(self) -> Remedy | None:
        """For a deadlock, an edit after which the program was seen to run; None if none was found."""
        from tfcompkit.systems.execution.remedy import find

        return find(self._first, self.machine) if self.verdict == "deadlocks" else None

    # Moving it.

    def __len__(self) -> int:
        return len(self.moves)

    def __bool__(self) -> bool:
        return True

    @property
    def was_taken_back(self) -> bool:
        """Whether `step` will repeat an earlier step."""
        return bool(self._planned)

    def _pick_of(self, move: Move, moves: Sequence[Move]) -> Pick:
        alike = [other for other in moves if other[:2] == move[:2]]
        return Pick(op_at(self.program, move.op).name, move.device, alike.index(move))

    @property
    def ready(self) -> list[Pick]:
        """What could go next, in any order."""
        moves = self.machine.moves()
        return [self._pick_of(move, moves) for move in moves]

    @cached_property
    def schedule(self) -> list[Pick]:
        """The steps so far. `run(program, schedule=...)` replays them."""
        if self.program.dialect == "hlo":
            return [self._pick_of(move, [move]) for move in self.moves]
        machine, picks = self._first.copy(), []
        for move in self.moves:
            picks.append(self._pick_of(move, machine.moves()))
            machine.do(move)
        return picks

    def _move(self, machine: Machine, op: object, device: int | None = None, which: int = 0) -> Move:
        wanted, moves = int(self.program.structure.wrapped[lookup.op_row(self.program, op)]), machine.moves()
        found = [move for move in moves if move.op == wanted and device in (None, move.device)]
        if which >= len(found):
            ready = listed((self._pick_of(move, moves) for move in moves), 8)
            where = f" on device {device}" * (device is not None)
            raise InputError(f"{Op(self.program, wanted)} is not ready{where}: expected {ready or 'no more steps'}")
        return found[which]

    def pick(self, op: object, device: int | None = None, which: int = 0) -> Run:
        """Be the scheduler: take one of the `ready` steps. By default on the first device that can."""
        return self._after([self._move(self.machine, *(op if isinstance(op, Pick) else (op, device, which)))])

    def step(self) -> Run:
        """The step that was taken back, or else the next one as the program is written."""
        move = self._planned[0] if self._planned else self.machine.written()
        return self._after([move], self._planned[1:]) if move else self

    def back(self) -> Run:
        return self.at(max(len(self) - 1, 0))

    def at(self, step: int) -> Run:
        """This run after so many steps; `at(0)` is its start."""
        moves = [*self.moves, *self._planned]
        if type(step) is not int or not 0 <= step <= len(moves):
            raise InputError(f"there is no step {step!r}: expected one from 0 to {len(moves)}")
        if step >= len(self):
            return self._after(moves[len(self) : step], moves[step:])
        return Run.replayed(self._first, moves[:step], moves[step:])

    def finish(self, seed: int | None = None) -> Run:
        """Go on to the end: as the program is written, or with a `seed` in any order."""
        machine, made, chance = self.machine.copy(), list(self.moves), random.Random(seed)
        while move := (machine.written() if seed is None else chance.choice(machine.moves() or [None])):
            machine.do(move)
            made.append(move)
        return Run(self._first, machine, made)

    def rows(self) -> list[dict[str, object]]:
        """One dict per event, as `pandas.DataFrame` takes them."""
        return [event._asdict() | {"op": event.op.name, "value": shown(event.value)} for event in self.events]

    @property
    def heading(self) -> str:
        devices = f" on {len(self.devices)} devices" if len(self.devices) > 1 else ""
        return f"{self.verdict} after {counted(len(self), 'step')}{devices}"

    def lines(self) -> list[str]:
        """What there is to say of it, most important first."""
        return verdicts.lines(self.machine)

    def __repr__(self) -> str:
        lines = self.lines()
        return report(f"Run: {self.heading}", lines[:12], len(lines), self.warnings[:5])


def run(
    program: Program,
    inputs: Any = None,
    *,
    seed: int | None = None,
    schedule: Iterable[Any] | None = None,
    **options: Any,
) -> Run:
    """Run a program on numpy: as it is written, or in any order that its edges allow, by `seed` or by a `schedule`.

    A `schedule` lists ops, or pairs of an op and a device; the run pauses after them, so `schedule=[]` is its start.
    `inputs` is a list, or a dict by name; for HLO it may be a function of the device's number that gives one.

    For HLO: `devices`, or `replicas` and `partitions`, if the module does not tell. `capacity` is how many sends a
    channel buffers (0, as in XLA). `host` maps a channel, "infeed" or "outfeed" to data or to a callback. For
    TensorFlow: `fetches`, and `variables` with their first values, by name or as one number for all. For both: `ops`
    maps an op type or a custom call's target to a function of numpy arrays. `compute="control"` skips what no branch
    needs. `max_steps` and `max_bytes` are the limits.

    >>> import tfcompkit as tk
    >>> b = tk.HloBuilder()
    >>> sent = b.send(b.replica_id(), route=[(0, 1), (1, 0)], name="out")
    >>> data, _ = b.recv_with_token("u32[]", sent, route=[(0, 1), (1, 0)], name="back")
    >>> tk.run(b.build(data))
    Run: deadlocks after 4 steps on 2 devices
      device 0 waits at out for device 1 to receive
      device 1 waits at out for device 0 to receive
    >>> tk.run(b.build(data), capacity=1)
    Run: runs after 8 steps on 2 devices
      device 0: 1
      device 1: 0
    """
    if seed is not None and type(seed) is not int:
        raise InputError(f"the seed is {seed!r}: expected a whole number")
    begun = Run.replayed(start(program, {"inputs": inputs, **options}))
    for step in schedule or ():
        move = begun._move(begun.machine, *(step if isinstance(step, tuple | list) else [step]))
        begun.machine.do(move)
        begun.moves = [*begun.moves, move]
    return begun.finish(seed) if schedule is None or seed is not None else begun
