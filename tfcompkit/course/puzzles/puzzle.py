"""The three kinds of puzzle, and how they show themselves."""

from __future__ import annotations

import random
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from textwrap import dedent, indent
from typing import TYPE_CHECKING, Any

from tfcompkit.course.puzzles import trials
from tfcompkit.explain.why import Why, listed
from tfcompkit.ir.errors import InputError, one_of
from tfcompkit.ir.program import Program
from tfcompkit.systems.execution.run import Run, run
from tfcompkit.view.exploration import Exploration, Status
from tfcompkit.view.picture import draw, image
from tfcompkit.view.recipes import variable_of
from tfcompkit.view.svg import escaped
from tfcompkit.view.workbench import Workbench, exploration_of

if TYPE_CHECKING:
    from typing import Self

Fault = str | Why | tuple[str, object]  # the last has something to draw
LEVELS = ("easy", "medium", "hard")
INCIDENTAL = ("tf.Const", "hlo.after-all")  # an edit may drop these
CARD = "border-left:4px solid {};padding:4px 14px;margin:6px 0;line-height:1.5;max-width:60em"
LISTENERS: list[Callable[[Puzzle, object], None]] = []  # each hears of every answer that is checked; a grader adds one


def _prose(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escaped(text))


@dataclass(frozen=True, repr=False)
class Verdict:
    """True if the puzzle is solved. `counterexample` is what shows an answer wrong, if there is such a thing."""

    solved: bool
    text: str
    counterexample: object = None

    def __bool__(self) -> bool:
        return self.solved

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        colour = "#12a074" if self.solved else "#8b94a5"
        picture = "" if self.counterexample is None else image(draw(self.counterexample))
        return f'<div style="{CARD.format(colour)}">{_prose(self.text)}</div>{picture}'


