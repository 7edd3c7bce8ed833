"""The differences between two programs, and between what the analyses say of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tfcompkit.explain.why import Shown, counted, listed, report
from tfcompkit.ir import queries
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.kernel import Flags, Ints, filled, flattened, ints, paired, row, where
from tfcompkit.ir.matching import matching
from tfcompkit.ir.op_types import SCAFFOLDING
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import thing_at
from tfcompkit.systems.execution.hlo.needs import talks
from tfcompkit.view.lens import Lens
from tfcompkit.view.lenses import Show, chosen
from tfcompkit.view.scene import edge_kinds

HEADER = {"is_scheduled": "false", "replica_count": "1", "num_partitions": "1"}  # with the defaults
# What it is called when an op gains a mark, and when it loses it.
WORDS = {
    "op": ("added", "removed"),
    "edited": ("edited", ""),
    "pruned": ("pruned", "revived"),
    "constant": ("must now be constant", "need no longer be constant"),
    "fault": ("now fails", "no longer fails"),
    "invalid": ("now invalid", "no longer invalid"),
    "suspect": ("new warning at", "no more warning at"),
    "placed": ("now placed by the pass", "no longer placed by the pass"),
    "conflict": ("operands now disagree at", "operands no longer disagree at"),
    "found": ("now found", "no longer found"),
    "must-execute": ("given MustExecute", "without MustExecute"),
}
# The marks that are told of an op that only one program has: a removed op takes its fault along, but is not revived.
NEWS_OF_REMOVED = ("fault", "invalid", "suspect", "conflict")
NEWS_OF_ADDED = ("pruned", *NEWS_OF_REMOVED)


class Change(NamedTuple):
    """Ops that gained or lost a mark, or edges that came or went. Rows are of `after` if gained, else of `before`."""

    style: str
    gained: bool
    ops: Ints
    targets: Ints | None = None

    @property
    def word(self) -> str:
        if self.targets is not None:
            return f"{self.style} edge {'gained' if self.gained else 'lost'}"
        return WORDS[self.style][not self.gained]

    def subjects(self, most: int | None = None) -> Iterator[tuple[int, ...]]:
        """Each op, or the two ends of each edge."""
        columns = [self.ops] if self.targets is None else [self.ops, self.targets]
        return zip(*(column[:most].tolist() for column in columns))


def _structure_edges(program: Program) -> dict[str, tuple[Ints, Ints]]:
    structure = program.structure
    inner = structure.wrapped[structure.parent] != structure.parent % len(structure)
    values, users = flattened(structure.operands, where(~(inner & structure.is_a(*SCAFFOLDING))))
    definers = structure.definer[values]
    drawn = (definers >= 0) & (structure.body_graph[structure.function[users]] != definers)
    kinds = {kind: drawn & mask for kind, mask in edge_kinds(program, values, users).items()}
    return {kind: (structure.wrapped[definers[mask]], structure.wrapped[users[mask]]) for kind, mask in kinds.items()}


class Comparison(Shown):
    """What `after` has that `before` lacks, and the other way round."""

    def __init__(self, before: Program, after: Program, lenses: Sequence[Lens[Any]]) -> None:
        self.before, self.after = before, after
        self._refused = [lens for lens in lenses if lens.refusal(before) or lens.refusal(after)]
        self._lenses = [lens for lens in lenses if lens not in self._refused]
        self._forward = _with_arguments(before, after, matching(before, after))
        self._backward = filled(len(after.structure) + len(after.structure.value_type))
        self._backward[self._forward[self._forward >= 0]] = where(self._forward >= 0)
        self._changes = [change for change in self._find() if len(change.ops)]

    def _find(self) -> Iterator[Change]:
        programs, (forward, backward) = (self.before, self.after), (self._forward, self._backward)
        old_work, new_work = (~program.structure.is_a(*SCAFFOLDING) for program in programs)
        yield Change("op", True, where(new_work & (backward[: len(new_work)] < 0)))
        yield Change("op", False, where(old_work & (forward[: len(old_work)] < 0)))
        yield Change("edited", True, self._edited(where(new_work & (backward[: len(new_work)] >= 0))))
        edges = [[*map(_structure_edges, programs)]] if self.before.structure is not self.after.structure else []
        for old, new in edges + [[lens.edges(lens.result(program)) for program in programs] for lens in self._lenses]:
            for style in new:
                yield Change(style, True, *_missing(new[style], backward, old[style], len(forward)))
                yield Change(style, False, *_missing(old[style], forward, new[style], len(backward)))
        for old_marks, new_marks in (
            [lens.marks(lens.result(program)) for program in programs] for lens in self._lenses
        ):
            for style in new_marks:
                gained = _unmatched(new_marks[style], new_work, backward, old_marks[style])
                lost = _unmatched(old_marks[style], old_work, forward, new_marks[style])
                yield Change(style, True, gained if style in NEWS_OF_ADDED else gained[backward[gained] >= 0])
                yield Change(style, False, lost if style in NEWS_OF_REMOVED else lost[forward[lost] >= 0])

    def _edited(self, ops: Ints) -> Ints:
        """Those whose type, attributes, declared effects or operands differ. Columns name the suspects."""
        olds, old, new = self._backward[ops], self.before.structure, self.after.structure
        suspect = (self.before.attribute_sets[olds] != self.after.attribute_sets[ops]) | (
            old.lineage is not new.lineage
        )
        suspect |= old.ops.type[olds] != new.ops.type[ops]
        suspect |= old.ops.operand_lo[olds] != new.ops.operand_lo[ops]
        suspect |= np.isin(new.ops.id[ops], [*self.before.facts.by_op, *self.after.facts.by_op])
        suspect |= new.is_a(*self.before.facts.by_type, *self.after.facts.by_type)[ops]
        pairs = zip(olds[suspect].tolist(), ops[suspect].tolist())
        return ints(
            [
                b
                for a, b in pairs
                if self._content(self.before, a, self._forward) != self._content(self.after, b, new.rows)
            ]
        )

    def _content(self, program: Program, op: int, rows: Ints) -> object:
        structure, facts = program.structure, self.after.facts
        sources = []
        for value in row(structure.operands, op).tolist():
            definer = structure.definer[value]
            start = structure.results.lo[definer] if definer >= 0 else structure.arguments.lo[structure.home[value]]
            sources.append((rows[structure.wrapped[definer]] if definer >= 0 else None, value - start))
        same_day = type(facts)(facts.landmarks, program.facts.by_type, program.facts.by_op)
        declared = same_day.of(structure.type_of(op), int(structure.ops.id[op]))
        return (
            structure.type_of(op),
            queries.attribute_texts(program, op),
            replace(declared, must_execute=False),
            sources,
        )

    @property
    def same(self) -> bool:
        """Whether the two have the same ops, attributes, edges and facts, and get the same answers."""
        return not self._changes and not self._recounts("")

    def _name_now(self, change: Change, op: int) -> str:
        """Ops with no name of their own are numbered, so after an edit of the text a name may mean another op."""
        now = op if change.gained else int(self._forward[op])
        if now >= 0:
            return thing_at(self.after, now).name
        name = thing_at(self.before, op).name
        return f"the old {name}" if name in self.after and self.after[name].name == name else name

    def rows(self) -> list[dict[str, object]]:
        """One dict per difference, as `pandas.DataFrame` takes them. An edge runs from `op` to `to`."""
        rows = list[dict[str, object]]()
        for change in self._changes:
            for ops in change.subjects():
                names = [thing_at(self.after if change.gained else self.before, op).name for op in ops]
                rows.append({"change": change.word, "op": names[0], "to": names[1] if len(names) > 1 else None})
        return rows

    def _lines(self, most: int, changes: Iterable[Change], arrow: str = "->") -> list[str]:
        lines = []
        for change in changes:
            subjects = [f" {arrow} ".join(self._name_now(change, op) for op in ops) for ops in change.subjects(most)]
            rest = len(change.ops) - most
            word = change.word.replace(" edge", " edges") if len(change.ops) > 1 else change.word
            lines.append(f"{word}: {listed(subjects + [f'{rest:,} more'] * (rest > 0), most + 1)}")
        return lines

    def _figures(self, program: Program) -> dict[str, str]:
        figures = {name: text for lens in self._lenses for name, text in lens.figures(lens.result(program)).items()}
        figures |= {lens.name: "no answer" if lens.refusal(program) else "answered" for lens in self._refused}
        return figures | (_how_it_runs(program) if program.dialect == "hlo" else {})

    def _recounts(self, arrow: str) -> list[str]:
        old, new = map(self._figures, (self.before, self.after))
        return [f"{name}: {old[name]} {arrow} {text}" for name, text in new.items() if old.get(name, text) != text]

    def __repr__(self) -> str:
        total = sum(len(change.ops) for change in self._changes) + len(self._recounts(""))
        lines = self._lines(6, self._changes) + self._recounts("->")
        notes = [f"Not compared: {lens.name}, which cannot judge both programs." for lens in self._refused]
        return report(f"Comparison: {counted(total, 'difference')}", lines, len(lines), notes)


def _how_it_runs(module: Program) -> dict[str, str]:
    """What decides a run of HLO, beside its instructions and edges."""
    header = hlo.texts(module, module.structure.parent[hlo.entries(module)[0]])
    found = {key: header.get(key, default) for key, default in HEADER.items()}
    if found["is_scheduled"] == "true":
        talking = where(talks(module) & hlo.is_instruction(module)).tolist()
        found["schedule"] = ", ".join(hlo.opcode(module, op) for op in talking)
    return found


def _with_arguments(before: Program, after: Program, rows: Ints) -> Ints:
    """Extend a matching of ops to the arguments of their first blocks, which are numbered after the ops."""
    old, new = before.structure, after.structure
    owners = where((old.op_blocks.hi > old.op_blocks.lo) & (rows >= 0) & (new.op_blocks.hi > new.op_blocks.lo)[rows])
    these, those = paired(
        old.arguments,
        old.op_blocks.items[old.op_blocks.lo[owners]],
        new.arguments,
        new.op_blocks.items[new.op_blocks.lo[rows[owners]]],
    )
    values = filled(len(old.value_type))
    values[these] = len(new) + those
    return np.concatenate([rows, values])


def _unmatched(marks: Flags, is_work: Flags, counterpart: Ints, others: Flags) -> Ints:
    """What has a mark, and either no counterpart or one without that mark."""
    nodes = where(marks & np.append(is_work, np.ones(len(marks) - len(is_work), bool)))
    return nodes[~np.append(others, False)[counterpart[nodes]]]


def _missing(edges: tuple[Ints, Ints], counterpart: Ints, others: tuple[Ints, Ints], count: int) -> tuple[Ints, Ints]:
    """The edges that the other program lacks."""
    width, (sources, targets) = np.int64(count + 1), edges
    missing = ~np.isin(
        (counterpart[sources] + 1) * width + counterpart[targets] + 1, (others[0] + 1) * width + others[1] + 1
    )
    pairs = np.unique(np.stack([sources[missing], targets[missing]]), axis=1)
    return pairs[0], pairs[1]


def compare(before: Program, after: Program, *, show: Show = None) -> Comparison:
    """Compare two programs, and the answers of the analyses in `show`, which is as for `explore`.

    They may be two versions of one program, or two files; those are aligned by their ops' types and node names.

    >>> import tfcompkit as tk
    >>> program = tk.example("tpu_embedding.flat")
    >>> tk.compare(program, program.with_facts("LoadTPUEmbeddingAdagradParameters", must_execute=False))
    Comparison: 2 differences
      pruned: LoadTPUEmbeddingAdagradParameters
      without MustExecute: LoadTPUEmbeddingAdagradParameters
    """
    return Comparison(queries.checked(before, None), queries.checked(after, before.dialect), chosen(show, after))
