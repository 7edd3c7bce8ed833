"""GraphDef: one graph and its library, with what a MetaGraphDef or SavedModel says about them."""

import os
import warnings
from collections.abc import Container, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Any

from tfcompkit.formats import disk, overlay
from tfcompkit.formats.graphdef import schema
from tfcompkit.formats.graphdef.bodies import function_graphs
from tfcompkit.formats.graphdef.building import main_graph
from tfcompkit.formats.graphdef.containers import MetaGraph, meta_graphs, python_frames, tensors_by_name
from tfcompkit.formats.graphdef.graphs import RESULTS, Graph, Tensor, tensor_named
from tfcompkit.formats.graphdef.importer import Ends, Importer
from tfcompkit.formats.graphdef.library import Library
from tfcompkit.formats.graphdef.node_defs import Encoded
from tfcompkit.formats.graphdef.overlay import held_ops, update_holder, with_resource_ids
from tfcompkit.ir import registry, syntax
from tfcompkit.ir.draft import without_collection
from tfcompkit.ir.errors import InputError, Source, one_of, printable
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import MUST_COMPILE, SIGNATURE

Names = Iterable[str] | Mapping[str, str] | str


def _names(given: object) -> list[str]:
    names: list[Any] = list(given) if isinstance(given, list | tuple | set) else [given]
    if odd := [name for name in names if not isinstance(name, str)]:
        raise InputError(f"{odd[0]!r} is not a name: expected a string, or a list of them")
    return names


def _labelled(given: Names | None) -> dict[str, str]:
    """Tensors by the names that they are to have in the program."""
    if given is None:
        return {}
    if isinstance(given, Mapping):
        return dict(given)
    return {name.removesuffix(":0"): name for name in _names(given)}


def _signatures(meta_graph: MetaGraph) -> dict[str, dict[str, dict[str, str]]]:
    return {
        entry.key: {"inputs": tensors_by_name(entry.value.inputs), "outputs": tensors_by_name(entry.value.outputs)}
        for entry in sorted(meta_graph.signature_defs, key=lambda entry: str(entry.key))
        if not str(entry.key).startswith("__saved_model_")
    }