class Puzzle:
    """An exercise in which a program is edited until it reaches a goal. `scheduling` and `writing` make other kinds.

    `faults(program)` yields what is still wrong: a sentence, a `why`, or a sentence and something to draw. No op of the
    first `program` may be deleted. `solution` is Python that leaves its answer in `answer`, and may use `tk` and
    `program`. The `moral` is told after the win, and `workbench` has options for `explore`. An error in `faults` is no
    verdict on the answer: `check` raises it.

    In a notebook a puzzle shows its goal, its folded hints and a workbench, and `check()` judges that workbench.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> log = g.PrintV2("hello", name="log")
    >>> def faults(program):
    ...     if not tk.prune(program).keeps("log"):
    ...         yield tk.prune(program).why("log")
    >>> hello = tk.Puzzle("Keep the log.", g.build(), faults, moral="Now it speaks.")
    >>> hello.check(hello.program.with_fetch(log))
    Solved. Now it speaks.
    """

    kind = "edit"

    def __init__(
        self,
        goal: str,
        program: Program | Callable[[], Program],
        faults: Callable[[Any], Iterable[Fault]],
        *,
        level: str = "medium",
        hints: Sequence[str] = (),
        solution: str = "",
        moral: str = "",
        workbench: Mapping[str, Any] | None = None,
    ) -> None:
        one_of(level, LEVELS, "a level")
        self.goal, self.level, self.hints, self.solution = goal, level, list(hints), dedent(solution).strip()
        self._start, self._faults, self._moral, self._options = program, faults, moral, dict(workbench or {})
        self.name = ""  # only the course's own have one
        self._bench = list[Workbench]()

    @staticmethod
    def scheduling(
        goal: str,
        program: Program | Callable[[], Program],
        wins: Callable[[Run], object],
        options: Mapping[str, Any] | None = None,
        **about: Any,
    ) -> Puzzle:
        """The learner picks the steps of a run, until `wins(run)` holds at its end. `options` are those of `run`.

        The answer is a schedule or a run. The other arguments are as for `Puzzle`.

        >>> import tfcompkit as tk
        >>> g = tk.Builder()
        >>> v = g.variable("v")
        >>> program = g.build(g.AssignVariableOp(v, 1.0, name="one"), g.AssignVariableOp(v, 2.0, name="two"))
        >>> tk.Puzzle.scheduling("Leave 1 in v.", program, lambda run: run.state["v"] == 1).check(["two", "one"])
        Solved.
        """
        return Scheduling(goal, program, wins, dict(options or {}), about)

    @staticmethod
    def writing(
        goal: str,
        programs: Callable[[random.Random, int], Any],
        expected: Callable[..., Any] | None,
        same: Callable[[Any, Any], object] | None = None,
        may_use: Iterable[Callable[..., Any]] = (),
        **about: Any,
    ) -> Puzzle:
        """The learner writes a function that must agree with `expected` on programs from `programs(chance, size)`.

        `chance` is a `random.Random`, and `size` runs from 1 to 8. A tuple in place of a program is several arguments.
        An answer is a plain value, or a collection of ops or of pairs of ops, or a dict by op; names may stand for ops.
        `same(wanted, given)` can accept more than equality, and gets both with names for ops. The function may call
        none of tfcompkit's analyses but those in `may_use`, such as `[tk.effects]`. In a handout `expected` is
        None, since it would give the solution away, and then nothing is judged.

        >>> import tfcompkit as tk
        >>> def chain(chance, size):
        ...     g = tk.Builder()
        ...     return g.build(*[g.constant(chance.random()) for _ in range(size)])
        >>> count = tk.Puzzle.writing("Count the ops.", chain, lambda program: len(program.ops))
        >>> count.check(lambda program: 1)
        Not solved yet. On this program of 2 ops, the answer is 2, but yours is 1.
        """
        return Writing(goal, trials.Trial(programs, expected or _withheld, same, list(may_use)), about)

    def _fresh(self, name: str) -> Self:
        """A copy with no workbench yet."""
        other = copy(self)
        other.name = name
        other._bench = []
        other.solution = self._solution_for(f"tk.puzzle({name!r})")
        return other

    def _solution_for(self, puzzle: str) -> str:
        """The solution as a cell that runs wherever `puzzle` gives this puzzle, and leaves `program` alone."""
        code = self.solution
        if self.kind != "write" and re.search(r"\bprogram\b", code):
            code = f"def solve(program):\n{indent(code, '    ')}\n    return answer\n\nanswer = solve({puzzle}.program)"
        return f"import tfcompkit as tk\n\n{code}\n\n{puzzle}.check(answer)"

    @cached_property
    def program(self) -> Program:
        """Where you start; for a puzzle of writing, a program to try your function on."""
        program = self._start() if callable(self._start) else self._start
        if self.name:
            program.cache["recipe"] = f"tk.puzzle({self.name!r}).program"
        return program

    def _exploration(self) -> Exploration:
        return exploration_of(self.program, **self._options)

    def _answer_in(self, exploration: Exploration) -> object:
        return exploration.program

    def _verdict(self, faults: Iterable[Fault]) -> Verdict:
        fault = next(iter(faults), None)
        if fault is None:
            return Verdict(True, f"Solved. {self._moral}".strip())
        text, shown = (
            (fault.summary, fault) if isinstance(fault, Why) else (fault, None) if isinstance(fault, str) else fault
        )
        return Verdict(False, f"Not solved yet{'.' if text.startswith('On ') else ':'} {text}", shown)

    def _untouched(self) -> Verdict:
        return Verdict(False, f"Not solved yet. Goal: {self.goal}")

    def check(self, answer: object = None) -> Verdict:
        """Judge an answer, or by default the workbench that this puzzle showed.

        >>> import tfcompkit as tk
        >>> lost = tk.puzzle("lost update")
        >>> lost.check(lost.program.with_control_edge("count", "result"))
        Not solved yet: a control edge works, but the goal is to do without one.
        """
        answer = self._bench[-1] if answer is None and self._bench else answer
        answer = self._answer_in(answer._exploration) if isinstance(answer, Workbench) else answer
        if answer is None or answer is ...:
            return self._untouched()
        for listener in LISTENERS:
            listener(self, answer)
        return self._judged(answer)

    def _judged(self, answer: Any) -> Verdict:
        program = getattr(answer, "program", answer)
        if program is self.program:
            return self._untouched()
        if not isinstance(program, Program):
            return self._verdict([f"expected a program, but this is a {type(answer).__name__}."])
        if program.dialect != self.program.dialect:
            return self._verdict(["start from this puzzle's own program."])
        if gone := [op.name for op in self.program.ops if op.name not in program and op.type not in INCIDENTAL]:
            return self._verdict([f"{listed(gone)} must stay in the program."])
        return self._verdict(self._faults(program))

    def _status(self, exploration: Exploration) -> Status:
        answer = self._answer_in(exploration)
        known = exploration.program.cache
        if (self, answer) not in known:
            try:
                verdict = self._untouched() if answer is None else self.check(answer)
                known[self, answer] = Status(solved=verdict.text if verdict else "")
            except Exception as error:  # the edit must go through, whatever is wrong with the judge
                known[self, answer] = Status(unjudged=f"The puzzle's judge raised {type(error).__name__}: {error}")
        return known[self, answer]

    def _card(self) -> str:
        folds = [(f"Hint {n}", f"<p>{_prose(hint)}</p>") for n, hint in enumerate(self.hints, 1)]
        variable = None if self.name else variable_of(self)
        solution = self._solution_for(variable) if variable else self.solution
        folds += [("Solution", f"<pre>{escaped(solution)}</pre>")] * bool(self.solution)
        title = f"<b>{escaped(self.name.capitalize() or 'Puzzle')}</b> <small>({self.level})</small>"
        details = "".join(f"<details><summary>{label}</summary>{body}</details>" for label, body in folds)
        goal = f'<p style="margin:2px 0 4px">{_prose(self.goal)}</p>'
        return f'<div class="tfk-card" style="{CARD.format("#1a66d6")}">{title}{goal}{details}</div>'

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display({"text/plain": repr(self), "text/html": self._card()}, raw=True)  # type: ignore[no-untyped-call]
        if self.kind != "write":
            exploration = self._exploration()
            exploration.judge = self._status
            self._bench = [Workbench(exploration)]
            display(self._bench[-1])  # type: ignore[no-untyped-call]

    def __repr__(self) -> str:
        return f"Goal: {self.goal}"


