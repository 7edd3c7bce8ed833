"""Gives tfcompkit's answers in the form of the reference's: `answer.py AREA COMMAND [--time] FILE...`."""

import argparse
import gc
import hashlib
import itertools
import json
import math
import sys
import time
import warnings
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import tfcompkit as tk
from tfcompkit.formats import content
from tfcompkit.ir.arrays import row

PRESERVED = [
    *("tf.TPUReplicateMetadata", "tf.TPUCompilationResult", "tf.TPUReplicatedInput", "tf.TPUReplicatedOutput"),
    *("tf.CustomOp", "tf.AssignVariableOp", "tf.PrintV2"),
]


class Numbering:
    """The reference's names for the ops and values of one function."""

    def __init__(self, function):
        self.function = function
        self.ops = {op: number for number, op in enumerate(function.walk())}

    def values(self):
        names = {}
        for op, number in self.ops.items():
            names.update((value, f"{number}:{k}") for k, value in enumerate(op.results))
            arguments = [value for region in op.regions for block in region for value in block.arguments]
            prefix = "arg" if op == self.function else f"{number}^"
            names.update((value, f"{prefix}{k}") for k, value in enumerate(arguments))
        return names


def per_function(program, describe):
    functions = [op for op in program.module.regions[0][0].ops if op.type == "func.func" and op.regions[0]]
    return {function.attrs["sym_name"]: describe(Numbering(function)) for function in functions}


def as_written(op):
    """Its operands, without seeing through islands."""
    return [tk.Value(op.program, value) for value in row(op.structure.operands, op.index).tolist()]


def parse(program, _):
    def describe(numbering):
        names = numbering.values()

        def block(block):
            return {"args": [value.type for value in block.arguments], "ops": [numbering.ops[op] for op in block.ops]}

        return [
            [op.type, [names[value] for value in as_written(op)], [value.type for value in op.results]]
            + ([[[block(b) for b in region] for region in op.regions]] if op.regions else [])
            for op in numbering.ops
        ]

    return per_function(program, describe)


def effects(program, result):
    table = result.unabridged()

    def describe(numbering):
        ops = numbering.ops
        predecessors = {str(n): [ops[before] for before in table[op]] for op, n in ops.items() if op in table}
        return {"predecessors": predecessors, "sinks": [ops[op] for op in result.sinks(numbering.function)]}

    return per_function(program, describe)


def aliases(program, result):
    handles = set(result.handles)

    def describe(numbering):
        names = numbering.values()
        found = {name: result.resources(value) for value, name in names.items() if value in handles}
        return {name: "unknown" if some is None else sorted(names[r] for r in some) for name, some in found.items()}

    return per_function(program, describe)


def prune(program, result):
    def describe(numbering):
        return [n for op, n in numbering.ops.items() if op.parent.type == "tf_executor.graph" and result.keeps(op)]

    return per_function(program, describe)


def islands(program, result):
    def describe(numbering):
        nodes = result.program[numbering.function].regions[0][0].ops[0].regions[0][0].ops
        controls = {value: place for place, node in enumerate(nodes) for value in node.results[-1:]}

        def entry(node):
            op = node.regions[0][0].ops[0] if node.type == "tf_executor.island" else node
            waits = {controls[value] for value in node.operands if value in controls}
            return [numbering.ops[result.origin(op)], op.type, sorted(waits)]

        return [entry(node) for node in nodes]

    return per_function(program, describe)


def devices(program, result):
    def describe(numbering):
        placed = {str(n): result.program[op].attrs.get("device") for op, n in numbering.ops.items()}
        del placed[str(numbering.ops[numbering.function])]
        ops = {n: device for n, device in placed.items() if type(device) is str and device}
        return {"ops": ops, "results": result.results(numbering.function)}

    return per_function(program, describe)


