"""What a picture needs to know of an analysis, and the one analysis that both dialects have."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Generic, TypeVar

from tfcompkit.explain.marks import Regions
from tfcompkit.explain.result import Result
from tfcompkit.explain.stages import Stages
from tfcompkit.explain.why import Hazard, Why
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.kernel import Flags, Ints
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value
from tfcompkit.view.editing import Control, Edit, fact_edit

R = TypeVar("R")
Leads = Sequence[tuple[str, Sequence[Op | Value]]]
LEADS = 6


@dataclass(frozen=True, eq=False)
class Lens(Generic[R]):
    """`marks` and `edges` are keyed by style: each style has its look in picture.css and its words in svg.LEGEND.

    A mark has a flag for each op, and after those it may have one for each value, to mark arguments.
    """

    name: str
    title: str
    result_type: type[R]
    run: Callable[[Program], R]
    why: Callable[[R, Sequence[Op | Value]], Why | None]  # for what is selected: one op or argument, or two
    marks: Callable[[R], Mapping[str, Flags]] = lambda _: {}
    edges: Callable[[R], Mapping[str, tuple[Ints, Ints]]] = lambda _: {}
    note: Callable[[R, Op], str] = lambda *_: ""  # a line inside the op's box
    leads: Callable[[R], Leads] = lambda _: []  # findings to list while nothing is selected
    controls: Callable[[Op], list[Control]] = lambda _: []
    argument_controls: Callable[[Value], list[Control]] = lambda _: []
    stages: Callable[[R], Stages] | None = None
    landmark: str = ""  # the change whose versions it can be switched between
    warnings: Callable[[R], Sequence[Hazard]] = lambda _: []
    related: Callable[[R, Sequence[Op | Value]], Mapping[str, Sequence[Op]]] = lambda *_: {}  # to mark for a selection
    details: Callable[[R, Sequence[Op | Value]], Leads] = lambda *_: []  # to list under its why
    regions: Callable[[R], Regions | None] = lambda _: None
    figures: Callable[[R], Mapping[str, str]] = lambda _: {}  # answers that are no mark or edge, to be compared
    may_refuse: bool = False  # it cannot analyse a faulty module, which the workbench must still show

    def refusal(self, program: Program) -> InputError | None:
        try:
            self.result(program)
        except InputError as error:
            if not self.may_refuse:
                raise
            return error
        return None

    def result(self, program: Program) -> R:
        if self not in program.cache:
            program.cache[self] = self.run(program)
        return program.cache[self]


def are_ops(things: Sequence[Op | Value]) -> bool:
    return all(isinstance(thing, Op) for thing in things)


def _must_execute(op: Op) -> list[Control]:
    def edits(on: object) -> list[Edit]:
        return fact_edit(op, must_execute=bool(on))

    return [Control("must_execute", "MustExecute", "switch", op.facts.must_execute, edits)]


CONTROLS: dict[str, Callable[[Any], list[Control]]] = {"prune": _must_execute}


@cache
def lens_of(analysis: type[Result]) -> Lens[Any]:
    marks = lru_cache(maxsize=2)(lambda result: result.marks())
    return Lens(
        analysis.name,
        analysis.label or analysis.title,
        analysis,
        analysis,
        why=lambda result, things: result.why(*things) if result.explains(things) else None,
        marks=lambda result: marks(result).ops,
        edges=lambda result: marks(result).edges,
        regions=lambda result: marks(result).regions,
        note=lambda result, op: result.note(op),
        leads=lambda result: [finding[:2] for finding in result.leads()[:LEADS]],
        controls=CONTROLS.get(analysis.name, lambda _: []),
        argument_controls=CONTROLS["devices"] if analysis.name == "devices" else lambda _: [],
        stages=(lambda result: result.stages()) if analysis.stages is not Result.stages else None,
        landmark=analysis.landmark,
        warnings=lambda result: result.warnings,
        related=lambda result, things: result.related(things),
        details=lambda result, things: [finding[:2] for finding in result.details(things)],
        figures=lambda result: result.figures(),
        may_refuse=analysis.may_refuse,
    )


Results = Sequence[tuple[Lens[Any], Any]]


def results_of(lenses: Sequence[Lens[Any]], program: Program) -> Results:
    return [(lens, lens.result(program)) for lens in lenses if not lens.refusal(program)]
