"""How an analysis of the user's own shows itself."""

from functools import lru_cache

from tfcompkit.ir.op_types import SCAFFOLDING
from tfcompkit.ir.views import Op
from tfcompkit.systems.custom.rule import Analysis, Facts
from tfcompkit.view.lens import LEADS, Lens

MOST_COMPARED = 500


def _note(result: Facts, op: Op) -> str:
    fact = result.found.get(op, "")
    if isinstance(fact, set | frozenset):
        return ", ".join(sorted(map(str, fact)))
    return "" if isinstance(fact, bool) else str(fact)


@lru_cache(maxsize=64)
def own_lens(analysis: Analysis) -> Lens[Facts]:
    return Lens(
        analysis.name,
        analysis.name.replace("_", " ").capitalize(),
        Facts,
        analysis,
        why=lambda result, things: (
            result.why(things[0])
            if len(things) == 1 and isinstance(things[0], Op) and things[0].type not in SCAFFOLDING
            else None
        ),
        marks=lambda result: {"found": result._flags(enumerate(result._facts))},
        note=_note,
        leads=lambda result: [(f"{op}: {fact!r}", [op]) for op, fact in list(result.found.items())[:LEADS]],
        stages=Facts.stages,
        figures=lambda result: {
            op.name: repr(fact)
            for op, fact in zip(result._ops[:MOST_COMPARED], result._facts)
            if not isinstance(fact, bool)
        },
    )