class GraphDef:
    """A graph as TensorFlow builds it from a GraphDef: its `main` graph, its `functions` and its `signatures`."""

    @without_collection()
    def __init__(
        self, meta_graph: MetaGraph, source: Source, tag_sets: Iterable[Sequence[str]] = ((),), debug_info: bytes = b""
    ) -> None:
        self.tag_sets = [list(tags) for tags in tag_sets]
        self.library = Library(meta_graph, source)
        self.library.custom_ops |= held_ops(meta_graph.graph_def, source.name)
        self.main = main_graph(self.library)
        self.beyond_nodes = self.library.saved_main
        if signatures := _signatures(meta_graph):
            self.beyond_nodes = self.beyond_nodes._replace(signatures=signatures)
        self._debug_info = debug_info

    @staticmethod
    def from_content(
        content: bytes | str, name: str, tags: Names | None = None, debug_info: bytes = b"", place: int | None = None
    ) -> "GraphDef":
        """`place` picks a meta graph by its number, as `tags` does by its tags."""
        found = meta_graphs(content, name)
        if not found:
            problem = "expected a GraphDef, MetaGraphDef or SavedModel, but this is other binary data, or is cut off"
            raise InputError(problem, name)
        candidates = found if place is None else [found[place]]
        offered = [list(meta_graph.tags) for meta_graph in candidates]
        wanted = offered[0]
        if tags is not None:
            wanted = sorted(_names(tags.split(",") if isinstance(tags, str) else tags))
        if wanted not in offered:
            raise InputError(f"no meta graph has the tags {wanted}: expected one of {offered}", name)
        source = Source(name, content if isinstance(content, str) else "")
        tag_sets = [meta_graph.tags for meta_graph in found]
        return GraphDef(candidates[offered.index(wanted)], source, tag_sets, debug_info)

    @staticmethod
    def from_message(message: Any, name: str, like: "GraphDef | None" = None) -> "GraphDef":
        """From a message of our own schema. It has the custom ops, signatures, feeds and fetches of `like`."""
        custom_ops = like.library.custom_ops.values() if like else ()
        encoded = Encoded(message.SerializeToString())
        graph = GraphDef(MetaGraph(message, encoded, op_definitions=custom_ops), Source(name, ""))
        if like:
            graph.beyond_nodes = like.beyond_nodes
        return graph

    @cached_property
    def frames(self) -> dict[str, str]:
        """The line of Python that made each node, where that was saved."""
        beside = schema.decoded("GraphDebugInfo", self._debug_info)
        return (python_frames(beside) if beside else {}) | python_frames(self.library.meta_graph.graph_def.debug_info)

    @property
    def default_ends(self) -> Ends:
        """What is fed and fetched if neither the user nor a signature says."""
        saved = self.beyond_nodes
        attributes = {SIGNATURE: syntax.quote(saved.signature)} if saved.signature else {}
        if saved.must_compile:
            attributes[f"tf.{MUST_COMPILE}"] = "true"
        if saved.targets is not None and not saved.is_open:
            attributes["tf.entry_function"] = "{}"
        targets = [tensor_named(self.main, f"^{n}", self.library.source.name)[0].name for n in saved.targets or ()]
        return Ends(
            self._tensors(saved.feeds, "fed"),
            self._tensors(saved.fetches, "fetched"),
            targets,
            attributes,
            saved.is_open,
        )

    def _tensors(self, texts: Mapping[str, str], use: str) -> dict[str, Tensor]:
        file = self.library.source.name
        found = {}
        for name, text in texts.items():
            node, number = tensor_named(self.main, text, file)
            if number is None:
                raise InputError(f"'{text}' cannot be {use}: expected a tensor", file)
            found[name] = node.name, number
        return found

    @property
    def message(self) -> Any:
        """The protocol buffer itself. A node's attributes are still bytes in it."""
        return self.library.graph_def

    @cached_property
    def reachable_functions(self) -> dict[str, Any]:
        """The FunctionDef of each function that the main graph can come to."""
        return self.library.reachable_functions()

    @property
    def functions(self) -> list[str]:
        return list(self.library.functions)

    def function(self, name: str) -> Graph:
        """A function's body, with a node for each argument and result. It raises if TensorFlow could not build it."""
        if name not in self._bodies:
            raise function_graphs(self.library, [(name, {})]).errors[0]
        body = self._bodies[name]
        if body.number in body.graphs.errors:
            raise body.graphs.errors[body.number]
        return body

    @cached_property
    def _bodies(self) -> dict[str, Graph]:
        functions = self.library.functions
        graphs = function_graphs(self.library, [(name, {}) for name in functions])
        return {name: Graph(graphs, number, functions[name]) for number, name in enumerate(functions)}

    @property
    def signatures(self) -> dict[str, dict[str, dict[str, str]]]:
        """For each signature, its "inputs" and "outputs": the tensor for each name that its callers use."""
        return dict(self.beyond_nodes.signatures)

    def _ends(self, feeds: Names | None, fetches: Names | None, signature: str | None) -> Ends:
        file = self.library.source.name
        if signature is None and feeds is None and fetches is None:
            if not self.signatures:
                return self.default_ends
            signature = "serving_default" if "serving_default" in self.signatures else next(iter(self.signatures))
        listed: dict[str, dict[str, str]] = {"inputs": {}, "outputs": {}}
        if signature is not None:
            if not self.signatures:
                raise InputError("there is no signature here: expected a SavedModel or MetaGraphDef that has one", file)
            one_of(signature, self.signatures, "a signature of this model")
            listed = self.signatures[signature]

        fed = self._tensors(listed["inputs"] | _labelled(feeds), "fed")
        fetched = {}
        targets = []
        for name, text in (listed["outputs"] if fetches is None else _labelled(fetches)).items():
            node, number = tensor_named(self.main, text, file)
            if number is not None:
                fetched[name] = node.name, number
            elif node.op not in RESULTS:
                targets.append(node.name)
        return Ends(fed, fetched, targets, {SIGNATURE: syntax.quote(str(signature))} if signature else {})

    def program(
        self, *, feeds: Names | None = None, fetches: Names | None = None, signature: str | None = None
    ) -> Program:
        """Import it, as `load` does. The main graph becomes the function `main`.

        `feeds` and `fetches` name tensors ("node" or "node:1"); a fetch may also be a node to run ("^node"). With
        neither, they come from `signature`, by default "serving_default" or else the first. Each Placeholder is an
        argument, fed or not.
        """
        return self.imported(self._ends(feeds, fetches, signature), None)

    @cached_property
    def reachable_program(self) -> Program:
        """With nothing fed or fetched, and only the functions that the main graph can come to."""
        return self.imported(Ends(), self.reachable_functions)

    @without_collection()
    def imported(self, ends: Ends, only: Container[str] | None) -> Program:
        """`only` leaves the other functions of the library out."""
        importer = Importer(self.library, self.frames)
        program = importer.program(self.main, ends, only)
        program = overlay.extracted(replace(program, facts=self.library.facts))
        program = with_resource_ids(program, self.beyond_nodes.resource_ids)
        unknown = sorted(op for op in importer.unknown_ops if f"tf.{op}" not in program.facts.by_type)
        if only is None and unknown:
            message = f"{self.library.source.name}: TensorFlow 2.22 does not know the ops {', '.join(unknown)}."
            warnings.warn(
                printable(f"{message} They are kept, and taken to have any effect and no constant inputs."),
                stacklevel=6,
            )
        return program

    def to_bytes(self) -> bytes:
        """The GraphDef in the binary form, with a holder for what else decides answers, such as its signatures."""
        message = self.message
        ops = [op for name, op in self.library.custom_ops.items() if registry.signature(f"tf.{name}") is None]
        if ops or self.beyond_nodes != self.library.saved_main:
            message = deepcopy(message)
            update_holder(message, self.beyond_nodes, ops)
        return message.SerializeToString()

    def to_text(self) -> str:
        from google.protobuf import text_format

        message = schema.decoded("GraphDef", self.to_bytes(), whole=True)
        size = message and message.ByteSize()
        if message is not None:
            message.DiscardUnknownFields()
        if message is None or message.ByteSize() != size:
            problem = "this graph has fields that TensorFlow 2.22 lacks, and text would lose them"
            raise InputError(f"{problem}: expected a name that ends in .pb")
        return text_format.MessageToString(message)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the GraphDef: as text if the name ends in .pbtxt, else binary; gzipped if .gz follows."""
        is_text = disk.is_named(path, ".pbtxt")
        disk.write(path, self.to_text().encode() if is_text else self.to_bytes())

    def __repr__(self) -> str:
        signatures = printable(f", signatures {', '.join(self.signatures)}") if self.signatures else ""
        return f"GraphDef: {len(self.main.rows):,} nodes, {len(self.functions):,} functions{signatures}"
