"""The search for a hang: first for branches that cause one, and then for inputs that lead to one.

A run has no inputs at first, and guesses each condition that needs them. Devices that are sure to agree share a guess.
"""

from collections import deque
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.program import Program
from tfcompkit.systems.execution.hangs.inputs import Inputs, RandomInputs
from tfcompkit.systems.execution.hangs.rule import Uniformity
from tfcompkit.systems.execution.hlo.device import Frame
from tfcompkit.systems.execution.hlo.evaluator import branch_taken
from tfcompkit.systems.execution.hlo.machine import HloMachine
from tfcompkit.systems.execution.machine import Change, Trips
from tfcompkit.systems.execution.options import Options
from tfcompkit.systems.execution.run import Run
from tfcompkit.systems.execution.schedules import Schedules
from tfcompkit.systems.execution.values import Skipped

MOST_TRIPS = 3  # of a loop whose condition is guessed
MOST_STATES = 1_000  # in the search of the orders for one set of guesses
INPUT_TRIALS = 150
LEAST_WORK = 5_000  # ops that one of those may carry out


class Question(NamedTuple):
    """A condition whose value is not known, for the devices that agree with `leader`."""

    selector: int  # two conditionals that go by one instruction get one answer
    place: Hashable
    leader: int
    ways: tuple[int, ...]  # branches to take; for a loop, 0 goes on and 1 leaves it


@dataclass
class Guesses:
    """Each question gets its first way, unless `fixed` has another."""

    uniformity: Uniformity
    fixed: Mapping[Question, int] = field(default_factory=dict)
    asked: dict[Question, int] = field(default_factory=dict)  # with the branch or loop that asked, in order
    taken: dict[tuple[int, Trips], dict[int, int]] = field(default_factory=dict)  # each device's way, guessed or not


class Guessing(HloMachine):
    guesses: Guesses

    def decide(self, device: int, op: int, selector: Any, frame: Frame) -> Any:
        if isinstance(selector, Skipped):
            question = self._question(device, op, frame)
            self.guesses.asked.setdefault(question, op)
            way = self.guesses.fixed.get(question, question.ways[0])
            selector = np.bool_(not way) if self.setting.opcodes[op] == "while" else np.int32(way)
        way = branch_taken(selector, len(hlo.callees(self.program, op)))
        self.guesses.taken.setdefault((op, frame.trips), {})[device] = way
        return selector

    def _question(self, device: int, op: int, frame: Frame) -> Question:
        """The first way leads into the loop or branch that talks, so that the first run sees much."""
        leader = self.guesses.uniformity.conditions[op].leaders[device]
        place = frame.site, frame.trips
        if self.setting.opcodes[op] == "while":
            trip = frame.trips[-1][1]
            return Question(op, place, leader, (0, 1) if trip == 1 else (1, 0) if trip <= MOST_TRIPS else (1,))
        branches = hlo.callees(self.program, op)
        ways = sorted(range(len(branches)), key=lambda way: not self.setting.talks[branches[way]])
        return Question(hlo.operands(self.program, op)[0], (place, len(ways)), leader, tuple(ways))

    def changes(self) -> Iterator[Change]:
        """The guesses would not carry over to an edited program."""
        return iter(())


class Witness(NamedTuple):
    """A run that deadlocks. If it has `inputs`, a dict for each device, then nothing in it was guessed."""

    run: Run
    guesses: Guesses
    is_as_written: bool = True
    inputs: Inputs | None = None


