"""Demands that several puzzles make."""

from collections.abc import Callable, Iterator

from tfcompkit.course.puzzles.puzzle import Fault
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.facts import facts_today
from tfcompkit.ir.program import Program
from tfcompkit.systems.effects.result import effects
from tfcompkit.systems.execution.run import Run
from tfcompkit.systems.execution.search import Search
from tfcompkit.systems.tokens.verifier.result import verify

Judge = Callable[[Program], Iterator[Fault]]


def must_wait(program: Program, first: str, second: str) -> Iterator[Fault]:
    why = effects(program).why(first, second)
    if not effects(program).ordered(first, second):
        yield why
    elif why.path[0].name != first:
        yield f"{first} must come first, but {why.summary}"


def must_be_free(program: Program, first: str, second: str) -> Iterator[Fault]:
    if effects(program).ordered(first, second):
        yield effects(program).why(first, second)


def with_tensorflows_facts(program: Program) -> Iterator[Fault]:
    if program.facts.landmarks or any(op.facts != facts_today(op.type) for op in program.ops):
        yield "this must work in TensorFlow 2.22 as it is, so leave the version and what ops declare alone."


def declarations_kept(program: Program, *free: str) -> Iterator[Fault]:
    """Only the ops named as `free` may declare something else than TensorFlow has for them."""
    for op in program.ops:
        if op.name not in free and op.facts != facts_today(op.type):
            yield f"leave what {op} declares alone."


def valid(program: Program) -> Iterator[Fault]:
    result = verify(program)
    yield from (
        f"{found}." for found in (*result.faults, *result.warnings) if found in result.faults or found.kind == "token"
    )


def refusals_are_faults(faults: Judge) -> Judge:
    """For a judge that runs or rewrites the answer, which an edit may have made impossible."""

    def judge(program: Program) -> Iterator[Fault]:
        try:
            yield from faults(program)
        except InputError as error:
            yield f"{error.message.rstrip('.')}."

    return judge


def not_running(made: Run) -> Iterator[Fault]:
    if made.verdict != "runs":
        reasons = [wait.text for wait in made.waits] or [text.rstrip(".") for text, *_ in made.why().steps]
        verb = "cannot be followed" if made.verdict in ("unknown", "invalid") else made.verdict
        yield f"one schedule {verb}: {'; '.join(reasons)}.", made


def always_runs(found: Search) -> Iterator[Fault]:
    for made in found.outcomes:
        yield from not_running(made)
    if not found.complete:
        yield f"that is not proved of every schedule: {found.summary}."


def are_pairs(items: set[object]) -> bool:
    return all(isinstance(item, tuple) and len(item) == 2 for item in items)


def closure(pairs: set[tuple[str, str]]) -> set[tuple[str, str]]:
    """With every order that follows from these."""
    while more := {(a, d) for a, b in pairs for c, d in pairs if b == c} - pairs:
        pairs = pairs | more
    return pairs
