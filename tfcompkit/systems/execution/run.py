"""A run as a value: it can be stepped, taken back, branched and replayed."""

from __future__ import annotations

import random
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from tfcompkit.explain.why import Hazard, Shown, Why, counted, listed, report
from tfcompkit.formats.files import group_of
from tfcompkit.ir import lookup, queries
from tfcompkit.ir.errors import InputError, printable
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, op_at
from tfcompkit.systems.distribution.partition.result import Partition
from tfcompkit.systems.execution import verdicts
from tfcompkit.systems.execution.hlo.machine import HloMachine
from tfcompkit.systems.execution.machine import Happening, Machine, Move
from tfcompkit.systems.execution.options import checked_options
from tfcompkit.systems.execution.remedy import Remedy, find_remedy
from tfcompkit.systems.execution.tf.joining import joined
from tfcompkit.systems.execution.tf.machine import TfMachine
from tfcompkit.systems.execution.values import DEAD, shown
from tfcompkit.systems.execution.verdicts import Wait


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
    frame: str = ""  # the name of the innermost loop, if that is one of TensorFlow 1's

    @property
    def is_dead(self) -> bool:
        """Whether it gave, sent or received nothing but the news that its branch was not taken."""
        return self.value is DEAD

    def __repr__(self) -> str:
        words = verdicts.event_words(self.op, self.kind, self.value, self.trips, self.frame)
        return printable(f"{self.step}. device {self.device}: {words}")


Runnable = Program | Partition | Sequence[Program] | Mapping[str, Program]


def as_one(given: Runnable) -> Program:
    """A partition, or a program for each device, as one program."""
    if isinstance(given, Partition):
        return given.program
    if not isinstance(given, list | tuple | Mapping):
        return queries.checked(given, None)  # type: ignore[arg-type]
    programs = [queries.checked(one, None) for one in (given.values() if isinstance(given, Mapping) else given)]
    if not programs:
        raise InputError("there is no program here: expected one for each device")
    dialect = programs[0].dialect
    programs = [queries.checked(one, dialect) for one in programs]
    return group_of(programs) if dialect == "hlo" else joined(programs)


def start(runnable: Runnable, given: Mapping[str, Any]) -> Machine:
    program = as_one(runnable)
    options = checked_options(program.dialect, given)
    return HloMachine(program, options) if program.dialect == "hlo" else TfMachine(program, options)