class Trials:
    """`witness` is the most certain that was found. `stopped` says why not every way was tried, if so."""

    def __init__(self, program: Program, options: Options, uniformity: Uniformity, max_runs: int) -> None:
        self.program = program
        self.options = options
        self.uniformity = uniformity
        self.witness: Witness | None = None
        self.stopped = ""
        self.runs = 0
        self._work = 0
        self._has_guessed = False
        self._try_branches(max_runs)
        is_certain = self.witness and self.witness.inputs is not None
        if self._has_guessed and (self.witness or self.stopped) and not is_certain:
            self._try_inputs()

    def _try_branches(self, max_runs: int) -> None:
        """Breadth first, so a hang is found with as few guesses changed as can be."""
        start = Guessing(self.program, self.options)
        is_in_step = start.setting.is_in_step
        pending: deque[Iterator[dict[Question, int]]] = deque([iter([{}])])
        while pending:
            for fixed in pending.popleft():
                if self.runs >= max_runs or self._work > self.options.max_steps:
                    limit = "max_runs" if self.runs >= max_runs else "max_steps"
                    self.stopped = f"there are more ways through its branches. To go on, raise {limit}"
                    return
                first = start.copy()
                first.guesses = Guesses(self.uniformity, fixed)
                first.setting.is_in_step = is_in_step
                if self._hangs_as_written(first):
                    return
                pending.append(self._variants(first.guesses))

    def _hangs_as_written(self, first: Guessing) -> bool:
        """If it does not, the other orders are tried."""
        run = Run.replayed(first).finish()
        asked = first.guesses.asked
        self.runs += 1
        self._work += run.machine.work
        self._has_guessed |= bool(asked)
        if run.verdict == "deadlocks":
            self.witness = Witness(run, first.guesses, inputs=None if asked else [])
            return True
        if run.verdict != "runs":
            self.stopped = f"a run stops at {run.lines()[0]}"
        elif not run.is_scheduled and not self.witness:
            self._try_orders(first, run.machine.work)
        if any(len(question.ways) == 1 and first.setting.opcodes[op] == "while" for question, op in asked.items()):
            self.stopped = f"a loop whose trips depend on data was followed for only {MOST_TRIPS} of them"
        return False

    def _try_orders(self, first: Guessing, work: int) -> None:
        orders = Schedules(first, min(MOST_STATES, self.options.max_steps // max(work, 1)), lambda *_: None)
        self._work += orders.states * work
        if orders.stopped:
            self.stopped = "the compiler has too many orders to pick from. Ask about the compiled module"
        for ending in orders.endings.values():
            if ending.machine.verdict() == "deadlocks":
                self.witness = Witness(Run.replayed(first, ending.moves()), first.guesses, is_as_written=False)

    def _variants(self, guesses: Guesses) -> Iterator[dict[Question, int]]:
        """Each changes one guess that was free, and fixes those before it. Where a group may part is tried first."""
        free = [question for question in guesses.asked if question not in guesses.fixed]
        risky = {op for op in set(guesses.asked.values()) if self.uniformity.at_risk(op)}
        for place in sorted(range(len(free)), key=lambda place: guesses.asked[free[place]] not in risky):
            earlier = {question: question.ways[0] for question in free[:place]}
            for way in free[place].ways[1:]:
                yield {**guesses.fixed, **earlier, free[place]: way}

    def _try_inputs(self) -> None:
        """Guesses may contradict one another in ways that the rule cannot see. Real inputs leave no doubt.

        Each trial varies those that have reached the most branches and loops so far.
        """
        best: Inputs = [{} for _ in self.uniformity.devices]
        most_reached = 0
        draws = RandomInputs(self.uniformity)
        most_work = LEAST_WORK + 10 * self._work // self.runs
        work = 0
        for _ in range(INPUT_TRIALS):
            inputs = draws.varied(best)
            first = Guessing(self.program, replace(self.options, inputs=inputs.__getitem__, max_steps=most_work))
            first.guesses = Guesses(self.uniformity)
            ended = first.as_written()
            if ended.verdict() == "deadlocks" and not first.guesses.asked:
                plain = HloMachine(self.program, first.options)
                self.witness = Witness(Run.replayed(plain).finish(), first.guesses, inputs=inputs)
                return
            if (reached := len({op for op, _ in first.guesses.taken})) >= most_reached:
                best = inputs
                most_reached = reached
            work += ended.work
            if work > self.options.max_steps:
                return
