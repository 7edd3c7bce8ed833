"""The verdict on hangs, with the branches and the waits that make one."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby, islice
from typing import Any, NamedTuple

from tfcompkit.explain.marks import Marks, flags_of
from tfcompkit.explain.result import Finding, Reason, Result, Thing
from tfcompkit.explain.why import Hazard, Step, Why, counted, listed
from tfcompkit.ir import queries
from tfcompkit.ir.errors import InputError, one_of
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.execution import verdicts
from tfcompkit.systems.execution.hangs.rule import Agreement, Uniformity
from tfcompkit.systems.execution.hangs.trials import Trials
from tfcompkit.systems.execution.hlo import callbacks
from tfcompkit.systems.execution.hlo.channels import HOST
from tfcompkit.systems.execution.hlo.evaluator import MARKERS
from tfcompkit.systems.execution.hlo.loops import is_counted
from tfcompkit.systems.execution.hlo.machine import named_devices
from tfcompkit.systems.execution.hlo.manual import TO_SHARD
from tfcompkit.systems.execution.hlo.setting import Setting
from tfcompkit.systems.execution.hlo.topology import COLLECTIVE_STARTS, COLLECTIVES, Topology, pairs_of, replica_groups
from tfcompkit.systems.execution.ops.hlo.table import SEMANTICS
from tfcompkit.systems.execution.options import Options, checked_options
from tfcompkit.systems.execution.values import digest, is_array, shown

MAX_RUNS = 300
LEAST_STEPS = 100_000
STEPS_PER_OP = 50
MOST_SHOWN = 3  # inputs, and places where devices part
MOST_LISTED = 8  # elements of an input
ASK_EARLIER = "The dump folder or the lowered module may tell."
OPTIONS = ("devices", "replicas", "partitions", "capacity", "max_steps")
# From the worst to the best, with the status of each in a report.
VERDICTS = {
    "can hang": "fault",
    "may hang": "warning",
    "unknown": "warning",
    "cannot deadlock": "warning",
    "cannot hang": "note",
}


class Choice(NamedTuple):
    """The way that some devices go. For a conditional `way` is the branch; for a loop, 0 goes on and 1 leaves it."""

    op: Op
    devices: tuple[int, ...]
    way: int
    trips: tuple[int, ...]

    def __repr__(self) -> str:
        trip = verdicts.trip_words(self.trips)
        where = f"on {named_devices(self.devices)}"
        if self.op.type == f"{opcodes.PREFIX}while":
            return f"{where}: {self.op} {'ends before' if self.way else 'goes on to'} {trip}"
        branch = f"{where}: branch {self.way} of {self.op}"
        return f"{branch}, in {trip}" if trip else branch


class Hangs(Result):
    """Say whether any input can make it hang. None can if each collective's group agrees on all conditions around it.

    `verdict` is "can hang" (on the `inputs` found), "may hang" (if some input gives these `choices`, or in some order),
    "unknown", "cannot deadlock" (but the `open_loops` are not proved to end) or "cannot hang". `run` is the run that
    hangs, and `cycle` has the waits in it that the others follow from.
    """

    dialects = ("hlo",)
    in_workbench = False
    may_refuse = True
    rows_key = "conditions"

    @classmethod
    def bears_on(cls, program: Program) -> bool:
        """Only devices that have both ends of something can wait for one another."""
        starts = [op for op in hlo.rows_of(program, *opcodes.STARTS).tolist() if not hlo.is_host_transfer(program, op)]
        channels = [hlo.channel(program, op) for op in starts]
        has_transfer = len(set(channels)) < len(channels) or any(pairs_of(program, op) for op in starts)
        return has_transfer or bool(hlo.having(program, *COLLECTIVES, *COLLECTIVE_STARTS).any())

    def __init__(self, program: Program, max_runs: int = MAX_RUNS, **options: Any) -> None:
        super().__init__(program)
        if type(max_runs) is not int or max_runs < 1:
            raise InputError(f"max_runs is {max_runs!r}: expected a whole number from 1")
        self._setting = setting = Setting(program, _completed(program, options))
        if fault := next(setting.faults(), None):
            raise Op(program, fault.op).error(f"this module cannot be run: {fault.message}")
        self._uniformity = Uniformity(setting)
        self._trials = None if self._is_in_step() else Trials(program, setting.options, self._uniformity, max_runs)
        self._witness = self._trials.witness if self._trials else None
        self.run = self._witness.run if self._witness else None
        self.inputs = self._witness.inputs if self._witness else None
        self.modules: dict[str, str] = {}  # of a dump folder: the verdict on each

    def _is_in_step(self) -> bool:
        """The rule knows of one module's collectives. Sends and recvs between devices have to be tried."""
        setting = self._setting
        starts = hlo.rows_of(self.program, *opcodes.STARTS).tolist()
        if setting.topology.is_group or any(setting.channels.end(op, 0).line != HOST for op in starts):
            return False
        return not any(map(self._uniformity.at_risk, self._uniformity.conditions))

    @cached_property
    def open_loops(self) -> list[Op]:
        """Those that are not proved to end. A loop that talks has been seen to, if every way was tried."""
        setting = self._setting
        is_all_tried = self._trials and not self._trials.stopped and not self._witness
        loops = [op for op in self._uniformity.conditions if setting.opcodes[op] == "while"]
        unseen = [op for op in loops if not (is_all_tried and setting.talks[op])]
        return [Op(self.program, op) for op in unseen if not is_counted(self.program, op)]

    @cached_property
    def _unstated(self) -> list[Op]:
        """The inputs that differ in the run that hangs, though the module does not say that they can."""
        program = self.program
        parameters = hlo.parameters(program, self._setting.topology.entry(0))
        inputs = self.inputs or []
        return [
            Op(program, op)
            for op in filter(self._uniformity.is_unstated, parameters)
            if len({digest(given.get(hlo.written_name(program, op))) for given in inputs}) > 1
        ]

    @cached_property
    def _is_partitioned_automatically(self) -> bool:
        """Whether JAX's names for the ops show that no part of the module was written for one device."""
        names = " ".join(queries.attribute_numbers(self.program, self.program.structure.rows, "metadata")[1])
        is_by_hand = "shard_map" in names or "shmap" in names
        return self._uniformity.is_from_partitioner and 'op_name="jit(' in names and not is_by_hand

    @property
    def verdict(self) -> str:
        if self._witness and self.inputs is not None and not self._unstated:
            return "can hang"
        if self._witness:
            return "unknown" if self._is_partitioned_automatically else "may hang"
        if self._trials and self._trials.stopped:
            return "unknown"
        return "cannot deadlock" if self.open_loops else "cannot hang"

    @cached_property
    def choices(self) -> list[Choice]:
        """In the run that hangs: where the devices first part at each op, or else the branch that all took last."""
        if not self._witness:
            return []
        telling: dict[int, tuple[Any, dict[int, int]]] = {}
        for (op, trips), ways in self._witness.guesses.taken.items():
            if op not in telling or len({*telling[op][1].values()}) == 1:
                telling[op] = trips, ways
        parting = [op for op, (_, ways) in telling.items() if len({*ways.values()}) > 1]
        shared = [op for op in telling if op not in parting and self._setting.opcodes[op] == "conditional"]
        found = []
        for op in [*parting, *shared]:
            trips, ways = telling[op]
            for way in sorted({*ways.values()}):
                devices = tuple(sorted(device for device in ways if ways[device] == way))
                found.append(Choice(Op(self.program, op), devices, way, verdicts.trip_numbers(trips)))
        return found

    @cached_property
    def cycle(self) -> list[verdicts.Wait]:
        """Each waits for the next, or the only one for a device that has finished."""
        if self.run is None:
            return []
        waits = self.run.waits
        return [waits[place] for place in verdicts.core(self.run.machine.stalls())]

    @cached_property
    def _waits(self) -> list[verdicts.Wait]:
        """All of them, if a hang is claimed."""
        return self.run.waits if self.run and self.verdict != "unknown" else []

    # In words.

    @property
    def heading(self) -> str:
        worst = f", the worst of {len(self.modules):,} modules" if len(self.modules) > 1 else ""
        name = f" ({os.path.basename(self.program.file or '')}{worst})" if self.modules else ""
        return f"{self.verdict} on {counted(self._setting.topology.count, 'device')}{name}"

    @property
    def summary(self) -> str:
        """What was proved, and what was not."""
        if self._witness and not self._witness.is_as_written:
            return "It deadlocks in an order that the compiler may pick. Ask about the compiled module."
        if self._witness and self.verdict == "unknown":
            return f"The partitioner gives all devices one condition, but this text does not prove it. {ASK_EARLIER}"
        if self._unstated:
            doubt = f"{listed(self._unstated)} can differ between devices, which the module does not say"
            return f"It deadlocks if {doubt}. {ASK_EARLIER}"
        if self._witness and self.inputs is None:
            return "It deadlocks if the branches go as follows. No input was found that makes them."
        if self._witness:
            return f"It deadlocks {'on these inputs' if self.inputs else 'whatever its inputs are'}."
        if self._trials and self._trials.stopped:
            return f"No hang was found in {counted(self._trials.runs, 'run')}, but {self._trials.stopped}."
        proof = "The devices of each collective agree on every condition around it."
        if not hlo.having(self.program, *COLLECTIVES, *COLLECTIVE_STARTS).any():
            proof = "As it stands it has no collective, so no device waits for another."
        if self._trials:
            proof = f"No way through its branches deadlocks: all were tried, in {counted(self._trials.runs, 'run')}."
        return f"{proof} It is not proved that {listed(self.open_loops)} will end." if self.open_loops else proof

    def _conditions(self) -> list[Op]:
        """The branches and loops that hold a collective or a transfer, those at risk first."""
        ops = [op for op in sorted(self._uniformity.conditions) if self._setting.talks[op]]
        return [Op(self.program, op) for op in sorted(ops, key=lambda op: not self._uniformity.at_risk(op))]

    def _input_steps(self) -> Iterator[Step]:
        for op in hlo.parameters(self.program, self._setting.topology.entry(0)):
            name = hlo.written_name(self.program, op)
            values = [given[name] for given in self.inputs or () if name in given]
            if len({*map(digest, values)}) == 1:
                yield Step(f"{name} is {_in_runs(values[0])}", Op(self.program, op))
            elif values:
                each = (f"{_in_runs(value)} on device {device}" for device, value in enumerate(values))
                yield Step(f"{name} is {listed(each)}", Op(self.program, op))

    def _steps(self) -> Iterator[Step]:
        if self.verdict != "unknown":
            yield from islice(self._input_steps(), MOST_SHOWN)
            yield from (Step(repr(choice), choice.op) for choice in self.choices[: 2 * MOST_SHOWN])
            yield from (Step(wait.text, wait.op) for wait in self.cycle)
        yield from (Step(self.because(op).text, op) for op in self._conditions())

    @cached_property
    def findings(self) -> Sequence[Finding]:
        lead = Finding(self.summary, [wait.op for wait in self.cycle], status=VERDICTS[self.verdict])
        return [lead, *(Finding(step.text, [step.op]) for step in self._steps())]

    @cached_property
    def warnings(self) -> list[Hazard]:
        program = self.program
        found = [
            Hazard("hangs", Op(program, op), f"{Op(program, op)}: {text}")
            for op, text in self._setting.topology.misfits()
        ]
        unknown = {
            hlo.target(program, op): Op(program, op)
            for op in hlo.rows_of(program, "custom-call").tolist()
            if hlo.target(program, op) not in (*SEMANTICS, *MARKERS) and not callbacks.is_callback(program, op)
        }
        assumed = "is not known, and is taken to end without waiting for another device"
        return [*found, *(Hazard("hangs", op, f"{name} {assumed}") for name, op in unknown.items())]

    def rows(self) -> list[dict[str, object]]:
        """One dict per branch or loop that talks. `agreeing` lists the sets of devices that are sure to go one way."""
        return [
            {
                "op": op.name,
                "line": op.line,
                "python_line": op.python_line,
                "agreeing": _classes(self._uniformity.conditions[op.index]),
                "at_risk": bool(self._uniformity.at_risk(op.index)),
            }
            for op in self._conditions()
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "summary": self.summary,
            "choices": [choice._asdict() | {"op": choice.op.name} for choice in self.choices],
            "cycle": [wait._asdict() | {"op": wait.op.name} for wait in self.cycle],
            "open_loops": [op.name for op in self.open_loops],
            "modules": self.modules,
            **super().to_dict(),
        }

    def _parting(self, collective: int) -> Op | None:
        """The nearest branch or loop around a collective, at which the devices of its group may part."""
        program = self.program
        if self._setting.opcodes[collective] not in (*COLLECTIVES, *COLLECTIVE_STARTS):
            return None
        groups = self._uniformity.groups_of(collective)
        around = [collective]
        seen = {collective}
        for op in around:
            condition = self._uniformity.conditions.get(op)
            if condition and condition.dissenters(groups):
                return Op(program, op)
            callers = set(hlo.callers(program, int(program.structure.parent[op]))) - seen
            seen |= callers
            around += sorted(callers)
        return None

    def marks(self) -> Marks:
        """Where devices wait for good, and the conditions that may part them."""
        risky = [op for op in self._conditions() if self._uniformity.at_risk(op.index)]
        marked = {"stuck": [wait.op for wait in self._waits], "devices may part here": risky}
        return Marks({style: flags_of(self.program, ops) for style, ops in marked.items()})

    def note(self, op: Op) -> str:
        devices = [wait.device for wait in self._waits if wait.op == op]
        return f"holds up {named_devices(devices)}" if devices else ""

    def because(self, thing: Thing) -> Reason:
        uniformity = self._uniformity
        if thing.index not in uniformity.values:
            return Reason(f"{thing} is never run")
        if wait := next((wait for wait in self._waits if wait.op == thing), None):
            return Reason(wait.text, self._parting(thing.index))
        if parting := self._parting(thing.index):
            return Reason(f"{thing} is inside {parting}, so some devices of its group may not reach it", parting)
        is_control = thing.index in uniformity.conditions
        agreement = uniformity.conditions.get(thing.index) or uniformity.on_all(uniformity.values[thing.index])
        subject = f"the condition of {thing}" if is_control else str(thing)
        if not any(agreement.leaders):
            return Reason(f"{subject} is the same on every device")
        cause = Op(self.program, agreement.cause)
        source = "" if cause == thing else f" depends on {_in_words(cause)}, so it"
        if is_control and (risk := uniformity.at_risk(thing.index)):
            collective, pair = risk
            meeting = f"{named_devices(pair)}, which must meet at {Op(self.program, collective)}"
            return Reason(f"{subject}{source} may differ between {meeting}", cause)
        sets = [str(devices) for devices in _classes(agreement) if len(devices) > 1]
        extent = f"is sure to be the same only within {listed(sets)}" if sets else "may differ on each device"
        return Reason(f"{subject}{source} {extent}", cause)

    def why(self, first: object = None, second: object = None) -> Why:
        """The reason for the verdict. Given an op: which devices agree on it, or on its condition."""
        if first is not None:
            return super().why(first, second)
        steps = list(self._steps())[:24]
        path = list(dict.fromkeys(step.op for step in steps)) or [Op(self.program, self.program.graph.entry)]
        rule = "No input can make it hang if each collective's group agrees on all conditions around it."
        return Why(self.summary, steps, rule, path, None, self.analysis)


