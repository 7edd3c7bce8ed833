"""What a picture turns to before anything is selected: the faults, the changes, and the part that runs."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tfcompkit.explain.result import Finding, Result, Thing
from tfcompkit.ir.arrays import Flags
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.ir.views import Op, thing_at
from tfcompkit.systems.effects.result import Effects
from tfcompkit.systems.pruning.result import Pruning
from tfcompkit.view.analyses import marks_of, result_of
from tfcompkit.view.comparison import Comparison
from tfcompkit.view.folding import CROWDED
from tfcompkit.view.scene import key_of

FEW = 3
MOST_SORTED = 400  # of the leads, since each has to be put into words


def first_lead(results: Sequence[Result]) -> Sequence[Thing]:
    return next((lead.things for result in results for lead in result.leads() if lead.things), ())


def faulty_ops(results: Sequence[Result]) -> list[int]:
    """The first few, which no fold should hide."""
    ops = []
    for style in ("fault", "invalid", "suspect"):
        for result in results:
            flags = marks_of(result).ops.get(style, np.zeros(0, bool))
            ops += np.flatnonzero(flags[: result.original.graph.size])[:FEW].tolist()
    return ops[:FEW]


def changed_keys(comparison: Comparison) -> list[str]:
    """The first op or edge of each of the first few changes."""
    keys = []
    for change in comparison.changes[:FEW]:
        program = comparison.after if change.gained else comparison.before
        keys += [key_of(thing_at(program, op)) for op in next(change.subjects(1))]
    return keys


def first_selection(program: Program, results: Sequence[Result]) -> list[str]:
    """The first finding of the last analysis, but for those that any such program has."""
    routine = ("dataflow", "prune") if idle_functions(program) else ("dataflow",)
    telling = [result for result in reversed(results) if result.name not in routine]
    return [*map(key_of, first_lead(telling))][-2:]


def _kept(program: Program) -> Flags:
    """Per op of a TensorFlow program: whether pruning leaves it."""
    return ~marks_of(result_of(Pruning, program)).ops["pruned"][: program.graph.size]


@per_program
def idle_functions(program: Program) -> list[int]:
    """Those that only pruned ops lead to, such as the ones that save and restore a SavedModel's variables."""
    called, callers = program.graph.calls
    if program.dialect == "hlo" or not len(called):
        return []
    runs = _kept(program)[callers]
    callees = defaultdict[int, set[int]](set)
    for callee, caller in zip(called[runs].tolist(), callers[runs].tolist()):
        callees[int(program.structure.function[caller])].add(callee)
    functions = [function.index for function in program.functions]
    pending = np.setdiff1d(functions, called).tolist()
    reached = set(pending)
    while pending:
        new = callees[pending.pop()] - reached
        reached |= new
        pending += new
    return [function for function in functions if function not in reached]


@per_program
def sidelined(program: Program) -> set[str]:
    """The keys of a large program's idle functions, and of its main one if that is mostly pruned.

    With those folded, what is left of a SavedModel is its signature.
    """
    functions = idle_functions(program) if len(program.graph.nodes) > CROWDED else []
    if 0 < len(functions) < len(program.functions) - 1:
        in_main = program.graph.is_node & (program.structure.function == program.graph.entry)
        if _kept(program)[in_main].mean() <= 0.5:
            functions = [*functions, program.graph.entry]
    return {key_of(Op(program, function)) for function in functions}


def _live(program: Program) -> Flags:
    """Per op: whether it is kept, and in a function that runs."""
    return _kept(program) & ~np.isin(program.structure.function, idle_functions(program))


def first_leads(result: Result, count: int) -> Sequence[Finding]:
    """The effect edges of what never runs, such as a SavedModel's save and restore, come last and are marked."""
    if not isinstance(result, Effects) or not idle_functions(result.original):
        return result.leads()[:count]
    is_live = _live(result.original)
    live, pruned = [], []
    for lead in result.leads()[:MOST_SORTED]:
        if all(is_live[op.index] for op in lead.things):
            live.append(lead)
        else:
            pruned.append(lead._replace(text=f"In pruned code: {lead.text}"))
    return (live + pruned)[:count]


def has_live_effect_edges(program: Program) -> bool:
    """Whether lanes would show an order between two ops that run."""
    is_live = _live(program) & program.graph.is_node
    before, after = marks_of(result_of(Effects, program)).edges["effect"]
    return bool((is_live[before] & is_live[after]).any())
