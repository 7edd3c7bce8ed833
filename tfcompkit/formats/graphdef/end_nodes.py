"""The nodes that stand for the arguments and the results of functions. A FunctionDef has only a signature for them."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tfcompkit.formats.graphdef import schema
from tfcompkit.formats.graphdef.graphs import ARGUMENTS, RESULTS, Graphs, Kind
from tfcompkit.formats.graphdef.library import Given, Library
from tfcompkit.formats.graphdef.signatures import Fault, dtypes_of
from tfcompkit.formats.graphdef.words import NO_WORD
from tfcompkit.ir.arrays import Ints, filled, ints

Side = dict[int, list[tuple[int, int]]]  # by the name of an argument, or of a result: each node's name and kind


class Groups(NamedTuple):
    """The arguments of functions, or their results. One that is a list has a node for each tensor, so maybe none."""

    graph: Ints
    name: Ints
    first: Ints  # the row of its first node
    size: Ints


def add_end_nodes(graphs: Graphs, library: Library, values: Sequence[Given], ops: Sequence[str]) -> Groups:
    """`ops` are ARGUMENTS or RESULTS. Functions that declare the same ones are worked out once."""
    host_op, device_op = ops
    words = library.definitions.words.pool
    known: dict[object, Side] = {}
    sides: dict[int, Side] = {}  # by graph

    @cache
    def kind_for(op: str, index: int, dtype: str) -> int:
        kind = Kind(op, {"index": schema.message_class("AttrValue")(i=index)})
        (kind.outputs if ops is ARGUMENTS else kind.inputs).append(dtype)
        return graphs.kinds.add(kind)

    def side_of(signature: Any, declared: Sequence[Any], given: Given, int_op: str) -> Side:
        side: Side = {}
        index = 0
        for argument in declared:
            dtypes = dtypes_of(argument, signature, given)
            name = str(argument.name)
            stem = f"{name}_RetVal" if ops is RESULTS else name
            nodes = side.setdefault(words.add(name), [])
            for place, dtype in enumerate(dtypes):
                word = words.add(f"{stem}_{place}" if len(dtypes) > 1 else stem)
                nodes.append((word, kind_for(int_op if dtype == "int32" else host_op, index, dtype)))
                index += 1
        return side

    for graph in graphs.sound():
        name = graphs.names[graph]
        function = library.functions[name]
        signature = function.signature
        declared = signature.output_arg[:] if ops is RESULTS else signature.input_arg[:]
        int_op = device_op if _has_ints_on_device(function) else host_op
        key = graph if values[graph] else (int_op, *[argument.SerializeToString() for argument in declared])
        try:
            if key not in known:
                known[key] = side_of(signature, declared, values[graph], int_op)
            sides[graph] = known[key]
        except Fault as fault:
            graphs.refuse_whole(graph, f"the function {name}: {fault}")
    return _add_sides(graphs, sides)


def _add_sides(graphs: Graphs, sides: Mapping[int, Side]) -> Groups:
    graph = np.repeat(ints([*sides]), ints([*map(len, sides.values())]))
    groups = [group for side in sides.values() for group in side.values()]
    size = ints([*map(len, groups)])
    first = len(graphs.columns.graph) + size.cumsum(dtype=np.int32) - size
    name, kind = ints([node for group in groups for node in group]).reshape(-1, 2).T
    graphs.add([np.repeat(graph, size), name, kind, filled(len(name), NO_WORD), filled(len(name))])
    return Groups(graph, ints([name for side in sides.values() for name in side]), first, size)


def _has_ints_on_device(function: Any) -> bool:
    return any(entry.key == "experimental_ints_on_device" and entry.value.b for entry in function.attr[:])
