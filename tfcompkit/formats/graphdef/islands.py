"""The ops that nodes become, made for many graphs at once. Most are a TensorFlow op in an island of its own."""

from array import array

import numpy as np

from tfcompkit.formats import numbering
from tfcompkit.formats.graphdef.graphs import CONTROL, NEXT_ITERATIONS, Graphs, refusal
from tfcompkit.formats.graphdef.ops import Form
from tfcompkit.ir import syntax
from tfcompkit.ir.arrays import Ints, filled, grouped, ints, ragged, spanned, where
from tfcompkit.ir.draft import BARE, Draft
from tfcompkit.ir.op_types import SINK, SOURCE
from tfcompkit.ir.structure import ARGUMENT_CONTROLS, CONTROL_NUMBER

FedValues = dict[tuple[int, int], int]  # the value that is fed for a node's output


class Islands:
    """An op for each of `nodes`, which has the form `forms[form]`. The other nodes of the graphs get none.

    A NextIteration becomes two ops: a source, which goes first in its graph, and a sink.
    """

    def __init__(
        self, draft: Draft, graphs: Graphs, nodes: Ints, form: Ints, forms: list[Form], fed: FedValues
    ) -> None:
        self.draft = draft
        self.graphs = graphs
        self.forms = forms
        self.fed = fed
        self.form_of = filled(len(graphs.columns.graph))  # per node
        self.form_of[nodes] = form

        is_loop = graphs.is_a(*NEXT_ITERATIONS)[nodes]
        sources = nodes[is_loop]
        by_graph = np.argsort(graphs.columns.graph[np.append(sources, nodes)], kind="stable")
        # These are per op.
        self.node = np.append(sources, nodes)[by_graph]
        self.form = np.append(ints([*map(self.source_form, sources.tolist())]), form)[by_graph]
        self.is_sink = np.append(np.zeros(len(sources), bool), is_loop)[by_graph]
        # These are per node: the op that gives its outputs, and the one that takes its inputs.
        self.giver = filled(len(self.form_of))
        self.giver[self.node[~self.is_sink]] = where(~self.is_sink)
        self.taker = self.giver.copy()
        self.taker[self.node[self.is_sink]] = where(self.is_sink)

        for op in where(self.is_sink).tolist():
            self.form[op] = self.added(Form(SINK, forms[self.form[op]].attributes, [], False, []))
        self.add_results()

    def added(self, form: Form) -> int:
        self.forms.append(form)
        return len(self.forms) - 1

    def source_form(self, node: int) -> int:
        graphs = self.graphs
        edge = graphs.inputs.lo[node]
        if edge == graphs.inputs.hi[node] or graphs.edges.number[edge] == CONTROL:
            graph = graphs.names[graphs.columns.graph[node]]
            raise refusal(graphs.source, graphs.nodes(ints([node]))[0], graph, "it has no input: expected one")
        source = int(graphs.edges.source[edge])
        number = int(graphs.edges.number[edge])
        if (source, number) in self.fed:
            carried = self.draft.value_type[self.fed[source, number]]
        else:
            carried = self.forms[self.form_of[source]].results[number]
        results = [carried, self.draft.lineage.value_types.add(syntax.TOKEN), CONTROL_NUMBER]
        return self.added(Form(SOURCE, self.forms[self.form_of[node]].attributes, results, False, []))

    def add_results(self) -> None:
        lo, hi, types = ragged([form.results for form in self.forms])
        sizes = (hi - lo).take(self.form)
        self.result_hi = len(self.draft.value_type) + np.cumsum(sizes, dtype=np.int32)
        self.draft.values(array("i", types.take(spanned(lo.take(self.form), sizes)).tobytes()))
        self.result_lo = self.result_hi - sizes

        counts = ints([len(form.shapes) for form in self.forms])
        shapes = np.array([shape for form in self.forms for shape in form.shapes], object)
        noted = shapes.take(spanned((counts.cumsum() - counts).take(self.form), counts.take(self.form)))
        values = spanned(self.result_lo, counts.take(self.form))
        self.draft.lineage.noted_shapes.update(zip(values.tolist(), noted.tolist()))

    def value(self, node: int, number: int) -> int:
        if (node, number) in self.fed:
            return self.fed[node, number]
        return int(self.result_lo[self.giver[node]]) + number

    def first_operand(self, node: int) -> int:
        edges = self.graphs.edges
        edge = self.graphs.inputs.lo[node]
        return self.value(int(edges.source[edge]), int(edges.number[edge]))

    def controls(self, nodes: list[int]) -> list[int]:
        """The control values of those that have an op."""
        return [int(self.result_hi[self.giver[node]]) - 1 for node in nodes if self.giver[node] >= 0]

    def operands(self) -> tuple[Ints, Ints, Ints]:
        """Add each op's to the draft. Return where they start and end, and how many of them are controls."""
        user, source, number = self.graphs.edges
        taker = self.taker.take(user)
        giver = self.giver.take(source)
        data = where((taker >= 0) & (number != CONTROL))
        values = np.append(self.result_lo, np.int32(0)).take(giver[data]) + number[data]
        fed_nodes, fed_numbers = ints([*self.fed]).reshape(-1, 2).T
        fed = numbering.looked_up((source[data], number[data]), (fed_nodes, fed_numbers))
        values[fed >= 0] = ints([*self.fed.values()])[fed[fed >= 0]]

        controls = where((taker >= 0) & (number == CONTROL))
        controls = controls[numbering.of_rows(user[controls], source[controls]).firsts]
        self.note_argument_controls(controls[giver[controls] < 0])
        controls = controls[giver[controls] >= 0]

        sinks = where(self.is_sink)
        tokens = self.result_lo[self.giver[self.node[sinks]]] + 1
        takers = np.concatenate([sinks, taker[data], taker[controls]])
        operands = np.concatenate([tokens, values, self.result_hi[giver[controls]] - 1])
        lo, hi, uses = grouped(takers, len(self.node), operands)
        start = len(self.draft.uses)
        self.draft.uses.frombytes(uses.tobytes())
        return start + lo, start + hi, ints(np.bincount(taker[controls], minlength=len(self.node)))

    def note_argument_controls(self, edges: Ints) -> None:
        """An argument has no control value, so a control edge from one is kept in an attribute."""
        if not len(edges):
            return
        graph = self.graphs.columns.graph
        first_argument: dict[int, int] = {}
        place_of = {}
        for (node, _), value in self.fed.items():
            place_of[node] = value - first_argument.setdefault(graph[node], value)
        places: dict[int, list[int]] = {}
        for user, source in zip(self.graphs.edges.user[edges].tolist(), self.graphs.edges.source[edges].tolist()):
            if source in place_of:
                places.setdefault(self.taker[user], []).append(place_of[source])
        for op, found in places.items():
            form = self.forms[self.form[op]]
            texts = {**self.draft.lineage.attributes[form.attributes].texts, ARGUMENT_CONTROLS: str(sorted(found))}
            self.form[op] = self.added(form._replace(attributes=self.draft.attributes(texts)))

    def fill(self, rows: Ints, block: Ints, locations: Ints) -> None:
        """Write the ops into the rows of the draft that were reserved for them."""
        operand_lo, operand_hi, controls = self.operands()
        needs_island = np.array([form.needs_island for form in self.forms], bool).take(self.form)
        self.draft.fill(
            rows,
            type=ints([self.draft.lineage.op_types.add(form.type) for form in self.forms]).take(self.form),
            block=block,
            operand_lo=operand_lo,
            operand_hi=operand_hi,
            result_lo=self.result_lo,
            result_hi=self.result_hi,
            location=locations,
            offset=self.graphs.columns.offset.take(self.node),
            attributes=ints([form.attributes for form in self.forms]).take(self.form),
            waits=np.where(needs_island, controls, BARE),
        )
