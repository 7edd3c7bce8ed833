"""GraphDef: one graph and its library, with what a MetaGraphDef or SavedModel says about them."""

import os
import re
import warnings
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from tfcompkit.formats import disk
from tfcompkit.formats.graphdef import overlay, schema
from tfcompkit.formats.graphdef.graphs import RESULTS, Graph, Tensor, tensor_named
from tfcompkit.formats.graphdef.importer import Ends, Importer
from tfcompkit.formats.graphdef.library import Library
from tfcompkit.formats.graphdef.text import to_wire
from tfcompkit.ir import syntax
from tfcompkit.ir.draft import without_collection
from tfcompkit.ir.errors import InputError, Source, one_of, printable
from tfcompkit.ir.locations import LIBRARY_FRAME
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import SIGNATURE

Names = Iterable[str] | Mapping[str, str] | str
FIRST_FIELDS = {
    "GraphDef": ("node", "library", "versions", "version", "debug_info"),
    "MetaGraphDef": ("meta_info_def", "graph_def"),
    "SavedModel": ("saved_model_schema_version", "meta_graphs"),
}


def _names(given: object) -> list[str]:
    names: list[Any] = list(given) if isinstance(given, list | tuple | set) else [given]
    if odd := [name for name in names if not isinstance(name, str)]:
        raise InputError(f"{odd[0]!r} is not a name: expected a string, or a list of them")
    return names


def _looks_right(graph_def: Any) -> bool:
    """Nearly any bytes decode as some message, so look for a node or a function with a name."""
    names = [node.op for node in graph_def.node[:1]] or [f.signature.name for f in graph_def.library.function[:1]]
    return all(isinstance(name, str) and re.fullmatch(r"[\w>.-]+", name) for name in names) and bool(
        names or graph_def.versions.producer
    )


def _meta_graphs(data: bytes, kinds: Iterable[str], trusted: bool) -> Sequence[Any]:
    for kind in kinds:
        if (message := schema.decoded(kind, data)) is not None:
            found = (
                message.meta_graphs if kind == "SavedModel" else [message if kind == "MetaGraphDef" else _Bare(message)]
            )
            if found and (trusted or _looks_right(found[0].graph_def)):
                return found
    return []


def holds_a_graph(data: bytes) -> bool:
    return bool(_meta_graphs(data, FIRST_FIELDS, trusted=False))


def _tag_sets(meta_graphs: Sequence[Any]) -> list[list[str]]:
    return [sorted(map(str, option.meta_info_def.tags)) for option in meta_graphs]


def tag_sets_of(content: bytes | str, name: str) -> list[list[str]]:
    """Those of a SavedModel's meta graphs. Of anything else, none."""
    if isinstance(content, bytes):
        return _tag_sets(_meta_graphs(content, ["SavedModel"], trusted=False))
    if _kind_of_text(content) != "SavedModel":
        return []
    return _tag_sets(_meta_graphs(to_wire(Source(name, content), "SavedModel")[0], ["SavedModel"], trusted=True))


def _kind_of_text(text: str) -> str:
    first = re.match(r"(?:\s++|#.*+)*+(\w*)", text)
    return next((kind for kind, fields in FIRST_FIELDS.items() if first and first[1] in fields), "GraphDef")


class _Bare:
    """Stands in for the MetaGraphDef of a GraphDef that came alone, without copying it into one."""

    def __init__(self, graph_def: Any) -> None:
        self.graph_def, self.signature_def = graph_def, ()
        self.meta_info_def = schema.message_class("MetaGraphDef_MetaInfoDef")()


def _tensor_names(name: str, info: Any) -> Iterator[tuple[str, str]]:
    parts = [value for _, value in info.coo_sparse.ListFields()]
    yield from [(name, info.name)] if info.name else ((f"{name}/{n}", part) for n, part in enumerate(parts))
    for n, component in enumerate(info.composite_tensor.components):
        yield from _tensor_names(f"{name}/{n}", component)


