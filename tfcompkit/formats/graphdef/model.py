"""GraphDef: one graph and its library, with what a MetaGraphDef or SavedModel says about them."""

import os
import warnings
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from tfcompkit.formats import disk, overlay
from tfcompkit.formats.graphdef import schema
from tfcompkit.formats.graphdef.bodies import function_graphs
from tfcompkit.formats.graphdef.building import main_graph
from tfcompkit.formats.graphdef.containers import MetaGraph, meta_graphs, python_frames, tensors_by_name
from tfcompkit.formats.graphdef.graphs import RESULTS, Graph, tensor_named
from tfcompkit.formats.graphdef.importer import Ends, Importer
from tfcompkit.formats.graphdef.library import Library
from tfcompkit.formats.graphdef.node_defs import Encoded
from tfcompkit.ir import syntax
from tfcompkit.ir.draft import without_collection
from tfcompkit.ir.errors import InputError, Source, one_of, printable
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import SIGNATURE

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


class GraphDef:
    """A graph as TensorFlow builds it from a GraphDef: its `main` graph, its `functions` and its `signatures`."""

    @without_collection()
    def __init__(
        self, meta_graph: MetaGraph, source: Source, tag_sets: Iterable[Sequence[str]] = ((),), debug_info: bytes = b""
    ) -> None:
        self.tag_sets = [list(tags) for tags in tag_sets]
        self.library = Library(meta_graph, source)
        self.main = main_graph(self.library)
        self._signature_defs = meta_graph.signature_defs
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
        """From a message of our own schema. It knows the custom ops that `like` does."""
        custom_ops = like.library.custom_ops.values() if like else ()
        encoded = Encoded(message.SerializeToString())
        return GraphDef(MetaGraph(message, encoded, op_definitions=custom_ops), Source(name, ""))

    @cached_property
    def frames(self) -> dict[str, str]:
        """The line of Python that made each node, where that was saved."""
        beside = schema.decoded("GraphDebugInfo", self._debug_info)
        return (python_frames(beside) if beside else {}) | python_frames(self.library.meta_graph.graph_def.debug_info)

    @cached_property
    def default_ends(self) -> Ends:
        """What is fed and fetched if neither the user nor a signature says."""
        saved = self.library.saved_main
        attributes = {SIGNATURE: syntax.quote(saved.signature)} if saved.signature else {}
        if saved.targets is not None and not saved.is_open:
            attributes["tf.entry_function"] = "{}"
        targets = [tensor_named(self.main, f"^{n}", self.library.source.name)[0].name for n in saved.targets or ()]
        return Ends({}, {}, targets, attributes, saved.is_open)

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

    @cached_property
    def signatures(self) -> dict[str, dict[str, dict[str, str]]]:
        """For each signature, its "inputs" and "outputs": the tensor for each name that its callers use."""
        return {
            entry.key: {"inputs": tensors_by_name(entry.value.inputs), "outputs": tensors_by_name(entry.value.outputs)}
            for entry in sorted(self._signature_defs, key=lambda entry: str(entry.key))
            if not str(entry.key).startswith("__saved_model_")
        }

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

        fed = {}
        for name, text in (listed["inputs"] | _labelled(feeds)).items():
            node, number = tensor_named(self.main, text, file)
            if number is None:
                raise InputError(f"'{text}' cannot be fed: expected a tensor", file)
            fed[name] = node.name, number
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
        unknown = sorted(op for op in importer.unknown_ops if f"tf.{op}" not in program.facts.by_type)
        if only is None and unknown:
            message = f"{self.library.source.name}: TensorFlow 2.22 does not know the ops {', '.join(unknown)}."
            warnings.warn(
                printable(f"{message} They are kept, and taken to have any effect and no constant inputs."),
                stacklevel=6,
            )
        return program

    def to_bytes(self) -> bytes:
        """The GraphDef alone, in the binary form."""
        return self.message.SerializeToString()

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
