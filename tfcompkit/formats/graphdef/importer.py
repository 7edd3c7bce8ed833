"""From built graphs to a program in the executor dialect: a function for each graph, around its nodes' islands."""

from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import starmap
from typing import NamedTuple

import numpy as np

from tfcompkit.formats import numbering
from tfcompkit.formats.graphdef import schema
from tfcompkit.formats.graphdef.arguments import ArgumentSpeller, Fed
from tfcompkit.formats.graphdef.bodies import function_graphs
from tfcompkit.formats.graphdef.graphs import ARGUMENTS, RESULTS, Graph, Graphs, Node, Tensor
from tfcompkit.formats.graphdef.islands import Islands
from tfcompkit.formats.graphdef.library import Library
from tfcompkit.formats.graphdef.locations import NodeLocations
from tfcompkit.formats.graphdef.ops import Form, Forms, Instance
from tfcompkit.ir import syntax
from tfcompkit.ir.arrays import Ints, ints, spanned, where
from tfcompkit.ir.draft import Draft
from tfcompkit.ir.op_types import FETCH, FUNCTION, GRAPH, MODULE, RETURN
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import UNBUILT, Lineage

GRADIENT = "tf.gradient"  # on a function
TRACING_NOTES = ("_input_shapes", "_construction_context")  # long, on every function, and of no use here
# A function that calls itself can ask for ever more instances. These are allowed beyond one for each function.
MOST_INSTANCES = 10_000
MOST_ROUNDS = 200  # in each, the instances are made that the last round asked for


class Ends(NamedTuple):
    """What a graph takes and gives: tensors by the names that the user knows, and nodes that must run."""

    feeds: Mapping[str, Tensor] = {}
    fetches: Mapping[str, Tensor] = {}
    targets: Sequence[str] = ()
    attributes: Mapping[str, str] = {}  # more for the function, as MLIR text
    is_open: bool = False  # any other node may yet be fetched


