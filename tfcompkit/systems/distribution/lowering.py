"""Before it places a graph, TensorFlow inlines calls, and lowers If and While to Switch and Merge.

Here that is done only where it can spread an op over several devices. Any other stays whole.
(TensorFlow's inline_function_utils.cc, lower_if_op.cc and lower_while_op.cc)
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from tfcompkit.ir import edits, queries, syntax
from tfcompkit.ir.arrays import row
from tfcompkit.ir.op_types import CALLS, ENTER, EXIT, LOOP_COND, MERGE, SWITCH, WHILE
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.ir.structure import Attributes
from tfcompkit.ir.views import Op
from tfcompkit.systems.distribution.callees import spreadable_functions
from tfcompkit.systems.distribution.graph_form import all_in_graph_form
from tfcompkit.systems.distribution.names import parsed
from tfcompkit.systems.distribution.nodes import CONTROL, NEXT_ITERATION, Edge, Names, Node, read_body
from tfcompkit.systems.distribution.placement.groups import colocated_with, is_resource
from tfcompkit.systems.distribution.writing import Writer

INDEX = "tensor<i32>"  # a Merge's second output


class Site(NamedTuple):
    """Where a function's ops are copied to. Their names start with `name`, and none starts before `waits`."""

    name: str
    request: str
    inputs: Sequence[Edge]
    waits: Sequence[Edge]


class Outcome(NamedTuple):
    """What stands for an op's outputs, and what a control edge from it waits for instead."""

    outputs: Sequence[Edge]
    done: Sequence[Edge]


def after(node: Node) -> Edge:
    return Edge(node, CONTROL)


def is_traced(op: Op) -> bool:
    """It comes from a tf.function, and not from a graph that was written node by node."""
    return bool(op.attrs.get("config_proto") or op.attrs.get("_lower_using_switch_merge"))


def inherited(request: str, callers: str) -> str:
    """The caller's request fills in what an op's own leaves open."""
    own = parsed(request)
    outer = parsed(callers)
    if not request or not callers:
        return request or callers
    return request if own is None or outer is None else str(own.filled_from(outer))


