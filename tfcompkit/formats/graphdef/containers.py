"""What holds a graph: a GraphDef alone, a MetaGraphDef or a SavedModel, in binary or as text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

from tfcompkit.formats.graphdef import schema
from tfcompkit.formats.graphdef.node_defs import Encoded
from tfcompkit.formats.graphdef.text import to_wire
from tfcompkit.formats.numbering import is_large
from tfcompkit.ir import syntax
from tfcompkit.ir.errors import Source
from tfcompkit.ir.locations import LIBRARY_FRAME

FIRST_FIELDS = {
    "GraphDef": ("node", "library", "versions", "version", "debug_info"),
    "MetaGraphDef": ("meta_info_def", "graph_def"),
    "SavedModel": ("saved_model_schema_version", "meta_graphs"),
}


class MetaGraph(NamedTuple):
    """A GraphDef, and what is said about it. `offsets` are where its nodes start, if it was read from text."""

    graph_def: Any
    encoded: Encoded
    tags: Sequence[str] = ()
    op_definitions: Iterable[Any] = ()
    signature_defs: Iterable[Any] = ()
    offsets: Sequence[int] = ()
    left_out: int = 0  # how many nodes of the main graph `graph_def` lacks: all or none

    def whole(self) -> Any:
        """The GraphDef with all its nodes."""
        data, container, place = self.encoded
        return _decoded(data, container)[place].graph_def if self.left_out else self.graph_def


def meta_graphs(content: bytes | str, name: str) -> list[MetaGraph]:
    """None at all if this is other binary data."""
    if isinstance(content, bytes):
        candidates = (_decoded(content, container) for container in FIRST_FIELDS)
        accepted: list[MetaGraph] = next(filter(_looks_right, candidates), [])
        return [*map(_lightened, accepted)]
    container = _container_of(content)
    data, offsets = to_wire(Source(name, content), container)
    found = []
    start = 0
    for meta_graph in _decoded(data, container):
        graph_def = meta_graph.graph_def
        stop = start + len(graph_def.node) + sum(len(function.node_def) for function in graph_def.library.function)
        found.append(_lightened(meta_graph._replace(offsets=offsets[start:stop])))
        start = stop
    return found


def tag_sets_of(content: bytes | str, name: str) -> list[Sequence[str]]:
    """Those of a SavedModel's meta graphs. Of anything else, none."""
    if isinstance(content, bytes):
        found = _decoded(content, "SavedModel")
        return [meta_graph.tags for meta_graph in found] if _looks_right(found) else []
    if _container_of(content) != "SavedModel":
        return []
    return [meta_graph.tags for meta_graph in meta_graphs(content, name)]


def _container_of(text: str) -> str:
    first = re.match(r"(?:\s++|#.*+)*+(\w*)", text)
    return next((kind for kind, fields in FIRST_FIELDS.items() if first and first[1] in fields), "GraphDef")


def _decoded(data: bytes, container: str) -> list[MetaGraph]:
    message = schema.decoded(container, data)
    if message is None:
        return []
    if container == "GraphDef":
        return [MetaGraph(message, Encoded(data))]
    found = []
    for place, meta_graph in enumerate(message.meta_graphs if container == "SavedModel" else [message]):
        info = meta_graph.meta_info_def
        tags = sorted(map(str, info.tags))
        encoded = Encoded(data, container, place)
        found.append(MetaGraph(meta_graph.graph_def, encoded, tags, info.stripped_op_list.op, meta_graph.signature_def))
    return found


def _lightened(meta_graph: MetaGraph) -> MetaGraph:
    """Decoded nodes take five times the room of their bytes, and are seldom asked for, so a large graph lets them go.

    protobuf frees a message only as a whole, so what is kept has to be copied out.
    """
    count = len(meta_graph.graph_def.node)
    if not is_large(count):
        return meta_graph
    meta_graph.graph_def.ClearField("node")
    return meta_graph._replace(
        graph_def=deepcopy(meta_graph.graph_def),
        op_definitions=[*map(deepcopy, meta_graph.op_definitions)],
        signature_defs=[*map(deepcopy, meta_graph.signature_defs)],
        left_out=count,
    )


def _looks_right(found: list[MetaGraph]) -> bool:
    """Nearly any bytes decode as some message, so look for a node or a function with a name."""
    if not found:
        return False
    graph_def = found[0].graph_def
    if graph_def.node:
        name = graph_def.node[0].op
    elif graph_def.library.function:
        name = graph_def.library.function[0].signature.name
    else:
        return bool(graph_def.versions.producer)
    return isinstance(name, str) and bool(re.fullmatch(r"[\w>.-]+", name))


def tensors_by_name(entries: Any) -> dict[str, str]:
    """Of a signature's inputs or outputs: the tensor for each name. A sparse or composite one is several."""

    def tensors(name: str, info: Any) -> Iterator[tuple[str, str]]:
        if info.name:
            yield name, info.name
        for place, (_, part) in enumerate(info.coo_sparse.ListFields()):
            yield f"{name}/{place}", part
        for place, component in enumerate(info.composite_tensor.components):
            yield from tensors(f"{name}/{place}", component)

    found: dict[str, str] = {}
    for entry in sorted(entries, key=lambda entry: str(entry.key)):
        found.update(tensors(entry.key, entry.value))
    return found


def python_frames(debug_info: Any) -> dict[str, str]:
    """For each node, as an MLIR location: the innermost frame of its stack trace that is not in TensorFlow or Keras."""
    files = enumerate(map(str, debug_info.files))
    own_files = {index: syntax.quote(file) for index, file in files if not LIBRARY_FRAME.search(file)}
    frames_by_id = schema.as_dict(debug_info.frames_by_id)

    def location(trace: Any) -> str:
        frames = [*trace.file_line_cols, *(frames_by_id[n] for n in trace.frame_id if n in frames_by_id)]
        own = [frame for frame in frames if frame.file_index in own_files]
        return f"{own_files[own[-1].file_index]}:{abs(own[-1].line)}:0" if own else ""

    by_id = {entry.key: location(entry.value) for entry in debug_info.traces_by_id}  # many nodes share a trace
    by_node = {entry.key: location(entry.value) for entry in debug_info.traces}
    by_node |= {entry.key: by_id[entry.value] for entry in debug_info.name_to_trace_id if entry.value in by_id}
    return {str(node).removesuffix("@"): text for node, text in reversed(by_node.items()) if text}
