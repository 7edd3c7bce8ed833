"""From built graphs to a program in the executor dialect: a function for each graph, and an island for each node."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tfcompkit.formats.graphdef import schema
from tfcompkit.formats.graphdef.attributes import dimensions, element
from tfcompkit.formats.graphdef.graphs import ARGUMENTS, NEXT_ITERATIONS, RESULTS, Graph, Node, Tensor, end_nodes
from tfcompkit.formats.graphdef.library import Library
from tfcompkit.formats.graphdef.ops import LEFT_OUT, Form, Forms, Instance, noted_shapes
from tfcompkit.ir import syntax
from tfcompkit.ir.draft import BARE, Draft
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.op_types import FETCH, FUNCTION, GRAPH, MODULE, RETURN, SINK, SOURCE
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import ARGUMENT_CONTROLS, CONTROL_NUMBER, UNBUILT, Lineage

PLACEHOLDERS = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault")
LAST_WITHOUT_SCALARS = 21  # up to this version of GraphDef, a Placeholder with a scalar's shape may have any
GRADIENT = "tf.gradient"  # on a function
IS_ARG = "tf._arg"  # on an argument of the main graph that is no Placeholder
TRACING_NOTES = ("_input_shapes", "_construction_context")  # long, on every function, and of no use here
MOST_INSTANCES = 10_000  # beyond one for each function; a function that calls itself can ask for ever more


class Ends(NamedTuple):
    """What a graph takes and gives: tensors by the names that the user knows, and nodes that must run."""

    feeds: Mapping[str, Tensor] = {}
    fetches: Mapping[str, Tensor] = {}
    targets: Sequence[str] = ()
    attributes: Mapping[str, str] = {}  # more for the function, as MLIR text
    is_open: bool = False  # any other node may yet be fetched


class Importer:
    """`frames` has the MLIR location of a line of Python, for "node" or "node@function"."""

    def __init__(
        self, library: Library, build: Callable[[str, Mapping[str, Any]], Graph], frames: Mapping[str, str]
    ) -> None:
        self.library = library
        self.build = build
        self.frames = frames
        self.draft = Draft(Lineage(library.source))
        self.forms = Forms(library, self.draft.lineage)
        self.module = self.draft.block()

    def program(self, main: Graph, ends: Ends, only: Container[str] | None = None) -> Program:
        """`only` leaves other functions of the library out."""
        symbols = self.forms.symbols
        if only is not None:
            symbols.instances = [instance for instance in symbols.instances if instance.name in only]
        FunctionImporter(self, main, symbols.fresh("main")).add(ends)
        for instance in symbols.instances:  # which grow as they go
            self.add_function(instance)
        versions = self.library.graph_def.versions
        numbers = {"min_consumer": f"{versions.min_consumer} : i32", "producer": f"{versions.producer} : i32"}
        texts = {"tf.versions": syntax.dictionary({"bad_consumers": "[]", **numbers})}
        self.draft.op(MODULE, -1, attributes=self.draft.attributes(texts), regions=[[self.module]])
        program = Program(*self.draft.finish())
        program.structure.link()
        return program

    def add_function(self, instance: Instance) -> None:
        try:
            if len(self.forms.symbols.instances) > len(self.library.functions) + MOST_INSTANCES:
                raise InputError(f"the function {instance.name} is given ever new attributes by its own calls")
            graph = self.build(instance.name, instance.given)
        except InputError as error:
            self.add_declaration(instance, error.message)
            return
        values = schema.as_dict(graph.definition.attr)
        texts = {f"tf.{key}": self.forms.speller.text(values[key]) for key in values if key not in TRACING_NOTES}
        gradient = self.library.gradients.get(graph.name)
        if gradient in self.library.functions:
            texts[GRADIENT] = "@" + syntax.bare(str(gradient))
        targets = [entry.value for entry in graph.definition.control_ret]
        FunctionImporter(self, graph, instance.symbol).add(Ends(targets=targets, attributes=texts))

    def add_declaration(self, instance: Instance, reason: str) -> None:
        """A function that cannot be built has no body, and says why."""
        function = self.library.functions.get(instance.name) or schema.message_class("FunctionDef")()
        inputs = ["tensor<*xf32>"] * len(function.signature.input_arg)
        outputs = ["tensor<*xf32>"] * len(function.signature.output_arg)
        texts = _head(instance.symbol, inputs, outputs, is_private=True) | {UNBUILT: syntax.quote(reason)}
        self.draft.op(FUNCTION, self.module, attributes=self.draft.attributes(texts), regions=[[]])


class FunctionImporter:
    """One graph, on its way to being one function."""

    def __init__(self, importer: Importer, graph: Graph, symbol: str) -> None:
        self.importer = importer
        self.draft = importer.draft
        self.graph = graph
        self.symbol = symbol
        self.arguments: dict[Tensor, int] = {}  # the value of each tensor that is fed
        self.replaced: dict[str, int] = {}  # the nodes that get no op since they are fed, and which argument each is
        self.results: dict[str, range] = {}  # the values that each other node gives; the last is its control

    def add(self, ends: Ends) -> None:
        draft = self.draft
        graph = self.graph
        arguments, argument_attributes = self.add_arguments(ends)
        body = draft.block(arguments)
        block = draft.block()
        self.add_nodes(block)

        retvals = [node for node in end_nodes(graph.nodes, RESULTS) if node.inputs]
        fetches = {node.name: node.inputs[0] for node in retvals} | dict(ends.fetches)
        targets = [*ends.targets, *(name for node in retvals for name in node.control_inputs)]
        fetched = self.values(fetches.values())
        draft.op(FETCH, block, fetched + self.controls(targets))
        results = draft.values([draft.value_type[value] for value in fetched])
        draft.op(GRAPH, body, (), results, regions=[[block]])
        draft.op(RETURN, body, results)

        inputs = [draft.type_of(value) for value in arguments]
        outputs = [draft.type_of(value) for value in results]
        texts = _head(self.symbol, inputs, outputs, is_private=bool(graph.name))
        if argument_attributes:
            texts["arg_attrs"] = f"[{', '.join(argument_attributes)}]"
        if devices := {node.name: {"tf.device": node.device} for node in retvals if node.device}:
            texts["res_attrs"] = syntax.encode([devices.get(name, {}) for name in fetches])
        texts |= ends.attributes
        if not graph.name and (fetches or targets) and not ends.is_open:
            fed = [name for name, _ in self.arguments]
            lists = {"control_outputs": dict.fromkeys(targets), "inputs": fed, "outputs": fetches}
            texts["tf.entry_function"] = syntax.encode({key: ",".join(names) for key, names in lists.items()})
        draft.op(FUNCTION, self.importer.module, attributes=draft.attributes(texts), regions=[[body]])

    def add_arguments(self, ends: Ends) -> tuple[range, list[str]]:
        """First the _Arg nodes, then what is fed, then the other Placeholders of a main graph."""
        graph = self.graph
        fed = {(node, 0): node.name for node in end_nodes(graph.nodes, ARGUMENTS)}
        for name, (source, number) in ends.feeds.items():
            fed[graph.by_name[source], number] = name
        if not graph.name:
            for node in graph.nodes:
                if node.kind.op == "Placeholder":
                    fed.setdefault((node, 0), node.name)

        types = [self.argument_type(node, number) for node, number in fed]
        values = self.draft.typed_values(types, [syntax.value_name(node.name) for node, _ in fed])
        given = schema.as_dict(graph.definition.arg_attr) if graph.definition else {}
        for place, (node, number) in enumerate(fed):
            noted = noted_shapes(schema.as_dict(given[place].attr) if place in given else node.kind.attributes)
            if noted[number:]:
                self.draft.lineage.noted_shapes[values[place]] = noted[number]
            self.arguments[node.name, number] = values[place]
            self.draft.argument_location[values[place]] = self.location(node.name)
            if node.op in (*ARGUMENTS, "Placeholder"):
                self.replaced[node.name] = place
        return values, self.argument_attributes([(node, name) for (node, _), name in fed.items()])

    def argument_type(self, node: Node, number: int) -> str:
        sizes = "*x"
        shape = node.kind.attributes.get("shape") if node.op in PLACEHOLDERS else None
        if shape is not None and shape.HasField("shape"):
            version = self.importer.library.graph_def.versions.producer
            if shape.shape.dim or node.op != "Placeholder" or version > LAST_WITHOUT_SCALARS:
                sizes = dimensions(shape.shape)
        return f"tensor<{sizes}{element(node.kind.outputs[number])}>"

    def argument_attributes(self, arguments: list[tuple[Node, str]]) -> list[str]:
        """A dictionary for each argument, given its node and the name that the user knows."""
        function = self.graph.definition
        given = schema.as_dict(function.arg_attr) if function else {}
        resource_ids = schema.as_dict(function.resource_arg_unique_id) if function else {}
        dictionaries = []
        for place, (node, name) in enumerate(arguments):
            texts = {"tf._user_specified_name": syntax.quote(name)}
            for entry in given[place].attr if place in given else ():
                if entry.key not in LEFT_OUT:
                    texts[f"tf.{entry.key}"] = self.importer.forms.speller.text(entry.value)
            if node.device:
                texts["tf.device"] = syntax.quote(node.device)
            if place in resource_ids:
                texts["tf._resource_arg_unique_id"] = f"{resource_ids[place]} : i64"
            if node.op in ARGUMENTS and not self.graph.name:
                texts[IS_ARG] = "true"
            if node.op == "_DeviceArg":
                texts["tf._device_arg"] = "true"
            dictionaries.append(syntax.dictionary(texts))
        return dictionaries

    def add_nodes(self, block: int) -> None:
        """A NextIteration becomes two ops: a source, which goes first, and a sink."""
        draft = self.draft
        nodes = [node for node in self.graph.nodes if node.name not in self.replaced and node.kind.op not in RESULTS]
        forms = [self.importer.forms.of(node) for node in nodes]
        for node, form in zip(nodes, forms):
            if node.kind.op in NEXT_ITERATIONS:
                self.add_source(node, form, block)
        for node, form in zip(nodes, forms):
            operands = self.values(node.inputs)
            controls = []
            attributes = form.attributes
            if node.control_inputs:
                controls = self.controls(node.control_inputs)
                attributes = self.with_argument_controls(attributes, node)
            if node.kind.op in NEXT_ITERATIONS:
                _, token, _ = self.results[node.name]
                location = self.location(f"{node.name}:sink")
                draft.op(SINK, block, [token, *operands, *controls], range(0), attributes, location, node.offset)
            else:
                results = self.results[node.name] = draft.values(form.results)
                if form.shapes:
                    draft.lineage.noted_shapes.update(zip(results, form.shapes))
                location = self.location(node.name)
                waits = len(controls) if form.needs_island else BARE
                draft.op(form.type, block, operands + controls, results, attributes, location, node.offset, (), waits)

    def add_source(self, node: Node, form: Form, block: int) -> None:
        if not node.inputs:
            self.importer.library.refuse(node, self.graph.name, "it has no input: expected one")
        source, number = node.inputs[0]
        if (source, number) in self.arguments:
            carried = self.draft.value_type[self.arguments[source, number]]
        else:
            carried = self.importer.forms.of(self.graph.by_name[source]).results[number]
        token = self.draft.lineage.value_types.add(syntax.TOKEN)
        results = self.results[node.name] = self.draft.values([carried, token, CONTROL_NUMBER])
        self.draft.op(SOURCE, block, (), results, form.attributes, self.location(node.name), node.offset)

    def values(self, tensors: Iterable[Tensor]) -> list[int]:
        fed = self.arguments
        return [fed[name, number] if (name, number) in fed else self.results[name][number] for name, number in tensors]

    def controls(self, names: Iterable[str]) -> list[int]:
        return [self.results[name][-1] for name in dict.fromkeys(names) if name in self.results]

    def with_argument_controls(self, attributes: int, node: Node) -> int:
        """An argument has no control value, so a control edge from one is kept in an attribute."""
        places = sorted({self.replaced[name] for name in node.control_inputs if name in self.replaced})
        if not places:
            return attributes
        texts = self.draft.lineage.attributes[attributes].texts
        return self.draft.attributes({**texts, ARGUMENT_CONTROLS: str(places)})

    def location(self, name: str) -> int:
        """A node's name, and inside it the line of Python that made the node, if that is known."""
        text = syntax.quote(f"{name}@{self.symbol}" if self.graph.name else name)
        frame = self.importer.frames.get(f"{name}@{self.graph.name}" if self.graph.name else name)
        locations = self.draft.lineage.locations
        locations.append(f"{text}({frame})" if frame else text)
        return len(locations) - 1


def _head(symbol: str, inputs: list[str], outputs: list[str], is_private: bool) -> dict[str, str]:
    texts = {"sym_name": syntax.quote(symbol), "function_type": syntax.function_type(inputs, outputs)}
    if is_private:
        texts["sym_visibility"] = '"private"'
    return texts