def _completed(program: Program, given: Mapping[str, Any]) -> Options:
    """A device that is alone never waits. So if the module leaves open how many there are, there are two."""
    for name in given:
        one_of(name, OPTIONS, "an option of hangs")
    steps = max(LEAST_STEPS, STEPS_PER_OP * len(program.structure))
    stated = {name: value for name, value in given.items() if value is not None}
    options = checked_options("hlo", {"max_steps": steps, **stated, "compute": "control"})
    if options.devices or options.replicas or options.partitions or Topology(program, options).count > 1:
        return options
    collectives = hlo.rows_of(program, *COLLECTIVES, *COLLECTIVE_STARTS).tolist()
    is_open = any(not replica_groups(program, op) and not pairs_of(program, op) for op in collectives)
    return replace(options, devices=2) if is_open else options


def _in_words(cause: Op) -> str:
    """The way into a shard_map has no name that its user knows, so it goes by the inputs that it cuts."""
    program = cause.program
    if hlo.target(program, cause.index) not in TO_SHARD:
        return str(cause)
    wholes = []
    for op in hlo.operands(program, cause.index):
        while hlo.target(program, op) == "Sharding":
            op = hlo.operands(program, op)[0]
        wholes.append(Op(program, op))
    return f"each device's own tile of {' or '.join(map(str, wholes))}" if len(wholes) < 4 else str(cause)


def _in_runs(value: Any) -> str:
    """Such as [4 of -1, 12 of 0.5]."""
    if not is_array(value) or value.size == 1:
        return shown(value)
    if value.size <= MOST_LISTED:
        return f"[{', '.join(map(shown, value.flat))}]"
    runs = [f"{len(list(run))} of {item}" for item, run in groupby(value.flat, shown)]
    return f"[{', '.join(runs)}]"


def _classes(agreement: Agreement) -> list[list[int]]:
    found: dict[int, list[int]] = {}
    for device, leader in enumerate(agreement.leaders):
        found.setdefault(leader, []).append(device)
    return list(found.values())
