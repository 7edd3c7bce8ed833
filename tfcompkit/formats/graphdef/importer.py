"""From built graphs to a program in the executor dialect: a function for each graph, and an island for each node."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from itertools import accumulate, chain, compress
from operator import add, itemgetter, sub
from typing import Any, NamedTuple

from tfcompkit.formats.graphdef import schema
from tfcompkit.formats.graphdef.attributes import Speller, dimensions, element, tensor_type
from tfcompkit.formats.graphdef.graphs import ARGUMENTS, NEXT_ITERATIONS, RESULTS, Graph, Kind, Node, index_of
from tfcompkit.formats.graphdef.library import Library
from tfcompkit.formats.graphdef.signatures import OUTPUT_TYPES
from tfcompkit.ir import registry, syntax
from tfcompkit.ir.draft import BARE, Draft, Memo
from tfcompkit.ir.errors import InputError, did_you_mean
from tfcompkit.ir.op_types import FETCH, FUNCTION, GRAPH, MODULE, RETURN, SINK, SOURCE
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import ARGUMENT_CONTROLS, CONTROL_NUMBER, UNBUILT, Lineage

Tensor = tuple[str, int]
Place = tuple[int, int]  # a tensor whose node is given by its place in the graph
NOT_RUN = (*ARGUMENTS, "Placeholder")  # if they are fed
PLACEHOLDERS = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault")
LAST_WITHOUT_SCALARS = 21  # up to this version of GraphDef, a Placeholder with a scalar's shape may have any
SPECIAL = frozenset((*NOT_RUN, *RESULTS, *NEXT_ITERATIONS))
EXECUTOR_OPS = {
    **{prefix + name: name for name in ("Switch", "Merge", "Enter", "Exit") for prefix in ("", "Ref")},
    **{name: name for name in ("_SwitchN", "LoopCond", "ControlTrigger")},
}
CONTROL_FLOW = ("If", "Case", "While")
GRADIENT, IS_ARG = "tf.gradient", "tf._arg"  # on a function; on an argument of the main graph that is no Placeholder
TRACING_NOTES = ("_input_shapes", "_construction_context")  # long, on every function, and of no use here
LEFT_OUT = ("", "_output_shapes", OUTPUT_TYPES)  # of a node's attributes
# A SavedModel leaves out attributes that have their default value, and MLIR insists on these.
DEFAULTS = {
    "StatefulPartitionedCall": dict.fromkeys(("config", "config_proto", "executor_type"), '""'),
    **{op: {"is_constant": "false", "parallel_iterations": "10 : i64"} for op in ("Enter", "RefEnter")},
}


class Ends(NamedTuple):
    """What a graph takes and gives: tensors by the names that the user knows, and nodes that must run."""

    feeds: Mapping[str, Tensor] = {}
    fetches: Mapping[str, Tensor] = {}
    targets: Sequence[str] = ()
    attributes: Mapping[str, str] = {}  # more for the function, as MLIR text
    is_open: bool = False  # any other node may yet be fetched


class Form(NamedTuple):
    """What a node of some kind becomes, on some device."""

    type: int
    attributes: int
    results: list[int]  # their types, and last the control's
    waits: int  # 0 if it goes into an island


NO_FORM = Form(0, 0, [], BARE)


def _argument_type(version: int, kind: Kind, number: int) -> str:
    shape = kind.attributes.get("shape") if kind.op in PLACEHOLDERS else None
    is_old = kind.op == "Placeholder" and version <= LAST_WITHOUT_SCALARS
    known = shape is not None and shape.HasField("shape") and (shape.shape.dim or not is_old)
    return f"tensor<{dimensions(shape.shape) if known and shape else '*x'}{element(kind.outputs[number])}>"


class Importer:
    """`frames` has the MLIR location of a line of Python, for "node" or "node@function"."""

    def __init__(
        self, library: Library, build: Callable[[str, Mapping[str, Any]], Graph], frames: Mapping[str, str]
    ) -> None:
        self.library, self.build, self.frames = library, build, frames
        self.lineage = Lineage(library.source)
        self.draft, self.speller = Draft(self.lineage), Speller(self.symbol, self.lineage.blobs)
        self.pending: list[tuple[str, str, dict[str, Any]]] = [(name, name, {}) for name in library.functions]
        self.symbols = {(name, ()): name for name in library.functions}
        self.taken = {*library.functions}
        self.spoken_for = set[str]()
        self.forms = Memo(self.form)
        self.argument_types = Memo(lambda tensor: _argument_type(library.graph_def.versions.producer, *tensor))

    def symbol(self, reference: Any) -> str:
        """A function is one of its own for each set of attributes that it is given, as in TensorFlow's cache."""
        name, given = str(reference.name), schema.as_dict(reference.attr)
        key: Any = name, tuple(sorted((key, value.SerializeToString()) for key, value in given.items()))
        if key not in self.symbols and self.takes_plain_name(name, given):
            self.symbols[key] = name
            self.spoken_for.add(name)
        elif key not in self.symbols:
            self.symbols[key] = self.fresh(name)
            self.pending.append((self.symbols[key], name, given))
        return self.symbols[key]

    def takes_plain_name(self, name: str, given: Mapping[str, Any]) -> bool:
        """Attributes that start with `_` change no body, so they call for no copy unless another caller differs."""
        is_alike = name in self.library.functions and all(key[:1] == "_" for key in given)
        return is_alike and name not in self.spoken_for and name not in self.library.plainly_named

    def declared(self, name: str) -> list[str]:
        """A function's own attributes. Their values go into the body that each of its callers gets."""
        function = self.library.functions.get(name)
        return [attribute.name for attribute in function.signature.attr] if function else []

    def fresh(self, name: str) -> str:
        symbol = next(
            symbol for n in range(len(self.taken) + 1) if (symbol := name + f"_{n}" * bool(n)) not in self.taken
        )
        self.taken.add(symbol)
        return symbol

    def form(self, placed: tuple[Kind, str]) -> Form:
        kind, device = placed
        op, values = kind.op.removeprefix("Stateless") if kind.op[9:] in CONTROL_FLOW else kind.op, kind.attributes
        op_type = f"tf_executor.{EXECUTOR_OPS[op]}" if op in EXECUTOR_OPS else f"tf.{op}"
        texts = {key: self.speller.text(value) for key, value in values.items() if key not in LEFT_OUT}
        for key, value in values.items():
            texts |= self.speller.given_attributes(key, value, self.declared)
        if kind.op in self.library.functions:
            entries = [{"key": key, "value": value} for key, value in values.items() if key[:1] != "_"]
            callee = self.symbol(schema.message_class("NameAttrList")(name=kind.op, attr=entries))
            op_type, texts["f"] = "tf.LegacyCall", "@" + syntax.bare(callee)
        elif op in CONTROL_FLOW:
            texts["is_stateless"] = syntax.encode(op != kind.op)
        texts = DEFAULTS.get(op, {}) | texts
        found, ports = registry.signature(op_type), [size for _, size in kind.ports.values()]
        for key, sizes in (("operandSegmentSizes", kind.input_sizes), ("resultSegmentSizes", ports)):
            if (found and key in found.attributes) or (op in ("ParseExample", "ParseExampleV2") and sizes is ports):
                texts[key] = f"array<i32: {', '.join(map(str, sizes))}>"
        texts |= {"device": syntax.quote(device)} if device else {}
        types = [f"tensor<*x{element(dtype)}>" for dtype in kind.outputs]
        if op == "Const" and "value" in values:
            types = [tensor_type(values["value"].tensor)]
        elif op in ("EmptyTensorList", "TensorListReserve") and "element_dtype" in values:
            types = [f"tensor<!tf_type.variant<tensor<*x{self.speller.text(values['element_dtype'])}>>>"]
        elif op == "VarHandleOp" and "dtype" in values:
            held = dimensions(values["shape"].shape) if "shape" in values else "*x"
            types = [f"tensor<!tf_type.resource<tensor<{held}{self.speller.text(values['dtype'])}>>>"]
        results = [*map(self.lineage.value_types.add, types), CONTROL_NUMBER]
        waits = BARE if op in EXECUTOR_OPS else 0
        return Form(self.lineage.op_types.add(op_type), self.draft.attributes(texts), results, waits)

    def locations(self, graph: Graph, symbol: str) -> range:
        """One for each node."""
        names, suffix, known = graph.columns.names, f"@{symbol}" * bool(graph.name), self.lineage.locations
        if len(syntax.quote(whole := "".join(names) + suffix)) == len(whole) + 2:
            texts = [f'"{name}{suffix}"' for name in names]
        else:
            texts = [syntax.quote(name + suffix) for name in names]
        if self.frames:
            frames = [self.frames.get(f"{name}@{graph.name}" if graph.name else name) for name in names]
            texts = [f"{text}({frame})" if frame else text for text, frame in zip(texts, frames)]
        known.extend(texts)
        return range(len(known) - len(texts), len(known))

    def arguments(
        self, graph: Graph, ends: Ends, of_op: Mapping[str, list[int]], locations: range
    ) -> tuple[dict[Place, int], list[str]]:
        """First the _Arg nodes, then what is fed, then the other Placeholders of a main graph."""
        columns, function = graph.columns, graph.definition
        taken = sorted(sorted(of_op[ARGUMENTS[0]] + of_op[ARGUMENTS[1]]), key=lambda n: index_of(columns.kinds[n]))
        names = {(node, 0): columns.names[node] for node in taken}
        names |= {(graph.places[node], number): name for name, (node, number) in ends.feeds.items()}
        for node in () if graph.name else of_op["Placeholder"]:
            names.setdefault((node, 0), columns.names[node])
        given = schema.as_dict(function.arg_attr) if function else {}
        ids = schema.as_dict(function.resource_arg_unique_id) if function else {}
        notes, types = [], []
        for place, ((node, number), name) in enumerate(names.items()):
            kind, device = columns.kinds[node], columns.devices[node]
            others = schema.as_dict(given[place].attr) if place in given else {}
            known = others.pop("_user_specified_name", None)
            kept = {f"tf.{key}": self.speller.text(value) for key, value in others.items() if key not in LEFT_OUT}
            notes.append(
                f"{{tf._user_specified_name = {self.speller.text(known) if known else syntax.quote(name)}"
                + (f", {syntax.dictionary(kept)[1:-1]}" if kept else "")
                + (f", tf.device = {syntax.quote(device)}" if device else "")
                + (f", tf._resource_arg_unique_id = {ids[place]} : i64" if place in ids else "")
                + (f", {IS_ARG} = true" if kind.op in ARGUMENTS and not graph.name else "")
                + (", tf._device_arg = true}" if kind.op == "_DeviceArg" else "}")
            )
            types.append(self.argument_types[kind, number])
        values = self.draft.typed_values(types, [syntax.value_name(columns.names[node]) for node, _ in names])
        self.draft.argument_location.update(zip(values, [locations[node] for node, _ in names]))
        return dict(zip(names, values)), notes

    def nodes(
        self,
        graph: Graph,
        symbol: str,
        block: int,
        fed: dict[Place, int],
        of_op: Mapping[str, list[int]],
        locations: range,
    ) -> tuple[Callable[[Place], int], Callable[[Iterable[int]], list[int]]]:
        """Add the ops of a graph. Return how to find a tensor's value, and the control values of some nodes."""
        draft, columns, first = self.draft, graph.columns, min(fed.values(), default=0)
        gone = {node: value - first for (node, _), value in fed.items() if columns.kinds[node].op in NOT_RUN}
        is_op = [True] * len(columns.names)
        for node in (no_ops := (*gone, *of_op[RESULTS[0]], *of_op[RESULTS[1]])):
            is_op[node] = False
        forms = [self.forms[key] if runs else NO_FORM for key, runs in zip(zip(columns.kinds, columns.devices), is_op)]
        loops, heads = sorted(of_op[NEXT_ITERATIONS[0]] + of_op[NEXT_ITERATIONS[1]]), dict[int, range]()
        for node in loops:
            if columns.bounds[node] == columns.bounds[node + 1]:
                self.library.refuse(columns.bare_node(node), graph.name, "it has no input: expected one")
            source, number = columns.sources[columns.bounds[node]], columns.outputs[columns.bounds[node]]
            carried = (
                draft.value_type[fed[source, number]] if (source, number) in fed else forms[source].results[number]
            )
            heads[node] = draft.values([carried, self.lineage.value_types.add(syntax.TOKEN), CONTROL_NUMBER])
            draft.op(SOURCE, block, (), heads[node], forms[node].attributes, locations[node], columns.offsets[node])
        for node in loops:
            forms[node] = Form(self.lineage.op_types.add(SINK), forms[node].attributes, [], BARE)
        types, attributes, results, waits = ([*map(itemgetter(k), forms)] for k in range(4))
        bounds = [*accumulate(map(len, results), initial=len(draft.value_name))]
        draft.values([*chain.from_iterable(results)])
        firsts = bounds.copy()
        for node, values in heads.items():
            firsts[node] = values[0]
        for node, place in gone.items():
            firsts[node] = first + place

        def value_of(tensor: Place) -> int:
            return fed.get(tensor, firsts[tensor[0]] + tensor[1])

        def controls_of(nodes: Iterable[int]) -> list[int]:
            return [heads[n][2] if n in heads else bounds[n + 1] - 1 for n in dict.fromkeys(nodes) if is_op[n]]

        used = [*map(add, map(firsts.__getitem__, columns.sources), columns.outputs)]
        if len(gone) < len(fed):
            used = [*map(fed.get, zip(columns.sources, columns.outputs), used)]
        counts, operands, done = [*map(sub, columns.bounds[1:], columns.bounds)], list[int](), 0
        places: Sequence[int] = locations
        if heads:
            sinks = {n: f"{columns.names[n]}:sink" + f"@{symbol}" * bool(graph.name) for n in heads}
            places = [
                self.lineage.locations.add(syntax.quote(sinks[n])) if n in sinks else place
                for n, place in enumerate(locations)
            ]
        for node in sorted({*columns.controls, *heads, *no_ops}):  # the others have just their data inputs
            start, stop, controls = columns.bounds[node], columns.bounds[node + 1], columns.controls.get(node, ())
            operands += used[done:start]
            done = stop
            if not is_op[node]:
                continue
            own = [*heads.get(node, ())[1:2], *used[start:stop], *(waited := controls_of(controls))]
            operands += own
            counts[node] = len(own)
            waits[node] += len(waited) * (waits[node] != BARE)
            if on_arguments := sorted({gone[control] for control in controls if control in gone}):
                texts = self.lineage.attributes[attributes[node]].texts
                attributes[node] = draft.attributes({**texts, ARGUMENT_CONTROLS: str(on_arguments)})
        operands += used[done:]
        rest = counts, bounds, bounds[1:], attributes, places, columns.offsets, waits
        draft.ops([*compress(types, is_op)], block, operands, *(compress(column, is_op) for column in rest))
        return value_of, controls_of

    def function(self, graph: Graph, symbol: str, ends: Ends, module: int) -> None:
        draft, columns, of_op = self.draft, graph.columns, defaultdict[str, list[int]](list)
        for node in [node for node, kind in enumerate(columns.kinds) if kind.op in SPECIAL]:
            of_op[columns.kinds[node].op].append(node)
        locations = self.locations(graph, symbol)
        fed, notes = self.arguments(graph, ends, of_op, locations)
        outer, block = draft.block(range(len(draft.value_name) - len(fed), len(draft.value_name))), draft.block()
        value_of, controls_of = self.nodes(graph, symbol, block, fed, of_op, locations)
        retvals = [
            n for n in sorted(of_op[RESULTS[0]] + of_op[RESULTS[1]]) if columns.bounds[n] < columns.bounds[n + 1]
        ]
        retvals.sort(key=lambda node: index_of(columns.kinds[node]))
        fetches = {
            columns.names[n]: (columns.sources[columns.bounds[n]], columns.outputs[columns.bounds[n]]) for n in retvals
        }
        fetches |= {name: (graph.places[node], number) for name, (node, number) in ends.fetches.items()}
        targets = [*ends.targets, *(columns.names[c] for node in retvals for c in columns.controls.get(node, ()))]
        fetched = [*map(value_of, fetches.values())]
        draft.op(FETCH, block, fetched + controls_of(graph.places[name] for name in targets if name in graph.places))
        draft.op(
            GRAPH, outer, (), results := draft.values([draft.value_type[value] for value in fetched]), regions=[[block]]
        )
        draft.op(RETURN, outer, results)
        texts = self.head(symbol, [*map(draft.type_of, fed.values())], [*map(draft.type_of, fetched)], bool(graph.name))
        texts |= {"arg_attrs": f"[{', '.join(notes)}]"} if notes else {}
        if devices := {columns.names[n]: {"tf.device": columns.devices[n]} for n in retvals if columns.devices[n]}:
            texts["res_attrs"] = syntax.encode([devices.get(name, {}) for name in fetches])
        texts |= ends.attributes
        if not graph.name and (fetches or targets) and not ends.is_open:
            inputs = [columns.names[node] for node, _ in fed]
            lists = {"control_outputs": dict.fromkeys(targets), "inputs": inputs, "outputs": fetches}
            texts["tf.entry_function"] = syntax.encode({key: ",".join(names) for key, names in lists.items()})
        draft.op(FUNCTION, module, attributes=draft.attributes(texts), regions=[[outer]])

    def function_attributes(self, graph: Graph) -> dict[str, str]:
        given = {key: value for key, value in schema.as_dict(graph.definition.attr).items() if key not in TRACING_NOTES}
        texts = {f"tf.{key}": self.speller.text(value) for key, value in given.items()}
        if (gradient := self.library.gradients.get(graph.name)) in self.library.functions:
            texts[GRADIENT] = "@" + syntax.bare(str(gradient))
        return texts

    def head(self, symbol: str, inputs: list[str], outputs: list[str], private: bool) -> dict[str, str]:
        texts = {"sym_name": syntax.quote(symbol), "function_type": syntax.function_type(inputs, outputs)}
        return texts | ({"sym_visibility": '"private"'} if private else {})

    def program(self, main: Graph, ends: Ends, only: Container[str] | None = None) -> Program:
        """`only` leaves other functions of the library out."""
        self.pending = [entry for entry in self.pending if only is None or entry[0] in only]
        module = self.draft.block()
        self.function(main, self.fresh("main"), ends, module)
        for symbol, name, given in self.pending:  # which grows as it goes
            try:
                if len(self.pending) > len(self.library.functions) + 10_000:
                    raise InputError(f"the function {name} is given ever new attributes by its own calls")
                graph = self.build(name, given)
            except InputError as error:
                signature = self.library.functions[name].signature if name in self.library.functions else None
                sides = [
                    ["tensor<*xf32>"] * len(side)
                    for side in ((signature.input_arg, signature.output_arg) if signature else ((), ()))
                ]
                texts = self.head(symbol, sides[0], sides[1], True) | {UNBUILT: syntax.quote(error.message)}
                self.draft.op(FUNCTION, module, attributes=self.draft.attributes(texts), regions=[[]])
            else:
                targets = [entry.value for entry in graph.definition.control_ret]
                self.function(graph, symbol, Ends({}, {}, targets, self.function_attributes(graph)), module)
        versions = self.library.graph_def.versions
        numbers = {"min_consumer": f"{versions.min_consumer} : i32", "producer": f"{versions.producer} : i32"}
        texts = {"tf.versions": syntax.dictionary({"bad_consumers": "[]", **numbers})}
        self.draft.op(MODULE, -1, attributes=self.draft.attributes(texts), regions=[[module]])
        program = Program(*self.draft.finish())
        program.structure.link()
        return program


def tensor_named(graph: Graph, text: object, file: str) -> tuple[Node, int | None]:
    """The node and output for "name", "name:1" or "^name". The last, and a node with no outputs, give None."""
    parts = re.fullmatch(r"(\^?)(.*?)(?::(\d{1,6}))?", str(text), re.DOTALL)
    assert parts
    if parts[2] not in graph.places:
        hint = did_you_mean(parts[2], graph.columns.names[:20_000])
        raise InputError(f"there is no node '{parts[2]}' in the main graph.{hint}", file)
    node = graph.columns.bare_node(graph.places[parts[2]])
    outputs, number = node.kind.outputs, int(parts[3] or 0)
    if not node.kind.is_known and not parts[1]:
        outputs += [""] * (number + 1 - len(outputs))
    if parts[3] and number >= len(outputs):
        raise InputError(f"'{node.name}' has {len(outputs)} outputs, so there is no '{text}'", file)
    return node, None if parts[1] or not outputs else number