class Importer:
    def __init__(self, library: Library, frames: Mapping[str, str]) -> None:
        self.library = library
        self.frames = frames
        self.draft = Draft(Lineage(library.source))
        self.forms = Forms(library, self.draft.lineage)
        self.arguments = ArgumentSpeller(self.forms.speller, library.versions.producer)
        self.module = self.draft.block()
        self.rounds = 0
        self.unknown_ops = set[str]()

    def program(self, main: Graph, ends: Ends, only: Container[str] | None = None) -> Program:
        """`only` leaves other functions of the library out."""
        symbols = self.forms.symbols
        if only is not None:
            symbols.instances = [instance for instance in symbols.instances if instance.name in only]
        self.add(main.graphs, [Instance(symbols.fresh("main"), "", {})], ends)
        done = 0
        while instances := symbols.instances[done:]:  # their nodes may call for more
            self.add(function_graphs(self.library, [(name, given) for _, name, given in instances]), instances)
            done += len(instances)
            self.rounds += 1
        versions = self.library.versions
        numbers = {"min_consumer": f"{versions.min_consumer} : i32", "producer": f"{versions.producer} : i32"}
        texts = {"tf.versions": syntax.dictionary({"bad_consumers": "[]", **numbers})}
        self.draft.op(MODULE, -1, attributes=self.draft.attributes(texts), regions=[[self.module]])
        program = Program(*self.draft.finish())
        program.structure.link()
        return program

    def add(self, graphs: Graphs, instances: Sequence[Instance], ends: Ends | None = None) -> None:
        """Add a function for each graph, with room for the ops of its nodes, and then the ops of them all."""
        functions, islands = self.begin(graphs, instances, ends)
        results = graphs.end_nodes(RESULTS)
        own_results = graphs.split(results, zip(results.tolist(), graphs.nodes(results)))
        sizes = ints(np.bincount(graphs.columns.graph[islands.node], minlength=len(instances)))
        first_rows = np.zeros_like(sizes)
        blocks = np.zeros_like(sizes)
        for number, size in enumerate(sizes.tolist()):
            if number in functions:
                first_rows[number] = self.draft.size
                blocks[number] = functions[number].block
                self.draft.reserve(size, (), ())
                functions[number].finish(islands, own_results[number])
            else:
                self.add_declaration(instances[number], graphs.errors[number].message)
        locations = self.add_locations(graphs, instances, islands.node, where(islands.is_sink).tolist())
        islands.fill(spanned(first_rows, sizes), np.repeat(blocks, sizes), locations)
        self.unknown_ops.update(graphs.unknown_ops(graphs.sound_nodes()))

    def begin(
        self, graphs: Graphs, instances: Sequence[Instance], ends: Ends | None
    ) -> tuple[dict[int, "FunctionImporter"], Islands]:
        """Make the values of the graphs that have no error. Only a main graph has `ends`.

        Symbols and large constants are named as they are met, so this goes graph by graph.
        """
        graph, _, kind, device, _ = graphs.columns
        ordered = graphs.sound_nodes()
        is_input = graphs.is_a("Placeholder") & (ends is not None)
        outputs, fed = _fed_outputs(graphs, ends.feeds if ends else {}, ordered[is_input[ordered]])
        nodes = ordered[~(is_input | graphs.is_a(*ARGUMENTS, *RESULTS))[ordered]]
        form, firsts = numbering.of_rows(kind[nodes], device[nodes])
        models = nodes[firsts]
        new_forms = graphs.split(models, zip(graphs.kinds_of(models), graphs.devices_of(models)))

        functions = {}
        forms: list[Form] = []
        values: list[int] = []
        for number, instance in enumerate(instances):
            if not ends and self.has_too_many_instances():
                problem = f"the function {instance.name} is given ever new attributes by its own calls"
                graphs.refuse_whole(number, problem)
            if number not in graphs.errors:
                body = Graph(graphs, number, None if ends else self.library.functions[instance.name])
                function = FunctionImporter(self, body, instance.symbol, ends or self.ends_of(body), fed[number])
                functions[number] = function
                values += function.values
                forms += starmap(self.forms.of, new_forms[number])
        fed_values = dict(zip(outputs, values))
        locations = self.add_locations(graphs, instances, ints([node for node, _ in fed_values]))
        self.draft.argument_location.update(zip(values, locations.tolist()))
        is_begun = graph[nodes] <= max(functions, default=-1)
        return functions, Islands(self.draft, graphs, nodes[is_begun], form[is_begun], forms, fed_values)

    def add_locations(
        self, graphs: Graphs, instances: Sequence[Instance], nodes: Ints, sinks: Sequence[int] = ()
    ) -> Ints:
        graph, name, *_ = graphs.columns
        locations = NodeLocations(graphs.words, name[nodes], graph[nodes], instances, sinks, self.frames)
        return self.draft.lineage.locations.add_unspelt(len(nodes), locations.spell)

    def has_too_many_instances(self) -> bool:
        count = len(self.library.functions)
        return len(self.forms.symbols.instances) > count + MOST_INSTANCES or self.rounds > count + MOST_ROUNDS

    def ends_of(self, graph: Graph) -> Ends:
        """Those of a function, beyond its arguments and results."""
        values = schema.as_dict(graph.definition.attr)
        texts = {f"tf.{key}": self.forms.speller.text(values[key]) for key in values if key not in TRACING_NOTES}
        gradient = self.library.gradients.get(graph.name)
        if gradient in self.library.functions:
            texts[GRADIENT] = "@" + syntax.bare(str(gradient))
        return Ends(targets=[entry.value for entry in graph.definition.control_ret[:]], attributes=texts)

    def add_declaration(self, instance: Instance, reason: str) -> None:
        """A function that cannot be built has no body, and says why."""
        function = self.library.functions.get(instance.name) or schema.message_class("FunctionDef")()
        inputs = ["tensor<*xf32>"] * len(function.signature.input_arg)
        outputs = ["tensor<*xf32>"] * len(function.signature.output_arg)
        texts = _head(instance.symbol, inputs, outputs, is_private=True) | {UNBUILT: syntax.quote(reason)}
        self.draft.op(FUNCTION, self.module, attributes=self.draft.attributes(texts), regions=[[]])