def listing(graph):
    lines = sorted(
        " ".join(
            [
                node.name,
                node.op,
                *(f"{name}:{k}" for name, k in node.inputs),
                *sorted({f"^{name}" for name in node.control_inputs}),
            ]
        )
        for node in graph.nodes
    )
    answer = {
        "nodes": len(lines),
        "data_edges": sum(len(node.inputs) for node in graph.nodes),
        "control_edges": sum(len({*node.control_inputs}) for node in graph.nodes),
        "digest": hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16],
    }
    return answer | ({"listing": lines} if len(lines) <= 40 else {"ops": Counter(node.op for node in graph.nodes)})


def as_built_by_tensorflow(graph):
    """tfcompkit keeps an op that it does not know, where TensorFlow refuses the graph."""
    if graph.unknown_ops:
        raise tk.InputError(f"unknown ops: {graph.unknown_ops}")
    return graph


def per_graph(graph_def, describe):
    def or_null(name):
        try:
            return describe(as_built_by_tensorflow(graph_def.function(name)))
        except tk.InputError:
            return None

    return {
        "main": describe(as_built_by_tensorflow(graph_def.main)),
        "functions": {name: or_null(name) for name in graph_def.functions},
    }


def imported(file):
    """The reference takes a SavedModel's graph as it is, with no signature."""
    graph_def = tk.read_graphdef(file)
    with warnings.catch_warnings(action="ignore"):
        return graph_def, graph_def.program(feeds=())


def consts(loaded, main, intended):
    graph_def, program = loaded

    def describe(graph):
        result = tk.consts(program, f"@{graph.name}", intended=intended, as_tensorflow=True) if graph.name else main
        for opened in result.functions[1:]:
            if opened.attrs["sym_name"] in graph_def.functions:
                as_built_by_tensorflow(graph_def.function(opened.attrs["sym_name"]))
        names = {thing.node for thing in result.marked(result.function)}
        indices = {node.attrs["index"] for node in graph.nodes if node.op == "_Arg" and node.name in names}
        return {"args": sorted(indices), "nodes": sorted(names)}

    return per_graph(graph_def, describe)


def consts_command(intended):
    analyse = partial(tk.consts, intended=intended, as_tensorflow=True)
    return lambda loaded: analyse(loaded[1]), partial(consts, intended=intended), imported


def diagnose(program, result):
    if result.verdict != "will fail":
        return {"compiles": True}
    return {"compiles": False, **{key: result.rows()[0][key] for key in ("node", "op", "input")}}


def compiles(_, result):
    return {"compiles": {"will fail": False, "no fault found": True}.get(result.verdict)}


def per_computation(program, describe):
    return {f.attrs["sym_name"]: found for f in program.functions if (found := describe(f.regions[0][0].ops))}


def hlo_parse(program, _):
    def rows(ops):
        return [[op.node, op.type.removeprefix("hlo."), program.position(op).shape] for op in ops[:-1]]

    return {
        "entry": program.entries[0].attrs["sym_name"],
        "roots": per_computation(program, lambda ops: ops[-1].operands[0].op.node),
        "computations": per_computation(program, rows),
    }


def valid(program):
    """The reference refuses to analyse a module that does not verify. That check is not part of its timings."""
    if faults := tk.verify(program).faults:
        raise tk.InputError(repr(faults[0]))
    return program


def verdict(_, result):
    return {"valid": result.valid}


def position_name(position, home=None):
    prefix = "" if position.function == home else position.function.attrs["sym_name"] + "/"
    return f"{prefix}{position.node}{{{','.join(map(str, position.path))}}}"


def sources(program, result):
    def describe(ops):
        home = ops[0].function
        forwarding = [p for op in ops[:-1] for p in result.positions(op) if not result.defines(p)]
        return {position_name(p, home): sorted(position_name(s, home) for s in result.sources(p)) for p in forwarding}

    return per_computation(valid(program), describe)


def dataflow(program, result):
    live_out = sorted(map(position_name, result.live_out))
    return {"values": result.count, "live_out": live_out, "sources": sources(program, result)}


def dataflow_ssa(program, result):
    return dataflow(program, result) | {"phis": sorted(map(position_name, result.phis))}