class Run(Shown):
    """A program after some steps. Every method that moves it gives a new run.

    A step is one choice of the scheduler: a transfer, a wait, an access to a variable, a call or a large computation.
    The arithmetic between those cannot change the outcome, so it is done as soon as its inputs are there. Only
    in TensorFlow 1's control flow is every op a step, so that its trip and its deadness can be seen.
    """

    def __init__(self, first: Machine, machine: Machine, moves: Sequence[Move], planned: Sequence[Move] = ()) -> None:
        self._first = first
        self.machine = machine
        self.moves = moves
        self._planned = planned  # these were taken back, and `step` makes them again

    @staticmethod
    def replayed(first: Machine, moves: Iterable[Move] = (), planned: Sequence[Move] = ()) -> Run:
        """A machine's run from its start, with a record of events."""
        machine = first.copy()
        machine.happenings = []
        return Run(first, machine, [])._after(moves, planned)

    def _after(self, moves: Iterable[Move], planned: Sequence[Move] = ()) -> Run:
        machine = self.machine.copy()
        made = list(self.moves)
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
    def open_loops(self) -> list[Op]:
        """The loops of an HLO module that it passed over on its way to the end, and that are not proved to end."""
        if not isinstance(self.machine, HloMachine) or self.verdict != "runs":
            return []
        return [Op(self.program, op) for op in self.machine.setting.skipped_loops()]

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
        if not isinstance(machine, HloMachine):
            return False
        return all(map(machine.setting.topology.is_scheduled, range(len(machine.lanes))))

    @property
    def results(self) -> list[Any]:
        """For HLO, each device's result. For TensorFlow, each fetched value. What was not computed shows as `?`."""
        return self.machine.results()

    def whole(self, sharding: str | None = None) -> Any:
        """An HLO module's result as JAX gives it, with each array put together from the devices' tiles.

        The text of a compiled module seldom says how its result is sharded. Then give that, as XLA writes it.

        >>> import tfcompkit as tk
        >>> tk.run(tk.example("jax_psend_precv.hlo"), [range(8)]).whole().tolist()
        [[0.0, 1.0], [2.0, 4.0], [6.0, 8.0], [10.0, 12.0]]
        """
        if not isinstance(self.machine, HloMachine) or self.machine.setting.topology.is_group:
            raise InputError("only one HLO module has a whole result: see `results`")
        if not isinstance(sharding, str | None):
            raise InputError(f"the sharding is {sharding!r}: expected a text such as '{{replicated}}'")
        return self.machine.setting.wholes.result(self.results, sharding)

    @property
    def state(self) -> dict[str, Any]:
        """The variables that were written, the embedding queues, and what was printed or sent to the host."""
        return self.machine.state()

    def _happenings(self) -> list[Happening]:
        return [happening for happening in self.machine.happenings or () if happening.kind != "elsewhere"]

    def _event(self, happening: Happening) -> Event:
        step, device, op, kind, trips, value, _ = happening
        frame = verdicts.frame_name(self.program, trips)
        return Event(step, device, Op(self.program, op), kind, verdicts.trip_numbers(trips), value, frame)

    @property
    def events(self) -> list[Event]:
        return list(map(self._event, self._happenings()))

    @property
    def in_flight(self) -> list[Event]:
        """The sends whose data has not been received yet."""
        linked = [happening for happening in self._happenings() if happening.link is not None]
        arrived = {happening.link for happening in linked if happening.kind == "received"}
        return [self._event(sent) for sent in linked if sent.kind == "send" and sent.link not in arrived]

    @property
    def waits(self) -> list[Wait]:
        """Who is waiting, and for what."""
        return verdicts.waits(self.machine)

    @property
    def warnings(self) -> list[Hazard]:
        return verdicts.warnings(self.machine)

    def why(self) -> Why:
        """The reason for the verdict. For a deadlock: who waits for whom, and a remedy if one was found."""
        return verdicts.explain(self.machine, self.remedy.text if self.remedy else None)

    @cached_property
    def remedy(self) -> Remedy | None:
        """For a deadlock, an edit after which the program was seen to run; None if none was found."""
        return find_remedy(self._first, self.machine) if self.verdict == "deadlocks" else None

    # Moving it.

    def __len__(self) -> int:
        return len(self.moves)

    def __bool__(self) -> bool:
        return True

    @property
    def was_taken_back(self) -> bool:
        """Whether `step` will repeat an earlier step."""
        return bool(self._planned)

    @property
    def ready(self) -> list[Pick]:
        """What could go next, in any order."""
        return [_pick_of(self.machine, move) for move in self.machine.moves()]

    @cached_property
    def schedule(self) -> list[Pick]:
        """The steps so far. `run(program, schedule=...)` replays them."""
        if self.program.dialect == "hlo":
            return [Pick(Op(self.program, move.op).name, move.device) for move in self.moves]
        machine = self._first.copy()
        picks = []
        for move in self.moves:
            picks.append(_pick_of(machine, move))
            machine.do(move)
        return picks

    def pick(self, op: object, device: int | None = None, which: int = 0) -> Run:
        """Be the scheduler: take one of the `ready` steps. By default on the first device that can."""
        step = op if isinstance(op, Pick) else (op, device, which)
        return self._scheduled([step])

    def _scheduled(self, schedule: Iterable[Any]) -> Run:
        """A schedule may leave out the plain moves. If it does, they are made as soon as they can be."""
        machine = self.machine.copy()
        made = list(self.moves)
        is_abridged = False
        for step in schedule:
            pick = step if isinstance(step, tuple | list) else [step]
            if not _found(machine, *pick):
                is_abridged = True
                made += _make_plain_moves(machine)
            made.append(_move_of(machine, *pick))
            machine.do(made[-1])
        if is_abridged:
            made += _make_plain_moves(machine)
        return Run(self._first, machine, made)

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
        machine = self.machine.copy()
        made = list(self.moves)
        chance = random.Random(seed)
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
        proviso = f", if {listed(self.open_loops)} will end" if self.open_loops else ""
        return f"{self.verdict} after {counted(len(self), 'step')}{devices}{proviso}"

    def lines(self) -> list[str]:
        """What there is to say of it, most important first."""
        return verdicts.lines(self.machine)

    def __repr__(self) -> str:
        lines = self.lines()
        return report(f"Run: {self.heading}", lines[:12], len(lines), self.warnings[:5])


def _pick_of(machine: Machine, move: Move) -> Pick:
    alike = [other for other in machine.moves_of(move.op) if other.device == move.device]
    return Pick(op_at(machine.program, move.op).name, move.device, alike.index(move))


def _found(machine: Machine, op: object, device: int | None = None, which: int = 0) -> Move | None:
    wanted = op_at(machine.program, lookup.op_row(machine.program, op))
    found = [move for move in machine.moves_of(wanted.index) if device in (None, move.device)]
    return found[which] if which < len(found) else None


def _move_of(machine: Machine, op: object, device: int | None = None, which: int = 0) -> Move:
    if move := _found(machine, op, device, which):
        return move
    wanted = op_at(machine.program, lookup.op_row(machine.program, op))
    ready = listed((_pick_of(machine, move) for move in machine.moves()), 8)
    where = "" if device is None else f" on device {device}"
    raise InputError(f"{wanted} is not ready{where}: expected {ready or 'no more steps'}")


def _make_plain_moves(machine: Machine) -> list[Move]:
    made = []
    while move := machine.plain_move():
        machine.do(move)
        made.append(move)
    return made


def run(
    program: Runnable,
    inputs: Any = None,
    *,
    seed: int | None = None,
    schedule: Iterable[Any] | None = None,
    **options: Any,
) -> Run:
    """Run a program on numpy: as it is written, or in any order that its edges allow, by `seed` or by a `schedule`.

    The program may also be a `partition`, or a list or dict with a program for each device.
    A `schedule` lists ops, or pairs of an op and a device; the run pauses after them, so `schedule=[]` is its start.
    `inputs` is a list, or a dict by name; for HLO it may be a function of the device's number that gives one.
    Tokens may be left out. A compiled module takes whole arrays too, and cuts them as its parameters' shardings say.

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
    begun = Run.replayed(start(program, {"inputs": inputs, **options}))._scheduled(schedule or ())
    return begun.finish(seed) if schedule is None or seed is not None else begun
