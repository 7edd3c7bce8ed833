"""What a picture needs to know of an analysis, and the one analysis that both dialects have."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from tfcompkit.analysis.stages import Stages
from tfcompkit.analysis.why import Hazard, Why
from tfcompkit.ir import queries
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.kernel import Flags, Ints
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value
from tfcompkit.passes.prune import Pruning, prune
from tfcompkit.view.editing import Control, fact_edit

R = TypeVar("R")
Leads = Sequence[tuple[str, Sequence[Op | Value]]]
LEADS, HUES = 6, 6


class Regions(NamedTuple):
    """Per op, and perhaps then per value: its region, and that region's kind as a place in `names`.

    Kind 0 is not shaded. The kinds in `legend` are named there, rather than in the picture.
    """

    region: Ints
    kind: Ints
    names: Sequence[str]
    legend: Sequence[tuple[int, str]] = ()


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
        if self not in program._cache:
            program._cache[self] = self.run(program)
        return program._cache[self]


def are_ops(things: Sequence[Op | Value]) -> bool:
    return all(isinstance(thing, Op) for thing in things)


PRUNING = Lens(
    "prune",
    "Pruning",
    Pruning,
    prune,
    why=lambda result, things: result.why(things[0]) if len(things) == 1 and are_ops(things) else None,
    landmark="effects",
    warnings=lambda result: result.warnings,
    marks=lambda result: {
        "pruned": result._needed_by < 0,
        "must-execute": queries.facts_mask(result.original, lambda facts: facts.must_execute),
    },
    leads=lambda result: [
        (op.name, [op]) for op in (Op(result.original, op) for op in result._rows(False)[:LEADS].tolist())
    ],
    controls=lambda op: [
        Control(
            "must_execute",
            "MustExecute",
            "switch",
            op.facts.must_execute,
            lambda on: fact_edit(op, must_execute=bool(on)),
        )
    ],
    stages=Pruning.stages,
)


Results = Sequence[tuple[Lens[Any], Any]]


def results_of(lenses: Sequence[Lens[Any]], program: Program) -> Results:
    return [(lens, lens.result(program)) for lens in lenses if not lens.refusal(program)]
