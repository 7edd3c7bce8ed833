"""Trying a learner's function on generated programs, smallest first, and shrinking the first that it gets wrong."""

import random
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from traceback import extract_tb
from typing import Any

import numpy as np

from tfcompkit.course.puzzles.own_work import borrowed_analyses
from tfcompkit.explain.why import counted, listed
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.custom.decorators import rule
from tfcompkit.systems.custom.result import Facts

SIZES, TRIES = range(1, 9), 20
Case = tuple[Any, ...]


def named(answer: Any, like: Any = None) -> Any:
    """With names for ops, and sets for collections. A dict leaves out what is empty."""
    if isinstance(answer, np.ndarray):
        answer = answer.tolist()
    if isinstance(answer, Facts):
        answer = {op: fact for op in answer.program.ops if (fact := answer[op])}
    if isinstance(answer, Mapping):
        found = {named(key): named(value) for key, value in answer.items() if value}
        return set(found) if isinstance(like, set) else found
    if isinstance(answer, Op | Value):
        return answer.name
    if isinstance(answer, set | frozenset | list | Iterator) or (isinstance(answer, tuple) and isinstance(like, set)):
        return {tuple(map(named, item)) if isinstance(item, list | tuple) else named(item) for item in answer}
    return answer


def _words(item: Any) -> str:
    if isinstance(item, set):
        return "{" + ", ".join(sorted(map(_words, item))) + "}"
    return " -> ".join(map(str, item)) if isinstance(item, tuple) else "nothing" if item is None else str(item)


def _difference(wanted: Any, given: Any) -> tuple[str, dict[str, str]]:
    """In words, and as notes by op."""
    if isinstance(wanted, set) and isinstance(given, set):
        sides = {"lacks": sorted(wanted - given, key=str), "should not have": sorted(given - wanted, key=str)}
        notes = {
            item[-1] if isinstance(item, tuple) else item: label
            + (f" from {item[0]}" if isinstance(item, tuple) else "")
            for label, items in zip(("missing", "extra"), sides.values())
            for item in items
            if item
        }
        return "your answer " + ", and ".join(
            f"{verb} {listed(map(_words, items))}" for verb, items in sides.items() if items
        ), notes
    if isinstance(wanted, dict) and isinstance(given, dict):
        keys = [key for key in wanted | given if wanted.get(key) != given.get(key)]
        words = f"{keys[0]} should have {_words(wanted.get(keys[0]))}, but you give it {_words(given.get(keys[0]))}"
        return words, {key: f"should be {_words(wanted.get(key))}" for key in keys}
    return f"the answer is {_words(wanted)}, but yours is {_words(given)}", {}


def _place_of(error: Exception, answer: object) -> str:
    file = getattr(getattr(answer, "__code__", None), "co_filename", None)
    frames = [frame for frame in extract_tb(error.__traceback__) if frame.filename == file]
    return "".join(f", in line {frame.lineno}" + f" (`{frame.line}`)" * bool(frame.line) for frame in frames[-1:])


@dataclass
class Trial:
    programs: Callable[[random.Random, int], Any]
    expected: Callable[..., Any]
    same: Callable[[Any, Any], object] | None
    may_use: Collection[Callable[..., Any]]

    @cached_property
    def cases(self) -> list[Case]:
        made = [self.programs(random.Random(size * 1000 + n), size) for size in SIZES for n in range(TRIES)]
        return [case if isinstance(case, tuple) else (case,) for case in made]

    def sample(self) -> Program:
        return self.cases[len(self.cases) // 2][0]

    def is_stub(self, answer: Callable[..., Any]) -> bool:
        with suppress(Exception):
            given = [answer(*case) for case in self.cases[::TRIES]]
            facts = [
                fact
                for one in given
                for fact in (map(one.__getitem__, one.program.ops) if isinstance(one, Facts) else [one])
            ]
            return all(fact is None or fact is ... for fact in facts)
        return False

    def _fault(self, answer: Callable[..., Any], case: Case) -> tuple[str, dict[str, str]] | None:
        wanted = named(self.expected(*case))
        fresh = [replace(item) if isinstance(item, Program) else item for item in case]  # with no result cached
        try:
            with borrowed_analyses(self.may_use) as borrowed:
                given = named(answer(*fresh), wanted)
            is_equal = bool(given == wanted)
        except InputError as error:
            return error.message, {}
        except Exception as error:  # the learner's code may fail in any way
            return f"your function raised {type(error).__name__}: {error}{_place_of(error, answer)}", {}
        if borrowed:
            return f"your function calls `tk.{borrowed[0]}`, but the answer must be its own work", {}
        if is_equal or (self.same and type(given) is type(wanted) and self.same(wanted, given)):
            return None
        return _difference(wanted, given)

    def _smaller(self, answer: Callable[..., Any], case: Case) -> Case | None:
        for op in case[0].ops[::-1] if isinstance(case[0], Program) else ():
            with suppress(InputError):
                program = case[0].with_fetch(op, False) if op.fetched and case[0].dialect == "tf" else case[0]
                if (less := program.without(op)).ops and self._fault(answer, (less, *case[1:])):
                    return less, *case[1:]
        return None

    def faults(self, answer: Callable[..., Any]) -> Iterator[tuple[str, object]]:
        for case in (case for case in self.cases if self._fault(answer, case)):
            while smaller := self._smaller(answer, case):
                case = smaller
            words, notes = self._fault(answer, case) or ("your function answers differently each time", {})
            program = case[0] if isinstance(case[0], Program) else None
            others = listed(map(repr, case[bool(program) :]))
            subject = (
                f"this program of {counted(len(program.ops), 'op')}" + f", with {others}" * bool(others)
                if program
                else others
            )
            yield f"On {subject}, {words}.", program and (_marked(program, notes) if notes else program)


def _marked(program: Program, notes: Mapping[str, str]) -> Facts:
    def difference(op: Op, _: object) -> str:
        return ", ".join(filter(None, [notes.get(op.name), "MustExecute" * op.facts.must_execute]))

    return rule("forward", start="")(difference)(program)


def _facts_in(answer: Any) -> list[Any]:
    return [row["fact"] for row in answer.rows()] if isinstance(answer, Facts) else [answer]