class GraphDef:
    """A graph as TensorFlow builds it from a GraphDef: its `main` graph, its `functions` and its `signatures`."""

    @without_collection()
    def __init__(
        self,
        content: bytes | str,
        name: str,
        tags: Names | None = None,
        debug_info: bytes = b"",
        place: int | None = None,
    ) -> None:
        """`place` picks a meta graph by its number, as `tags` does by its tags."""
        source, offsets, kinds = Source(name, content if isinstance(content, str) else ""), list[int](), [*FIRST_FIELDS]
        if isinstance(content, str):
            kinds = [_kind_of_text(content)]
            content, offsets = to_wire(source, kinds[0])
        options = _meta_graphs(content, kinds, trusted=bool(source.text))
        if not options:
            raise InputError(
                "expected a GraphDef, MetaGraphDef or SavedModel, but this is other binary data, or is cut off", name
            )
        self.tag_sets = _tag_sets(options)
        offered = self.tag_sets if place is None else [self.tag_sets[place]]
        wanted = offered[0] if tags is None else sorted(_names(tags.split(",") if isinstance(tags, str) else tags))
        if wanted not in offered:
            raise InputError(f"no meta graph has the tags {wanted}: expected one of {offered}", name)
        place = self.tag_sets.index(wanted) if place is None else place
        sizes = [
            len(o.graph_def.node) + sum(len(f.node_def) for f in o.graph_def.library.function)
            for o in options[: place + 1]
        ]
        self._meta, self._debug_info, self.frames = options[place], debug_info, dict[str, str]()
        offsets = offsets[sum(sizes[:-1]) : sum(sizes)]
        self.library = Library(self._meta.graph_def, self._meta.meta_info_def.stripped_op_list.op, source, offsets)
        self._built: dict[str, Graph] = {}
        self.main = self.library.main()

    @staticmethod
    def from_message(message: Any, name: str, like: "GraphDef | None" = None) -> "GraphDef":
        """From a message of our own schema. It knows the custom ops that `like` does."""
        graph = GraphDef.__new__(GraphDef)
        graph.tag_sets, graph._meta, graph._debug_info, graph.frames = [[]], _Bare(message), b"", {}
        graph.library = Library(message, like.library.custom_ops.values() if like else (), Source(name, ""), [])
        graph._built, graph.main = {}, graph.library.main()
        return graph

    @cached_property
    def default_ends(self) -> Ends:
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
        if name not in self._built:
            self._built[name] = self.library.function(name, {})
        return self._built[name]

    @cached_property
    def signatures(self) -> dict[str, dict[str, dict[str, str]]]:
        """For each signature, its "inputs" and "outputs": the tensor for each name that its callers use."""
        return {
            entry.key: {
                side: dict(
                    pair
                    for item in sorted(getattr(entry.value, side), key=lambda item: str(item.key))
                    for pair in _tensor_names(item.key, item.value)
                )
                for side in ("inputs", "outputs")
            }
            for entry in sorted(self._meta.signature_def, key=lambda entry: str(entry.key))
            if not str(entry.key).startswith("__saved_model_")
        }

    def _ends(self, feeds: Names | None, fetches: Names | None, signature: str | None) -> Ends:
        def named(given: Names | None) -> dict[str, str]:
            if isinstance(given, Mapping):
                return dict(given)
            return {name.removesuffix(":0"): name for name in _names(() if given is None else given)}

        if signature is None and feeds is None and fetches is None:
            if not self.signatures:
                return self.default_ends
            signature = "serving_default" if "serving_default" in self.signatures else next(iter(self.signatures))
        if signature is not None:
            if not self.signatures:
                raise InputError(
                    "there is no signature here: expected a SavedModel or MetaGraphDef that has one",
                    self.library.source.name,
                )
            one_of(signature, self.signatures, "a signature of this model")
        listed = self.signatures[signature] if signature else {"inputs": {}, "outputs": {}}
        tensors: list[dict[str, Tensor]] = [{}, {}]
        targets = []
        for side, given in enumerate(
            (listed["inputs"] | named(feeds), listed["outputs"] if fetches is None else named(fetches))
        ):
            for name, text in given.items():
                node, number = tensor_named(self.main, text, self.library.source.name)
                if number is not None:
                    tensors[side][name] = node.name, number
                elif side == 0:
                    raise InputError(f"'{text}' cannot be fed: expected a tensor", self.library.source.name)
                elif node.op not in RESULTS:
                    targets.append(node.name)
        return Ends(tensors[0], tensors[1], targets, {SIGNATURE: syntax.quote(str(signature))} if signature else {})

    def _read_frames(self) -> None:
        """The innermost frame of each node's stack trace that is not in TensorFlow or Keras themselves."""
        for info in filter(None, (self._meta.graph_def.debug_info, schema.decoded("GraphDebugInfo", self._debug_info))):
            frames, by_id = schema.as_dict(info.frames_by_id), schema.as_dict(info.traces_by_id)
            traces = schema.as_dict(info.traces) | {
                e.key: by_id[e.value] for e in info.name_to_trace_id if e.value in by_id
            }
            files = [str(file) for file in info.files]
            for key, trace in traces.items():
                places = [*trace.file_line_cols, *(frames[number] for number in trace.frame_id if number in frames)]
                places = [
                    place
                    for place in places
                    if 0 <= place.file_index < len(files) and not LIBRARY_FRAME.search(files[place.file_index])
                ]
                if places:
                    self.frames.setdefault(
                        str(key).removesuffix("@"),
                        f"{syntax.quote(files[places[-1].file_index])}:{abs(places[-1].line)}:0",
                    )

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
        return self.imported(Ends(), self.reachable_functions)

    @without_collection()
    def imported(self, ends: Ends, only: Container[str] | None) -> Program:
        built = [self.main]
        self._read_frames()

        def build(name: str, given: Mapping[str, Any]) -> Graph:
            built.append(self.library.function(name, given) if given else self.function(name))
            return built[-1]

        program = Importer(self.library, build, self.frames).program(self.main, ends, only)
        program = overlay.extracted(program, self.library.facts)
        unknown = sorted({op for graph in built for op in graph.unknown_ops if f"tf.{op}" not in program.facts.by_type})
        if only is None and unknown:
            message = f"{self.library.source.name}: TensorFlow 2.22 does not know the ops {', '.join(unknown)}."
            warnings.warn(
                printable(f"{message} They are kept, and taken to have any effect and no constant inputs."),
                stacklevel=6,
            )
        return program

    def to_bytes(self) -> bytes:
        """The GraphDef alone, in the binary form."""
        return self._meta.graph_def.SerializeToString()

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
        signatures = printable(f", signatures {', '.join(self.signatures)}") * bool(self.signatures)
        return f"GraphDef: {len(self.main.nodes):,} nodes, {len(self.functions):,} functions{signatures}"