def points_to(program, result):
    return {"buffers": result.count, "sources": sources(program, result)}


def dce(program, result):
    valid(program)
    return {"kept": per_computation(result.program, lambda ops: sorted(op.node for op in ops[:-1]))}


def domains(program, result):
    def describe(ops):
        return sorted([user.node, operand.node] for operand, user in result.edges if user in ops)

    return {"edges": per_computation(valid(program), describe), "domains": result.count}


def layouts(program, result):
    def describe(ops):
        return {op.node: payload for op, payload in result.transfers.items() if op in ops}

    return {"transfers": per_computation(valid(program), describe)}


def number(item):
    return str(item) if isinstance(item, float) and not math.isfinite(item) else item


def leaves(value):
    if isinstance(value, tuple):
        return [leaf for part in value for leaf in leaves(part)]
    return [
        None
        if value is None
        else [*map(number, np.ravel(value).astype(float if "float" in value.dtype.name else value.dtype).tolist())]
    ]


def parameters(program):
    taken = [op for op in program.entries[0].regions[0][0].ops if op.type == "hlo.parameter"]
    return sorted(taken, key=lambda op: op.attrs["number"])


def standard_inputs(program):
    """The reference's rule for the entry's parameters."""
    serial = itertools.count()

    def value(position):
        if position.shape.startswith("("):
            return tuple(
                value(inner)
                for inner in tk.points_to(program).positions(position)
                if inner.path[:-1] == position.path and inner.path
            )
        element, _, sizes = position.shape[:-1].partition("[")
        if element == "token":
            return None
        sizes = [int(size) for size in sizes.split(",") if size]
        v = ((7 * np.arange(math.prod(sizes)) + 3 * next(serial) + 1) % 11).reshape(sizes)
        return {"p": v % 2 == 1, "u": v, "s": v - 5}.get(element[0], (v - 5) / 4)

    return [value(program.position(op)) for op in parameters(program)]


def finished(run):
    if run.verdict != "runs":
        raise tk.InputError(repr(run))
    return run.results


def hlo_run(program, run):
    root = program.entries[0].regions[0][0].ops[-1].operands[0]
    return {"shape": program.position(root).shape, "result": leaves(finished(run)[0])}


def stablehlo_run(program, run):
    """Arrays are whole, and tokens are left out."""
    finished(run)
    return {"result": [leaf for leaf in leaves(run.whole()) if leaf is not None]}


def with_sidecar(file):
    return tk.load(file), json.loads(file.with_name(file.name.removesuffix(".gz")).with_suffix(".json").read_text())


def on_devices(loaded):
    program, sidecar = loaded
    counts = {key: sidecar[key] for key in ("replicas", "partitions")}
    return tk.run(program, sidecar["inputs"].__getitem__, compute="all", **counts)


def outputs(graph_def):
    return sorted(node.name for node in graph_def.main.nodes if node.name.startswith("out") and "/" not in node.name)


def trials(loaded):
    graph_def, program = loaded
    fed = sorted(node.name for node in graph_def.main.nodes if node.op == "Placeholder")

    types = {value.name: value.type for value in program["@main"].regions[0][0].arguments}

    def result(name, trial):
        inputs = {}
        for k, placeholder in enumerate(fed):
            v, element = (3 * k + 2 * trial) % 7 - 1, types[placeholder]
            inputs[placeholder] = bool(trial >> k % 2 & 1) if "i1>" in element else v / 2 if "f32" in element else v
        (value,) = finished(tk.run(program, inputs, fetches=[name]))
        if repr(value) == "dead":
            return "dead"
        return int(value) if value == int(value) else float(value)

    return {name: [result(name, trial) for trial in range(4)] for name in outputs(graph_def)}


def every_node(program):
    return [f"^{op.name}" for op in program.ops if op.function.name == "@main" and not op.type.endswith("Sink")]


