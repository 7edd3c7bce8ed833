"""From a path, bytes, text or live object to a program. Formats are told apart by content."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tfcompkit.formats import overlay
from tfcompkit.formats.content import HLO_TEXT, Content, Stored, chosen, is_stablehlo, modules_of, parts_of, path_of
from tfcompkit.formats.graphdef.live import from_object
from tfcompkit.formats.graphdef.model import GraphDef, Names
from tfcompkit.formats.hlo import overlay as hlo_overlay
from tfcompkit.formats.hlo.live import jax_text
from tfcompkit.formats.hlo.writer import to_hlo
from tfcompkit.formats.keras_tracing import is_model, needs_signatures, traced
from tfcompkit.formats.mlir.reader import read_mlir
from tfcompkit.ir.errors import InputError, Source, one_of
from tfcompkit.ir.facts import LANDMARKS
from tfcompkit.ir.matching import with_facts_of
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import checked


def load(
    source: object,
    *inputs: Any,
    feeds: Names | None = None,
    fetches: Names | None = None,
    signature: str | None = None,
    tags: Names | None = None,
    module: int | str | None = None,
    format: str | None = None,
    name: str | None = None,
    facts_from: Program | None = None,
    landmark: str | None = None,
) -> Program:
    """Read TensorFlow MLIR, a GraphDef, a MetaGraphDef, a SavedModel, HLO or StableHLO, from a path, bytes or text.

    Where Keras is installed it reads a .keras file, whose signatures are "predict", "training" and "train_step".
    It also takes TensorFlow's own objects: those messages, a tf.Graph, a concrete function, or a tf.function or Keras
    model followed by example `inputs`. From JAX it takes a lowered, exported or compiled object, or a jitted function
    and inputs. StableHLO becomes HLO as it is read, and `format="stablehlo"` asks a lowered object for that text.
    A list of HLO modules, or several in one text, are a group, with a module per device.

    Of a log, a dump folder or a file with several `modules`, `module` picks one, by its number or a part of its name.
    The format is told from the content, unless `format` says "mlir", "graphdef", "hlo" or "stablehlo".
    `landmark="before"` reads HLO whose transfers have the shapes of before July 2018; it may also be "after".
    `tags` chooses a meta graph, by default the first. For `feeds`, `fetches` and `signature`, see `GraphDef.program`.
    A string is text if it has a line break or a brace and no file has that name. `name` is what errors call it.
    A saved program comes back with its landmarks and changed facts. `facts_from` adds those of an earlier form of it.

    >>> import tfcompkit as tk
    >>> tk.load('func.func @f() { "tf.NoOp"() : () -> ()  return }')
    Program: 1 op in @f
    >>> tk.load('node { name: "idle" op: "NoOp" }')
    Program: 1 op in @main
    >>> try: tk.load('func.func @f() { return %x : tensor<f32> }')
    ... except tk.InputError as error: print(error.line, error.column, error.message)
    1 25 %x is not defined: expected a value from this function, above this op
    """
    one_of(format, (None, "mlir", "graphdef", "hlo", "stablehlo"), "a format")
    one_of(landmark, (None, *LANDMARKS["tokens"]), "a setting of the tokens landmark")
    if isinstance(source, list):
        return group_of([item if isinstance(item, Program) else load(item, landmark=landmark) for item in source])
    content = _content(source, name, module)
    # Of a Keras model, only the signature that is asked for is traced.
    is_keras = content.is_keras if isinstance(content, Content) else is_model(content)
    found = _read(content, inputs, name, tags, format, signature)
    is_hlo = isinstance(found, Source) and (format == "hlo" or (not format and HLO_TEXT.match(found.text)))
    if landmark and not is_hlo:
        raise InputError("this is not HLO: expected no landmark here, but with_landmark on the program", name)
    graph_options = {"feeds": feeds, "fetches": fetches, "signature": signature, "tags": tags}
    if isinstance(found, GraphDef):
        program = found.program(feeds=feeds, fetches=fetches, signature=None if is_keras else signature)
    elif any(option is not None for option in graph_options.values()):
        problem = "feeds, fetches, a signature and tags are for a GraphDef or SavedModel"
        raise InputError(f"this is {'HLO' if is_hlo else 'MLIR'}, and {problem}", found.name)
    elif is_hlo:
        from tfcompkit.formats.hlo.reader import read_hlo  # its patterns take a while to compile

        earlier = "today" if facts_from is None else checked(facts_from, "hlo").landmark("tokens")
        program = hlo_overlay.extracted(read_hlo(found, landmark, earlier))
    elif format == "stablehlo" or is_stablehlo(found.text):
        from tfcompkit.formats.stablehlo.reader import read_stablehlo

        program = read_stablehlo(found)
    else:
        program = overlay.extracted(read_mlir(found))
    if facts_from is not None:
        return _over_facts_of(program, checked(facts_from, program.dialect))
    if (path := path_of(source)) and not inputs:
        note_recipe(program, "load", path, {**graph_options, "module": module, "format": format, "landmark": landmark})
    return program


def _over_facts_of(program: Program, earlier: Program) -> Program:
    """Where both have a say, the program's own facts hold."""
    carried = with_facts_of(program, earlier)
    facts = overlay.with_module_part(carried.facts, overlay.of_module(program))
    for op, changes in overlay.of_ops(program).items():
        facts = facts.with_changes(int(program.structure.ops.id[op]), changes)
    if program.dialect == "hlo":
        facts = facts.with_landmark("tokens", program.landmark("tokens"))
    return replace(carried, facts=facts)