def _fed_outputs(
    graphs: Graphs, feeds: Mapping[str, Tensor], placeholders: Ints
) -> tuple[list[tuple[int, int]], list[list[Fed]]]:
    """What becomes an argument: first the _Arg nodes, then what is fed, then the other Placeholders of a main graph.

    Return each as a node and an output's number, and each graph's in full.
    """
    arguments = graphs.end_nodes(ARGUMENTS)
    names = {(node, 0): name for node, name in zip(arguments.tolist(), graphs.names_of(arguments))}
    main = Graph(graphs, 0)
    for name, (source, number) in feeds.items():
        names[main.row_of[source], number] = name
    for node, name in zip(placeholders.tolist(), graphs.names_of(placeholders)):
        names.setdefault((node, 0), name)
    nodes = ints([node for node, _ in names])
    numbers = [number for _, number in names]
    fed = map(Fed, names.values(), graphs.names_of(nodes), graphs.kinds_of(nodes), graphs.devices_of(nodes), numbers)
    return list(names), graphs.split(nodes, fed)


class FunctionImporter:
    """One graph, on its way to being one function: all but the ops of its nodes."""

    def __init__(self, importer: Importer, graph: Graph, symbol: str, ends: Ends, fed: list[Fed]) -> None:
        self.module = importer.module
        self.draft = draft = importer.draft
        self.graph = graph
        self.symbol = symbol
        self.ends = ends
        self.fed = fed
        self.arguments = importer.arguments.of(fed, graph.definition)
        self.values = draft.typed_values(self.arguments.types, self.arguments.value_names)
        for place, shape in self.arguments.shapes.items():
            draft.lineage.noted_shapes[self.values[place]] = shape
        self.body = draft.block(self.values)
        self.block = draft.block()

    def finish(self, islands: Islands, results: list[tuple[int, Node]]) -> None:
        """Add what comes after the ops of its nodes, given its _Retval nodes and their rows."""
        draft = self.draft
        graph = self.graph
        ends = self.ends
        retvals = [node for _, node in results if node.inputs]
        fetches = {node.name: islands.first_operand(row) for row, node in results if node.inputs}
        for name, (source, number) in ends.fetches.items():
            fetches[name] = islands.value(graph.row_of[source], number)
        targets = dict.fromkeys([*ends.targets, *(name for node in retvals for name in node.control_inputs)])
        controls = islands.controls([graph.row_of[name] for name in targets if name in graph.row_of])
        draft.op(FETCH, self.block, [*fetches.values(), *controls])
        values = draft.values([draft.value_type[value] for value in fetches.values()])
        draft.op(GRAPH, self.body, (), values, regions=[[self.block]])
        draft.op(RETURN, self.body, values)

        texts = _head(self.symbol, self.arguments.types, [*map(draft.type_of, values)], is_private=bool(graph.name))
        if self.fed:
            texts["arg_attrs"] = f"[{', '.join(self.arguments.attributes)}]"
        if devices := {node.name: {"tf.device": node.device} for node in retvals if node.device}:
            texts["res_attrs"] = syntax.encode([devices.get(name, {}) for name in fetches])
        texts |= ends.attributes
        if not graph.name and (fetches or targets) and not ends.is_open:
            inputs = [each.node for each in self.fed]
            lists: dict[str, Iterable[str]] = {"control_outputs": targets, "inputs": inputs, "outputs": fetches}
            texts["tf.entry_function"] = syntax.encode({key: ",".join(names) for key, names in lists.items()})
        draft.op(FUNCTION, self.module, attributes=draft.attributes(texts), regions=[[self.body]])


def _head(symbol: str, inputs: list[str], outputs: list[str], is_private: bool) -> dict[str, str]:
    texts = {"sym_name": syntax.quote(symbol), "function_type": syntax.function_type(inputs, outputs)}
    if is_private:
        texts["sym_visibility"] = '"private"'
    return texts
