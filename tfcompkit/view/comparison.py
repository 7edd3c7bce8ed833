"""The differences between two programs, and between what the analyses say of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tfcompkit.explain.result import PRINTED
from tfcompkit.explain.why import Shown, counted, listed, report
from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Flags, Ints, filled, flattened, ints, is_among, paired, row, take, where
from tfcompkit.ir.contents import LEFT_OUT, spelt_out
from tfcompkit.ir.graph import Edges
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.matching import matching
from tfcompkit.ir.op_types import FUNCTION, REGION_YIELDS, RETURN
from tfcompkit.ir.program import Program
from tfcompkit.ir.purity import is_elided
from tfcompkit.ir.views import Op, thing_at
from tfcompkit.systems.execution.hlo.needs import talks
from tfcompkit.view.analyses import Analysis, Show, chosen, marks_of, refusal, result_of
from tfcompkit.view.scene import edge_kinds
from tfcompkit.view.styles import MARKS, Mark

HEADER = {"is_scheduled": "false", "replica_count": "1", "num_partitions": "1"}  # with the defaults
INTERFACE = "takes or gives otherwise"
PROGRAM_MARKS = {"op": Mark("", gained="added", lost="removed"), "edited": Mark("", gained="edited")}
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
        mark = (MARKS | PROGRAM_MARKS).get(self.style, Mark(""))
        if self.gained:
            return mark.gained or f"now {self.style}"
        return mark.lost or f"no longer {self.style}"

    @property
    def columns(self) -> list[Ints]:
        return [self.ops] if self.targets is None else [self.ops, self.targets]

    def subjects(self, most: int | None = None) -> Iterator[tuple[int, ...]]:
        """Each op, or the two ends of each edge."""
        return zip(*(column[:most].tolist() for column in self.columns))


class Comparison(Shown):
    """What `after` has that `before` lacks, and the other way round."""

    def __init__(self, before: Program, after: Program, analyses: Sequence[Analysis]) -> None:
        self.before = before
        self.after = after
        self._refused = [analysis for analysis in analyses if refusal(analysis, before) or refusal(analysis, after)]
        self.analyses = [analysis for analysis in analyses if analysis not in self._refused]
        # For each op and then each value of one program: its counterpart in the other, or -1.
        is_toggle = before.structure is after.structure
        self.forward, self.backward = _own_counterparts(after) if is_toggle else _counterparts(before, after)
        self.changes = [change for change in self._find() if len(change.ops)]
        self.recounts = [
            (name, old[name], text)
            for old, new in zip(self._figures(before), self._figures(after))
            for name, text in new.items()
            if old.get(name, text) != text
        ]

    def _find(self) -> Iterator[Change]:
        old_nodes = self.before.graph.nodes
        new_nodes = self.after.graph.nodes
        is_new = take(self.backward, new_nodes) < 0
        yield Change("op", True, new_nodes[is_new])
        yield Change("op", False, old_nodes[take(self.forward, old_nodes) < 0])
        yield Change("edited", True, self._edited(new_nodes[~is_new]))
        if self.before.structure is not self.after.structure:
            yield from self._edge_changes(_structure_edges(self.before), _structure_edges(self.after))
        old_marks = [marks_of(result_of(analysis, self.before)) for analysis in self.analyses]
        new_marks = [marks_of(result_of(analysis, self.after)) for analysis in self.analyses]
        for old, new in zip(old_marks, new_marks):
            yield from self._edge_changes(old.edges, new.edges)
        for old, new in zip(old_marks, new_marks):
            yield from self._mark_changes(old.ops, new.ops)

    def _edge_changes(self, old: Mapping[str, Edges], new: Mapping[str, Edges]) -> Iterator[Change]:
        for style in {**new, **old}:
            these = old.get(style, Edges.joined())
            those = new.get(style, Edges.joined())
            yield Change(style, True, *_missing(those, self.backward, these))
            yield Change(style, False, *_missing(these, self.forward, those))

    def _mark_changes(self, old: Mapping[str, Flags], new: Mapping[str, Flags]) -> Iterator[Change]:
        for style in {**new, **old}:
            these = _marked(self.before, old.get(style))
            those = _marked(self.after, new.get(style))
            gained = _unmarked_there(those, self.backward, these)
            lost = _unmarked_there(these, self.forward, those)
            yield Change(style, True, gained if style in NEWS_OF_ADDED else gained[self.backward[gained] >= 0])
            yield Change(style, False, lost if style in NEWS_OF_REMOVED else lost[self.forward[lost] >= 0])

    def _edited(self, ops: Ints) -> Ints:
        """Those whose type, attributes, effects, operands or result types differ. Columns name the suspects."""
        old = self.before.structure
        new = self.after.structure
        if old.lineage is new.lineage:
            olds = self.backward[: len(new)]
            suspect = take(self.before.attribute_sets, olds) != self.after.attribute_sets
            suspect |= take(old.ops.type, olds) != new.ops.type
            suspect |= take(old.ops.operand_lo, olds) != new.ops.operand_lo
            suspect |= np.isin(new.ops.id, [*self.before.facts.by_op, *self.after.facts.by_op])
            suspect |= new.is_a(*self.before.facts.by_type, *self.after.facts.by_type)
            ops = ops[take(suspect, ops)]

        return ints(list(filter(self._is_edited, ops.tolist())))

    def _is_edited(self, op: int) -> bool:
        then = self._content(self.before, int(self.backward[op]), self.forward)
        return then != self._content(self.after, op, self.after.structure.rows)

    def _content(self, program: Program, op: int, rows: Ints) -> object:
        structure = program.structure
        sources = []
        for value in row(structure.operands if program.graph.is_node[op] else program.graph.inputs, op).tolist():
            definer = structure.definer[value]
            if definer >= 0:
                sources.append((rows[structure.wrapped[definer]], value - structure.results.lo[definer]))
            else:
                sources.append((None, value - structure.arguments.lo[structure.home[value]]))
        op_type = structure.type_of(op)
        same_day = type(program.facts)(self.after.facts.landmarks, program.facts.by_type, program.facts.by_op)
        declared = replace(same_day.of(op_type, int(structure.ops.id[op])), must_execute=False)
        attributes = queries.attribute_texts(program, op)
        types = [structure.lineage.value_types[k] for k in structure.value_type[row(structure.results, op)].tolist()]
        if self.before.structure.lineage is not self.after.structure.lineage:
            attributes = {key: spelt_out(program, text) for key, text in attributes.items()}
        return op_type, attributes, types, declared, sources

    @cached_property
    def _interfaces(self) -> list[Op]:
        """The functions whose signature or attributes differ, and whatever returns other values from a block."""
        structure = self.after.structure
        ends = where(structure.is_a(FUNCTION, RETURN, *REGION_YIELDS) & (self.backward[: len(structure)] >= 0))
        edited = ints(list(filter(self._is_edited, ends.tolist())))
        holders = np.where(structure.is_a(FUNCTION)[edited], edited, structure.parent[edited])
        return [Op(self.after, op) for op in np.unique(holders).tolist()]

    @cached_property
    def unknown(self) -> list[Op]:
        """The constants of `after` that cannot be compared, as the text of either program leaves their values out."""
        ops = self.after.graph.nodes[self.backward[self.after.graph.nodes] >= 0]
        olds = self.backward[ops]
        if self.before.structure.lineage is self.after.structure.lineage:  # an op is sure to equal only itself
            ops = ops[self.before.structure.ops.id[olds] != self.after.structure.ops.id[ops]]
        is_unknown = _is_left_out(self.after, ops) | _is_left_out(self.before, self.backward[ops])
        return [Op(self.after, op) for op in ops[is_unknown].tolist()]

    def _figures(self, program: Program) -> Iterator[Mapping[str, str]]:
        """Those of each analysis in turn, by name."""
        for analysis in self.analyses:
            yield result_of(analysis, program).figures()
        for analysis in self._refused:
            yield {analysis.name: "no answer" if refusal(analysis, program) else "answered"}
        if program.dialect == "hlo":
            yield _how_it_runs(program)

    @property
    def same(self) -> bool:
        """Whether the two are known to have the same ops, types, attributes, edges and facts, and the same answers."""
        return not (self.changes or self.recounts or self._interfaces or self.unknown)

    def rows(self) -> list[dict[str, object]]:
        """One dict per difference, as `pandas.DataFrame` takes them. An edge runs from `op` to `to`."""
        rows = list[dict[str, object]]()
        for change in self.changes:
            for ops in change.subjects():
                names = [thing_at(self.after if change.gained else self.before, op).name for op in ops]
                rows.append({"change": change.word, "op": names[0], "to": names[1] if len(names) > 1 else None})
        rows += [{"change": INTERFACE, "op": op.name, "to": None} for op in self._interfaces]
        return rows + [{"change": "unknown", "op": op.name, "to": None} for op in self.unknown]

    def __repr__(self) -> str:
        total = sum(len(change.ops) for change in self.changes) + len(self.recounts) + len(self._interfaces)
        lines = [described(self, change, 6) for change in self.changes]
        if self._interfaces:
            lines.append(f"{INTERFACE}: {listed(self._interfaces, 6)}")
        line_count = len(lines) + len(self.recounts)
        lines += [f"{name}: {old} -> {new}" for name, old, new in self.recounts[:PRINTED]]
        notes = [f"Not compared: {analysis.name}, which cannot judge both programs." for analysis in self._refused]
        heading = f"Comparison: {counted(total, 'difference')}"
        if self.unknown:
            heading += f", and {counted(len(self.unknown), 'constant')} that may differ"
            notes.append(f"Not compared: the values of {listed(self.unknown, 6)}, which the text leaves out.")
        return report(heading, lines, line_count, notes)


def _is_left_out(program: Program, ops: Ints) -> Flags:
    """Elided, or given by the name of a large constant that the file lacks."""
    numbers, texts = queries.attribute_numbers(program, ops, "value")
    missing = [number for number in np.unique(numbers[numbers >= 0]) if LEFT_OUT in spelt_out(program, texts[number])]
    return is_elided(program)[ops] | np.isin(numbers, missing)


def described(comparison: Comparison, change: Change, most: int, arrow: str = "->") -> str:
    """A line that names the first few ops or edges of a change."""

    def name_now(op: int) -> str:
        """Ops with no name of their own are numbered, so after an edit of the text a name may mean another op."""
        after = comparison.after
        now = op if change.gained else int(comparison.forward[op])
        if now >= 0:
            return thing_at(after, now).name
        name = thing_at(comparison.before, op).name
        return f"the old {name}" if name in after and after[name].name == name else name

    subjects = [f" {arrow} ".join(map(name_now, ops)) for ops in change.subjects(most)]
    if len(change.ops) > most:
        subjects.append(f"{len(change.ops) - most:,} more")
    word = change.word.replace(" edge", " edges") if len(change.ops) > 1 else change.word
    return f"{word}: {listed(subjects, most + 1)}"


def _structure_edges(program: Program) -> dict[str, Edges]:
    """As they are drawn: by style, and with those into a fetch or a return."""
    structure = program.structure
    is_in_island = structure.wrapped[structure.parent] != structure.parent % len(structure)
    values, users = flattened(structure.operands, where(program.graph.is_node | ~is_in_island))
    definers = structure.definer[values]
    drawn = (definers >= 0) & (structure.body_graph[structure.function[users]] != definers)
    edges = Edges(structure.wrapped[definers], structure.wrapped[users])
    return {kind: edges.where(drawn & is_kind) for kind, is_kind in edge_kinds(program, values, users).items()}


def _how_it_runs(module: Program) -> dict[str, str]:
    """What decides a run of HLO, beside its instructions and edges."""
    header = hlo.texts(module, module.structure.parent[hlo.entries(module)[0]])
    found = {key: header.get(key, default) for key, default in HEADER.items()}
    if found["is_scheduled"] == "true":
        talking = where(talks(module) & hlo.is_instruction(module)).tolist()
        found["schedule"] = ", ".join(hlo.opcode(module, op) for op in talking)
    return found


def _counterparts(before: Program, after: Program) -> tuple[Ints, Ints]:
    forward = _with_arguments(before, after, matching(before, after))
    backward = filled(len(after.structure) + len(after.structure.value_type))
    backward[forward[forward >= 0]] = where(forward >= 0)
    return forward, backward


@queries.per_structure
def _own_counterparts(program: Program) -> tuple[Ints, Ints]:
    return _counterparts(program, program)


def _with_arguments(before: Program, after: Program, rows: Ints) -> Ints:
    """Extend a matching of ops to the arguments of their first blocks, which are numbered after the ops."""
    old = before.structure
    new = after.structure
    owners = where((old.op_blocks.hi > old.op_blocks.lo) & (rows >= 0) & (new.op_blocks.hi > new.op_blocks.lo)[rows])
    old_blocks = old.op_blocks.items[old.op_blocks.lo[owners]]
    new_blocks = new.op_blocks.items[new.op_blocks.lo[rows[owners]]]
    these, those = paired(old.arguments, old_blocks, new.arguments, new_blocks)
    values = filled(len(old.value_type))
    values[these] = len(new) + those
    return np.concatenate([rows, values])


def _marked(program: Program, flags: Flags | None) -> Flags:
    """Per op and then per value: whether it has a mark. A last False is there for -1, which is no counterpart."""
    graph = program.graph
    marked = np.zeros(graph.size + len(program.structure.value_type) + 1, bool)
    if flags is not None:
        marked[: len(flags)] = flags
        marked[: graph.size] &= graph.is_node
    return marked


def _unmarked_there(marked: Flags, counterpart: Ints, marked_there: Flags) -> Ints:
    """Those that have a mark which their counterpart in the other program lacks."""
    things = where(marked)
    return things[~take(marked_there, take(counterpart, things))]


def _missing(edges: Edges, counterpart: Ints, others: Edges) -> Edges:
    """The edges that the other program lacks, each once and in order."""

    def numbered(before: Ints, after: Ints) -> np.ndarray:
        return before * np.int64(2**32) + after

    mapped = Edges(take(counterpart, edges.before), take(counterpart, edges.after))
    if all(map(np.array_equal, mapped, others)):  # as after most edits
        return Edges.joined()
    missing = edges.where(~is_among(numbered(*mapped), numbered(*others)))
    _, firsts = np.unique(numbered(*missing), return_index=True)
    return Edges(missing.before[firsts], missing.after[firsts])


def compare(before: Program, after: Program, *, show: Show = None) -> Comparison:
    """Compare two programs, and the answers of the analyses in `show`, which is as for `explore`.

    They may be two versions of one program, or two files; those are aligned by their ops' types and node names.
    Two constants whose values a dump leaves out are `unknown`, and the programs are then not `same`.

    >>> import tfcompkit as tk
    >>> program = tk.example("tpu_embedding.flat")
    >>> tk.compare(program, program.with_facts("LoadTPUEmbeddingAdagradParameters", must_execute=False))
    Comparison: 2 differences
      pruned: LoadTPUEmbeddingAdagradParameters
      without MustExecute: LoadTPUEmbeddingAdagradParameters
    """
    return Comparison(queries.checked(before, None), queries.checked(after, before.dialect), chosen(show, after))