def as_program(thing: Any) -> Program:
    """A program as it is, and anything else loaded."""
    is_ours = type(thing).__module__.startswith("tfcompkit.") and not isinstance(thing, GraphDef)
    return checked(thing, None) if is_ours else load(thing)


def group_of(modules: Sequence[Program]) -> Program:
    """Their texts one after another, so that a line's number counts on from the module before."""
    if not modules:
        raise InputError("this list is empty: expected an HLO module for each device")
    names = " + ".join(module.file or "<built>" for module in modules)
    return load("".join(map(to_hlo, modules)), name=names, landmark=modules[0].landmark("tokens"))


def note_recipe(program: Program, function: str, argument: str, options: Mapping[str, object]) -> None:
    """Remember the call that gave a program, for the workbench's "copy as code"."""
    given = "".join(f", {key}={value!r}" for key, value in options.items() if value is not None)
    program.cache["recipe"] = f"tk.{function}({argument!r}{given})"


def read_graphdef(
    source: object, *inputs: Any, tags: Names | None = None, module: int | str | None = None, name: str | None = None
) -> GraphDef:
    """Like `load`, but give the graph as it is in the file, to look at its nodes and signatures or to write it back.

    >>> import tfcompkit as tk
    >>> tk.read_graphdef('node { name: "a" op: "NoOp" input: "^b" } node { name: "b" op: "NoOp" }').main.nodes
    [Node('b', NoOp), Node('a', NoOp)]
    """
    found = _read(_content(source, name, module), inputs, name, tags, "graphdef", None)
    assert isinstance(found, GraphDef)
    return found


def content_of(source: Stored, name: str | None = None, module: int | str | None = None) -> Content:
    parts = parts_of(source, name) if module is None else modules_of(source, name)
    return parts[chosen(parts, module, name or path_of(source))].read()


def _content(source: object, name: str | None, module: int | str | None) -> object:
    """What is stored is read. A live object stays as it is."""
    if isinstance(source, str | bytes | os.PathLike):
        return content_of(source, name, module)
    if module is not None:
        raise InputError(f"module= is for a file, a folder or a text, but this is a {type(source).__name__}")
    return source


def _read(
    source: object,
    inputs: tuple[Any, ...],
    name: str | None,
    tags: Names | None,
    format: str | None,
    signature: str | None,
) -> Source | GraphDef:
    if isinstance(source, GraphDef):
        return source
    if is_model(source) and needs_signatures(source, inputs, signature):
        source = traced(sys.modules["tensorflow"], source, inputs, signature, name or "<Keras model>")
        inputs = ()
    if not isinstance(source, Content):
        text = jax_text(source, inputs, as_stablehlo=format == "stablehlo") if format != "graphdef" else None
        return Source(name or "<JAX>", text) if text else from_object(source, inputs, name, tags)
    if source.is_keras and format in (None, "graphdef"):
        from tfcompkit.formats.keras import read_keras  # zipfile and tempfile take a while to import

        if tags is not None:
            raise InputError("this is a .keras file, and tags are for a SavedModel", source.name)
        assert isinstance(source.data, bytes)
        return read_keras(source.data, source.name, inputs, signature)
    if inputs:
        raise InputError(
            "example inputs are for a tf.function or a Keras model: expected options by name, such as fetches="
        )
    data, name, debug_info, meta_graph = source
    if format in ("mlir", "hlo", "stablehlo") and isinstance(data, bytes):
        raise InputError(f"expected {format.upper()} as text, but this is binary data", name)
    if isinstance(data, bytes) or (format or source.format) == "graphdef":
        return GraphDef.from_content(data or " ", name, tags, debug_info, meta_graph)
    return Source(name, data)
