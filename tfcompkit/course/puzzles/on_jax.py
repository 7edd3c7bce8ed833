"""Puzzles on the order of JAX's prints and callbacks."""

from collections.abc import Iterator

from tfcompkit.course.examples import example
from tfcompkit.course.puzzles.judging import always_runs, refusals_are_faults, valid
from tfcompkit.course.puzzles.puzzle import Fault, Puzzle
from tfcompkit.course.puzzles.same_work import same_work
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.program import Program
from tfcompkit.systems.execution.run import Run
from tfcompkit.systems.execution.search import search

CHECKPOINT = {"callback.0": "saving", "callback.1": "save", "callback.2": "saved"}


def _calls(made: Run) -> list[str]:
    return [event.op.name for event in made.events if event.kind == "callback"]


def _checkpoint() -> Program:
    return example("jax_checkpoint.stablehlo")


@refusals_are_faults
def _checkpoint_faults(program: Program) -> Iterator[Fault]:
    yield from valid(program)
    yield from same_work(_checkpoint(), program)
    if any(hlo.predecessors(program, op.index) for op in program.ops):
        yield "do it with tokens alone, without a control edge."
    found = search(program, {"weights": [1, 2]})
    yield from always_runs(found)
    for made in found.outcomes:
        if _calls(made) != list(CHECKPOINT):
            yield f"the host can still see {', '.join(CHECKPOINT.get(name, name) for name in _calls(made))}.", made


PUZZLES = {
    "backwards": Puzzle.scheduling(
        "These prints take no tokens. Make the host see `done` first, then both steps, and `start` last.",
        lambda: example("jax_prints_unordered.stablehlo"),
        lambda made: _calls(made) == ["callback.2", "callback.1", "callback.1", "callback.0"],
        {"inputs": [8]},
        hints=["`callback.0` prints start, `callback.1` a step and `callback.2` done. The loop's entry is a step too."],
        solution='answer = ["callback.2", "while.0", "callback.1", "callback.1", "callback.0"]',
        moral="Only the steps kept their order, since a loop makes one trip after another.",
    ),
    "saved too soon": Puzzle(
        "By tokens alone, make the host see `saving` (callback.0), the save (callback.1) and `saved` in that order.",
        _checkpoint,
        _checkpoint_faults,
        level="easy",
        hints=[
            "There are two chains of tokens. Select a callback, and under Token choose the one that it must follow."
        ],
        solution='answer = program.with_token("callback.1", "callback.0").with_token("callback.2", "callback.1")',
        moral="`ordered=True` orders an effect only among those of its own kind. In JAX, print from an `io_callback`.",
        workbench={"select": "callback.1", "show": ["ordering"]},
    ),
}