def every_outcome(loaded):
    graph_def, program = loaded
    fetches = [*outputs(graph_def), *every_node(program)]
    found = tk.search(program, fetches=fetches, variables=1)
    if not found.complete:
        raise tk.InputError(repr(found))
    return {"outcomes": sorted(map(list, {tuple(map(float, finished(run))) for run in found.outcomes}))}


def races(_, result):
    return {"races": sorted(sorted([race.first.node, race.second.node]) for race in result.races)}


def nesting(original, result):
    def inside(node, *keys):
        return "|".join(items(result.graph.function(node.attrs[key].strip('@"'))) for key in keys)

    def item(node):
        made = [key for key in ("body", "then_branch") if key in node.attrs]
        if made and node.attrs[made[0]].strip('@"') not in original.functions:
            is_loop = made == ["body"]
            return (
                f"While{len(node.inputs)}({inside(node, 'cond', 'body')})"
                if is_loop
                else f"If({inside(node, 'then_branch', 'else_branch')})"
            )
        left = node.op.removeprefix("Ref")
        return left if left in ("Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond") else ""

    def items(graph):
        return " ".join(sorted(filter(None, map(item, graph.nodes))))

    return {"nesting": items(result.graph.main)}


SETTINGS = {
    "default": {},
    "enable": {"enable_mlir_bridge": True},
    "rollout_on": {"mlir_bridge_rollout": True},
    "rollout_off": {"mlir_bridge_rollout": False},
    "flag_on": {"flag": True},
    "flag_off": {"flag": False},
    "optimize": {"enable_mlir_graph_optimization": True},
}


def pass_states(graph_def):
    def letters(setting):
        config, found = {key: value for word in setting.split("+") for key, value in SETTINGS[word].items()}, {}
        for session, devices in itertools.product((False, True), (None, ["CPU"], ["CPU", "TPU"])):
            for name, state in tk.bridge(graph_def, devices, session=session, **config).states.items():
                found[name] = found.get(name, "") + state[0].upper()
        return found

    mixed = ["enable+rollout_off", "flag_on+rollout_off", "flag_off+enable"]
    return {setting: letters(setting) for setting in [*SETTINGS, *mixed] if setting != "flag_off"}


# For each command: the analysis, the translation of its result, and the reader if that is not `load`.
def shapes(program, result):
    """Those in the function that the main graph calls."""
    callees, calls = program.graph.calls
    called = callees[program.structure.function[calls] == program.graph.entry]
    ops = [op for op in program.ops if op.function.index in called]
    values = [value for op in ops for value in op.results if value.is_data and result[value] is not None]
    return {f"{value.node}:{value.position}": result[value] for value in values}


def partition(_, result):
    def written(name):
        origin = result.origin(name)
        return origin and origin.node

    def tensor(transfer):
        return transfer.tensor.replace(transfer.source.name, written(transfer.source), 1)

    members = result.to_dict()["devices"]
    return {
        "devices": {device: sorted({*map(written, names)} - {None}) for device, names in members.items()},
        "transfers": sorted([tensor(one), one.sender, one.receiver] for one in result.transfers),
        "control_loops": result.control_loops,
    }