class Scheduling(Puzzle):
    kind = "schedule"

    def __init__(
        self, goal: str, program: Any, wins: Callable[[Run], object], options: dict[str, Any], about: dict[str, Any]
    ) -> None:
        super().__init__(goal, program, self._shortfalls, **about)
        self._wins, self._run_options = wins, options

    def _exploration(self) -> Exploration:
        return exploration_of(run(self.program, schedule=[], **self._run_options), **self._options)

    def _answer_in(self, exploration: Exploration) -> object:
        exploration.player.follow(exploration.program)
        now = exploration.player.now
        return exploration.program if exploration.program is not self.program else tuple(now.schedule) if now else None

    def _shortfalls(self, made: Run) -> Iterator[Fault]:
        if made.verdict == "paused":
            yield f"the run is not over. Next could come {listed(made.ready, 6)}.", made
        elif not self._wins(made):
            ending = "; ".join(line.strip() for line in repr(made).removeprefix("Run: ").splitlines())
            yield f"in this order the program {ending}.", made

    def _judged(self, answer: Any) -> Verdict:
        if isinstance(answer, Program) or not isinstance(answer, Run | list | tuple):
            return self._verdict(["expected a schedule, such as a list of ops' names, for the program as it is."])
        if not (steps := answer.schedule if isinstance(answer, Run) else answer):
            return self._untouched()
        run(self.program, schedule=[], **self._run_options)  # a wrong option is not the learner's fault
        try:
            made = run(self.program, schedule=steps, **self._run_options)
        except InputError as error:
            return self._verdict([f"{error.message}."])
        return self._verdict(self._shortfalls(made))


class Writing(Puzzle):
    kind = "write"

    def __init__(self, goal: str, trial: trials.Trial, about: dict[str, Any]) -> None:
        self._trial = trial
        super().__init__(goal, self._trial.sample, self._trial.faults, **about)

    def _judged(self, answer: Any) -> Verdict:
        if not callable(answer):
            return self._verdict([f"expected a function, but this is a {type(answer).__name__}."])
        if self._trial.is_stub(answer):
            return self._untouched()
        if self._trial.expected is _withheld:
            return Verdict(False, "Not judged here: this function is judged when you hand the notebook in.")
        return self._verdict(self._trial.faults(answer))


def _withheld(*case: object) -> None:
    """Stands for the right answers in a handout."""