class Lowering:
    """`nodes` and `fetched` are the main function's new graph."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.lineage = program.structure.lineage
        self.asks_for_a_device = spreadable_functions(program)
        self.body = cache(lambda function: read_body(program, function))
        self.inlined = set[int]()
        main = self.body(program.graph.entry)
        self.names = Names(node.name for node in main.arguments + main.nodes)
        self.nodes = list(main.arguments)
        outcome = self.copy(program.graph.entry, Site("", "", [Edge(node, 0) for node in main.arguments], []))
        self.fetched = [*outcome.outputs, *outcome.done]

    def add(self, op_type: str, name: str, request: str, inputs: Sequence[Edge], outputs: Sequence[str]) -> Node:
        node = Node(self.names.new(name), op_type, outputs, self.lineage.add_attributes(Attributes({})), [*inputs])
        node.request = request
        self.nodes.append(node)
        self.annotate(node, device=request)
        return node

    def annotate(self, node: Node, **attributes: Any) -> None:
        old = self.lineage.attributes[node.attributes]
        texts = {key: syntax.encode(value) for key, value in attributes.items() if value not in ("", [])}
        node.attributes = self.lineage.add_attributes(old._replace(texts={**old.texts, **texts}))

    def beside(self, edge: Edge, op_type: str, name: str, others: Sequence[Edge]) -> Node:
        """An Identity or a Switch, which is colocated with its data."""
        node = self.add(op_type, name, edge.source.request, [edge, *others], [edge.type] * (1 + (op_type == SWITCH)))
        self.annotate(node, _class=[f"loc:@{edge.source.name}"])
        return node

    def joined(self, name: str, request: str, waits: Sequence[Edge]) -> list[Edge]:
        return [after(self.add("tf.NoOp", name, request, [*dict.fromkeys(waits)], []))] if waits else []

    def functions_to_inline(self, node: Node, inputs: Sequence[Edge]) -> list[int]:
        """There are none if the op stays whole."""
        op = node.thing
        if not isinstance(op, Op) or node.type not in (*CALLS, WHILE, "tf.If"):
            return []
        functions = row(self.program.graph.callees, op.index).tolist()
        if not functions or not set(functions) <= self.asks_for_a_device.keys() or op.attrs.get("_XlaMustCompile"):
            return []
        if node.type not in CALLS and not is_traced(op):
            return []
        if not self.fits(node, functions):
            return []
        if node.type == "tf.If" and syntax.element_of(inputs[0].type) != "i1":
            return []
        takes_a_placed_resource = any(is_resource(edge.type) and edge.source.request for edge in inputs)
        if takes_a_placed_resource and is_traced(op):
            return functions
        return functions if any(map(self.asks_for_a_device.get, functions)) else []

    def fits(self, node: Node, functions: Sequence[int]) -> bool:
        """Its functions take and give as many values as it does, and a loop has something to go round."""
        taken = len(node.data_inputs) - (node.type == "tf.If")
        given = [len(node.outputs), 1 if node.type == WHILE else len(node.outputs)]
        bodies = [*map(self.body, functions)]
        if node.type == WHILE and (taken != given[0] or all(map(is_resource, node.outputs))):
            return False
        return all(len(body.arguments) == taken and len(body.results) == count for body, count in zip(bodies, given))

    def copy(self, function: int, site: Site) -> Outcome:
        """A function's ops at a site. Those of the main function, whose site has no name, keep their ids."""
        body = self.body(function)
        stands_for = {node: Outcome([edge], [after(edge.source)]) for node, edge in zip(body.arguments, site.inputs)}
        twins = {node: Node(node.name, node.type, node.outputs, node.attributes) for node in body.nodes}
        for node, twin in twins.items():
            twin.name = self.names.new(f"{site.name}/{node.name}") if site.name else node.name
            twin.thing = None if site.name else node.thing
            twin.request = inherited(node.request, site.request)
            stands_for[node] = Outcome([Edge(twin, output) for output in range(len(node.outputs))], [after(twin)])
        new_name = {node.name: outcome.done[0].source.name for node, outcome in stands_for.items()}
        awaited = {edge.source for node in body.nodes for edge in node.inputs if edge.is_control}
        awaited.update(edge.source for edge in body.fetched if edge.is_control)
        has_v1_control_flow = any(node.type in (SWITCH, ENTER) for node in body.nodes)

        def outcome_of(edges: Sequence[Edge]) -> Outcome:
            data = [stands_for[edge.source].outputs[edge.output] for edge in edges if not edge.is_control]
            waits = [wait for edge in edges if edge.is_control for wait in stands_for[edge.source].done]
            return Outcome(data, [*dict.fromkeys(waits)])

        for node, twin in twins.items():
            data, waits = outcome_of(node.inputs)
            if functions := self.functions_to_inline(node, data):
                waits = [*waits, *site.waits]
                if has_v1_control_flow:  # its constants must be in the frame of its inputs, and as dead as they
                    waits += [after(self.beside(edge, "tf.Identity", f"{twin.name}/input", [])) for edge in data]
                inner = Site(twin.name, twin.request, data, self.joined(f"{twin.name}/start", twin.request, waits))
                stands_for[node] = self.lower(node, functions, inner, node in awaited)
                continue
            twin.inputs = [*data, *(waits if node.inputs else site.waits)]
            self.nodes.append(twin)
            if site.name:
                classes = [f"loc:@{new_name.get(name, name)}" for name in colocated_with(node, self.lineage)]
                assert isinstance(node.thing, Op)
                frame = f"{site.name}/{node.thing.attrs.get('frame_name')}" if node.type == ENTER else ""
                self.annotate(twin, device=twin.request, _class=classes, frame_name=frame)
        return outcome_of(body.fetched)

    def lower(self, node: Node, functions: Sequence[int], site: Site, is_awaited: bool) -> Outcome:
        assert isinstance(node.thing, Op)
        self.inlined.update(functions)
        if node.type == WHILE:
            return self.loop(node.thing.attrs, node.outputs, functions, site)
        if node.type == "tf.If":
            outputs, done = self.branches(node.outputs, functions, site, is_awaited)
        else:
            outputs, done = self.call(functions[0], site)
        if done and not is_awaited:  # whoever needs a result still needs the effects
            outputs = [Edge(self.beside(edge, "tf.Identity", f"{site.name}/output", done), 0) for edge in outputs]
        return Outcome(outputs, done or site.waits)

    def call(self, function: int, site: Site) -> Outcome:
        """Its `done` is empty if the function has no control outputs."""
        if site.waits:
            gates = [self.beside(edge, "tf.Identity", f"{site.name}/input", site.waits) for edge in site.inputs]
            site = site._replace(inputs=[Edge(gate, 0) for gate in gates])
        outputs, done = self.copy(function, site)
        return Outcome(outputs, self.joined(f"{site.name}/done", site.request, done))

    def branches(self, types: Sequence[str], functions: Sequence[int], site: Site, is_awaited: bool) -> Outcome:
        """A Switch for each input, and a Merge for each output. A pivot is alive only if its side is taken."""
        name, request, (predicate, *inputs), waits = site
        choice = self.add(SWITCH, f"{name}/switch", request, [predicate, predicate, *waits], [predicate.type] * 2)
        switches = [self.beside(edge, SWITCH, f"{name}/switch", [predicate]) for edge in inputs]
        pivots = []
        sides = []
        for function, side, output in zip(functions, ("then", "else"), (1, 0)):
            pivot = self.add("tf.Identity", f"{name}/{side}", request, [Edge(choice, output)], [predicate.type])
            taken = [Edge(switch, output) for switch in switches]
            pivots.append(Edge(pivot, 0))
            sides.append(self.call(function, Site(pivot.name, request, taken, [after(pivot)])))
        pairs = zip(sides[0].outputs, sides[1].outputs)
        merges = [self.add(MERGE, f"{name}/merge", request, pair, [one, INDEX]) for pair, one in zip(pairs, types)]
        outputs = [Edge(merge, 0) for merge in merges]
        if not (is_awaited or any(side.done for side in sides)):
            return Outcome(outputs, [])
        ends = [
            Edge(self.add("tf.Identity", f"{pivot.source}/end", request, [pivot, *side.done], [pivot.type]), 0)
            for pivot, side in zip(pivots, sides)
        ]
        return Outcome(outputs, [after(self.add(MERGE, f"{name}/done", request, ends, [predicate.type, INDEX]))])

    def loop(self, attrs: Mapping[str, Any], types: Sequence[str], functions: Sequence[int], site: Site) -> Outcome:
        """Each value goes round through a Merge, a Switch and a NextIteration. A resource only enters."""
        name, request, inputs, waits = site
        body, condition = functions
        values = []  # as the condition sees them
        merges = {}  # by place
        for place, (edge, one) in enumerate(zip(inputs, types)):
            enter = self.add(ENTER, f"{name}/enter", edge.source.request, [edge, *waits], [edge.type])
            width = attrs.get("parallel_iterations", 10)
            self.annotate(enter, frame_name=name, is_constant=is_resource(one), parallel_iterations=width)
            if not is_resource(one):
                merges[place] = self.add(MERGE, f"{name}/merge", enter.request, [Edge(enter, 0)], [one, INDEX])
            values.append(Edge(merges.get(place, enter), 0))

        first = min(merges)
        test = self.call(condition, Site(f"{name}/cond", request, values, [after(merges[first])]))
        go = self.add(LOOP_COND, f"{name}/LoopCond", request, [*test.outputs, *test.done], ["tensor<i1>"])
        outputs = list(inputs)
        exits = []
        for place, merge in merges.items():
            pair = [types[place]] * 2
            switch = self.add(SWITCH, f"{name}/switch", merge.request, [values[place], Edge(go, 0)], pair)
            exits.append(self.add(EXIT, f"{name}/exit", merge.request, [Edge(switch, 0)], pair[:1]))
            values[place] = Edge(switch, 1)
            outputs[place] = Edge(exits[-1], 0)

        pivot = self.add("tf.Identity", f"{name}/body", request, [values[first]], [types[first]])
        results, done = self.call(body, Site(pivot.name, request, values, [after(pivot)]))
        for place, merge in merges.items():
            taken = [results[place], *(done or [after(pivot)])]
            merge.inputs.append(Edge(self.add(NEXT_ITERATION, f"{name}/next", merge.request, taken, [types[place]]), 0))
        return Outcome(outputs, [*map(after, exits)])


@per_program
def lowered(program: Program) -> Program:
    """The program itself if nothing is inlined. The ops of a function are named for their caller, as in "call/Exp"."""
    if not spreadable_functions(program):
        return program
    graphs = all_in_graph_form(program)
    lowering = Lowering(graphs)
    if not lowering.inlined:
        return program
    result = Writer(graphs, lowering.nodes, fetched=lowering.fetched).program
    for function in lowering.inlined:  # nothing may call it now, and it must not pass for the main function
        if queries.attribute(graphs, function, "sym_visibility") != "private":
            result = edits.with_attributes(result, result[Op(graphs, function)].index, {"sym_visibility": "private"})
    return result
