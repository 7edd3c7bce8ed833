"""Graphs from the objects of a running TensorFlow, which is never imported from here."""

import inspect
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfcompkit.formats.graphdef.graphs import tensor_named
from tfcompkit.formats.graphdef.model import GraphDef, Names
from tfcompkit.formats.graphdef.overlay import Main
from tfcompkit.ir import syntax
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.locations import LIBRARY_FRAME
from tfcompkit.ir.structure import MUST_COMPILE

OWN_FOLDER = str(Path(__file__).parents[1])
KERAS_STEP = "one_step_on_data"  # what Keras calls the function that it runs on each batch


def from_object(thing: Any, inputs: Sequence[Any], name: str | None, tags: Names | None) -> GraphDef:
    """A GraphDef, MetaGraphDef or SavedModel message; a tf.Graph; a concrete function; or something to trace."""
    name = name or f"<{getattr(thing, '__name__', type(thing).__name__)}>"
    if hasattr(thing, "SerializeToString"):
        return GraphDef.from_content(thing.SerializeToString(), name, tags)
    if hasattr(thing, "as_graph_def"):
        return _from_graph(thing, name)
    if not hasattr(getattr(thing, "graph", None), "as_graph_def"):
        thing = _traced(thing, inputs)
    graph = thing.graph
    found = _from_graph(graph, name)
    feeds = {value.name.removesuffix(":0"): value.name for value in graph.inputs}
    fetches = {value.name.removesuffix(":0"): value.name for value in graph.outputs}
    copies = [copy for variable in graph.variables for copy in getattr(variable, "values", [variable])]  # by replica
    variables = {id(copy.handle): copy.name.removesuffix(":0") for copy in copies}
    captured = {inner.name.removesuffix(":0"): variables.get(id(outer)) for outer, inner in graph.captures}
    known = [captured.get(key) or key for key in feeds]
    feeds = {new if known.count(new) == 1 else old: value for new, (old, value) in zip(known, feeds.items())}
    homes = {inner.name: outer.device for outer, inner in graph.captures if id(outer) in variables}
    if any(not device.endswith("CPU:0") for device in homes.values()):  # the graph itself does not say
        for handle, device in homes.items():
            tensor_named(found.main, handle, name)[0].device = device
    compiled = MUST_COMPILE in thing.function_def.attr and thing.function_def.attr[MUST_COMPILE].b
    targets = [op.name for op in graph.control_outputs]
    found.beyond_nodes = Main(targets or None, feeds=feeds, fetches=fetches, must_compile=compiled)
    return found


def _traced(thing: Any, inputs: Sequence[Any]) -> Any:
    tensorflow = sys.modules.get("tensorflow")
    if not callable(thing) and hasattr(thing, "signatures"):
        raise InputError("this is a loaded SavedModel: expected its folder, or one of its .signatures")
    if not callable(thing) or tensorflow is None:
        raise InputError(
            f"a {type(thing).__name__} cannot be loaded: expected a path; MLIR, HLO or a GraphDef as text or bytes; "
            "a graph, function or Keras model of TensorFlow's; or a jitted, lowered or compiled function of JAX's"
        )
    if inspect.isfunction(thing) and KERAS_STEP in thing.__code__.co_freevars:
        thing, inputs = _keras_step(thing, inputs)
    function = thing if hasattr(thing, "get_concrete_function") else tensorflow.function(thing)
    try:
        return function.get_concrete_function(*inputs)
    except TypeError as error:
        if inputs:
            raise
        raise InputError(
            f"this function must be traced: expected example inputs, as in load(f, x, y). TensorFlow says: {error}"
        ) from None


def _keras_step(function: Any, inputs: Sequence[Any]) -> tuple[Any, list[Any]]:
    """A model's `train_function` takes a batch in Python, and calls the step. So trace that, on the type of a batch."""
    if len(inputs) != 1 or not hasattr(inputs[0], "element_spec"):
        raise InputError("this is a Keras model's step: expected a tf.data dataset or its iterator after it")
    step = inspect.getclosurevars(function).nonlocals[KERAS_STEP]
    return inspect.unwrap(step, stop=lambda inner: hasattr(inner, "get_concrete_function")), [inputs[0].element_spec]


def _is_users(file: str) -> bool:
    return not LIBRARY_FRAME.search(file) and not file.startswith(OWN_FOLDER)


def _from_graph(graph: Any, name: str) -> GraphDef:
    """A GraphDef has no stack traces, so these are taken from the graph's ops and from those of its functions."""
    found = GraphDef.from_content(graph.as_graph_def(add_shapes=True).SerializeToString(), name)
    graphs = [("", graph)]
    for function_name, function in getattr(graph, "_functions", {}).items():
        try:
            graphs.append((f"@{function_name}", function.graph))
        except (AttributeError, LookupError, ValueError):  # one that was loaded, not traced, has no graph
            continue
    for suffix, inner in graphs:
        for op in inner.get_operations() if inner is not None else ():
            frames = [frame for frame in op.traceback or () if _is_users(frame.filename)]
            if frames:
                found.frames[op.name + suffix] = f"{syntax.quote(frames[-1].filename)}:{frames[-1].lineno}:0"
    return found
