"""How each analysis shows itself. Pictures, comparisons and the workbench know analyses only through this table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from tfcompkit.analysis.effects import Effects, effects
from tfcompkit.analysis.stages import Stages
from tfcompkit.analysis.why import Hazard, Why, counted
from tfcompkit.ir import queries, registry
from tfcompkit.ir.errors import one_of
from tfcompkit.ir.facts import EMBEDDING, INSTANCE_RULES, Effect
from tfcompkit.ir.kernel import Flags, Ints
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import SCAFFOLDING
from tfcompkit.ir.views import Op
from tfcompkit.passes.prune import Pruning, prune
from tfcompkit.view.editing import Control, attribute_control, fact_edit

R = TypeVar("R")
LEADS = 5


@dataclass(frozen=True, eq=False)
class Lens(Generic[R]):
    """`marks` and `edges` are keyed by style: each style has its look in picture.css and its words in svg.LEGEND."""

    name: str
    title: str
    result_type: type[R]
    run: Callable[[Program], R]
    why: Callable[[R, Sequence[Op]], Why | None]  # for one selected op, or two
    marks: Callable[[R], Mapping[str, Flags]] = lambda _: {}
    edges: Callable[[R], Mapping[str, tuple[Ints, Ints]]] = lambda _: {}
    note: Callable[[R, Op], str] = lambda *_: ""  # a line inside the op's box
    leads: Callable[[R], list[tuple[str, list[Op]]]] = lambda _: []  # findings to list while nothing is selected
    controls: Callable[[Op], list[Control]] = lambda _: []
    stages: Callable[[R], Stages] | None = None
    warnings: Callable[[R], Sequence[Hazard]] = lambda _: []

    def result(self, program: Program) -> R:
        if self not in program._cache:
            program._cache[self] = self.run(program)
        return program._cache[self]


def _effect_edges(result: Effects) -> dict[str, tuple[Ints, Ints]]:
    wrapped, edges = result.program._structure.wrapped, result._edges
    return {"effect": (wrapped[edges.before[result._visible]], wrapped[edges.after[result._visible]])}


def _effect_leads(result: Effects) -> list[tuple[str, list[Op]]]:
    edges = map(result._edge, result._visible[:LEADS].tolist())
    return [(f"{edge.before} \u2192 {edge.after}: {edge.conflict} on {edge.resource}", [*edge[:2]]) for edge in edges]


def _effect_note(result: Effects, op: Op) -> str:
    found = result.accesses(op) if op.type not in SCAFFOLDING else []
    if len(found) > 1:
        writes, reads = (sum(kind in access.kinds for access in found) for kind in ("write", "read"))
        unknown = [repr(access) for access in found if access.resource == "any resource"]
        return (
            unknown[0]
            if unknown
            else f"may write {counted(writes, 'resource')}"
            if writes
            else f"reads {reads} resources"
        )
    return repr(found[0]).replace("device ordinal", "ordinal").removeprefix("allocates ") if found else ""


def _effect_controls(op: Op) -> list[Control]:
    def text(declared: Sequence[Effect] | None) -> str:
        return "unknown" if declared is None else ", ".join(map(str, declared)) or "none"

    def set_effects(choice: str) -> Any:
        return fact_edit(op, effects=[] if choice == "none" else choice if choice == "unknown" else choice.split(", "))

    usual = op.program._facts.of(op.type).effects
    targets = [
        str(effect).partition(" ")[2]
        for effect in (*(op.facts.effects or ()), *(usual or ()))
        if effect.side != "result"
    ]
    targets += [EMBEDDING, *op.program._facts.kinds]
    choices = [
        text(op.facts.effects),
        text(usual),
        *(f"{kind} {t}" for t in targets for kind in ("read", "write")),
        "none",
        "unknown",
    ]
    controls = [Control("effects", "Effects", "choice", choices[0], set_effects, list(dict.fromkeys(choices)))]
    if any(effect.side is None for effect in op.facts.effects or ()):
        rules = list(dict.fromkeys([*INSTANCE_RULES, op.facts.instance]))
        controls.append(
            Control(
                "instance", "Instance", "choice", op.facts.instance, lambda rule: fact_edit(op, instance=rule), rules
            )
        )
    found = registry.signature(op.type)
    if "ordinal" in op.facts.instance or (found and "device_ordinal" in found.attributes):
        controls.insert(0, attribute_control(op, "device_ordinal", -1)._replace(label="Device ordinal"))
    return controls


EFFECTS = Lens(
    "effects",
    "Ordering",
    Effects,
    effects,
    why=lambda result, ops: result.why(*ops),
    edges=_effect_edges,
    note=_effect_note,
    leads=_effect_leads,
    controls=_effect_controls,
    stages=Effects.stages,
    warnings=lambda result: result.warnings,
)
PRUNING = Lens(
    "prune",
    "Pruning",
    Pruning,
    prune,
    why=lambda result, ops: result.why(ops[0]) if len(ops) == 1 else None,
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
LENSES: dict[str, Lens[Any]] = {lens.name: lens for lens in (EFFECTS, PRUNING)}


def chosen(names: Iterable[str] | str | None) -> list[Lens[Any]]:
    names = list(LENSES) if names is None else [names] if isinstance(names, str) else list(names)
    for name in names:
        one_of(name, LENSES, "an analysis")
    return [LENSES[name] for name in dict.fromkeys(names)]