COMMANDS = {
    ("mlir", "parse"): (lambda program: None, parse),
    ("mlir", "print"): (tk.to_mlir, lambda program, text: {"text": text}),
    ("mlir", "effects"): (partial(tk.effects, as_tensorflow=True), effects),
    ("mlir", "aliases"): (partial(tk.aliases, as_tensorflow=True), aliases),
    ("mlir", "prune"): (partial(tk.prune, method="graph"), prune),
    ("mlir", "prune-preserve"): (partial(tk.prune, method="graph", preserve=PRESERVED), prune),
    ("mlir", "islands"): (partial(tk.break_up_islands, as_tensorflow=True), islands),
    ("mlir", "devices"): (tk.devices, devices),
    ("hlo", "parse"): (lambda program: None, hlo_parse),
    ("hlo", "print"): (tk.to_hlo, lambda program, text: {"text": text}),
    ("hlo", "verify"): (tk.verify, verdict),
    ("hlo", "verify-order"): (partial(tk.verify, order=True), lambda program, result: verdict(valid(program), result)),
    ("hlo", "dataflow"): (partial(tk.dataflow, as_tensorflow=True), dataflow),
    ("hlo", "dataflow-ssa"): (partial(tk.dataflow, ssa=True, as_tensorflow=True), dataflow_ssa),
    ("hlo", "points-to"): (tk.points_to, points_to),
    ("hlo", "dce"): (tk.prune, dce),
    ("hlo", "domains"): (tk.isolate_domains, domains),
    ("hlo", "layouts"): (tk.assign_layouts, layouts),
    ("hlo", "run"): (lambda program: tk.run(program, standard_inputs(valid(program))), hlo_run),
    ("stablehlo", "run"): (lambda program: tk.run(program, standard_inputs(valid(program))), stablehlo_run),
    ("hlo", "run-devices"): (on_devices, lambda _, run: {"results": [*map(leaves, finished(run))]}, with_sidecar),
    ("hlo", "hangs"): (on_devices, lambda _, run: {"verdict": run.verdict}, with_sidecar),
    ("graphdef", "run"): (trials, lambda _, found: found, imported),
    ("graphdef", "outcomes"): (every_outcome, lambda _, found: found, imported),
    ("graphdef", "races"): (lambda loaded: tk.races(loaded[1], every_node(loaded[1])), races, imported),
    ("graphdef", "parse"): (lambda found: None, lambda found, _: per_graph(found, listing), tk.read_graphdef),
    ("graphdef", "functionalize"): (
        partial(tk.functionalize, functions=False, as_tensorflow=True),
        nesting,
        tk.read_graphdef,
    ),
    ("graphdef", "shapes"): (tk.shapes, shapes),
    ("graphdef", "partition"): (partial(tk.partition, devices=4), partition),
    ("graphdef", "bridge"): (pass_states, lambda _, found: found, tk.read_graphdef),
    ("graphdef", "consts"): consts_command(intended=False),
    ("graphdef", "consts-unshared"): consts_command(intended=True),
    ("graphdef", "diagnose"): (lambda program: tk.diagnose(program, "main"), diagnose),
    ("graphdef", "compiles"): (tk.diagnose, compiles),
}


def peak_mb():
    """Not getrusage's figure, which starts from that of the parent process."""
    return round(int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 2**10)


def load(file, format):
    """`tk.load` refuses an empty file, which for TensorFlow is an empty module, so that goes straight to the reader."""
    try:
        return tk.load(file, format=format)
    except tk.InputError as error:
        if error.message != content.EMPTY:
            raise
        return tk.load(content.Content(file.read_text(), str(file)), format=format)


def reply(area, command, file, timed=False, answered=True):
    analyse, translate, read = [*COMMANDS[area, command], partial(load, format=area)][:3]
    parsing, analysing = [], []
    try:
        for _ in range(3 if timed else 1):
            program = result = None
            if timed:
                gc.collect()
            start = time.perf_counter()
            program = read(Path(file))
            loaded = time.perf_counter()
            result = analyse(program)
            parsing.append(loaded - start)
            analysing.append(time.perf_counter() - loaded)
        times = {"seconds": {"parse": min(parsing), "analyse": min(analysing)}, "peak_mb": peak_mb()} if timed else {}
        return {"file": str(file), "answer": answered and translate(program, result), **times}
    except tk.InputError as error:
        return {"file": str(file), "error": str(error)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("area")
    parser.add_argument("command")
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--no-answer", action="store_true", help="leave the translation out")
    parser.add_argument("files", nargs="+")
    args = parser.parse_intermixed_args()
    if (args.area, args.command) not in COMMANDS:
        parser.error(f"tfcompkit has no answer for {args.area} {args.command}")
    for file in args.files:
        print(json.dumps(reply(args.area, args.command, file, args.time, not args.no_answer)), flush=True)


if __name__ == "__main__":
    main()
