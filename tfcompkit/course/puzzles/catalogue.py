"""All the puzzles of the course, by name."""

from tfcompkit.course.puzzles import (
    on_bridge,
    on_constants,
    on_deadlock,
    on_devices,
    on_effects,
    on_jax,
    on_jit,
    on_partition,
    on_pruning,
    on_races,
    on_tokens,
)
from tfcompkit.course.puzzles.puzzle import LEVELS, Puzzle
from tfcompkit.ir.errors import one_of

TOPICS = (
    on_effects,
    on_pruning,
    on_constants,
    on_jit,
    on_tokens,
    on_jax,
    on_deadlock,
    on_races,
    on_devices,
    on_partition,
    on_bridge,
)
PUZZLES: dict[str, Puzzle] = {name: one for topic in TOPICS for name, one in topic.PUZZLES.items()}


def puzzles(*, kind: str | None = None, level: str | None = None) -> list[str]:
    """The names of the course's puzzles.

    `kind` is "edit", "schedule" or "write", and `level` "easy", "medium" or "hard".

    >>> import tfcompkit as tk
    >>> tk.puzzles(kind="schedule", level="easy")
    ['first hang', 'free money']
    """
    one_of(kind, (None, "edit", "schedule", "write"), "a kind of puzzle")
    one_of(level, (None, *LEVELS), "a level")
    return [name for name, one in PUZZLES.items() if kind in (None, one.kind) and level in (None, one.level)]


def puzzle(name: str, *, solution: bool = True) -> Puzzle:
    """One of the course's `puzzles`, not yet begun. With `solution=False` it shows none.

    >>> import tfcompkit as tk
    >>> lost = tk.puzzle("lost update")
    >>> bool(lost.check(lost.program)), bool(lost.check(lost.program.with_facts("count", must_execute=True)))
    (False, True)
    """
    one_of(name, PUZZLES, "a puzzle")
    fresh = PUZZLES[name]._fresh(name)
    if not solution:
        fresh.solution = ""
    return fresh
