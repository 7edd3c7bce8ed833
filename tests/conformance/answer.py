"""Gives tfcompkit's answers in the form of the reference's: `answer.py AREA COMMAND [--time] FILE...`."""

import argparse
import json
import sys
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import tfcompkit as tk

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


def parse(program, _):
    def describe(numbering):
        names = numbering.values()

        def block(block):
            return {"args": [value.type for value in block.arguments], "ops": [numbering.ops[op] for op in block.ops]}

        return [
            [op.type, [names[value] for value in op.operands], [value.type for value in op.results]]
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
        places = {node: place for place, node in enumerate(nodes)}

        def entry(node):
            op = node.regions[0][0].ops[0] if node.type == "tf_executor.island" else node
            waits = {places[v.op] for v in node.operands if v.type == "!tf_executor.control" and v.op in places}
            return [numbering.ops[result.origin(op)], op.type, sorted(waits)]

        return [entry(node) for node in nodes]

    return per_function(program, describe)


# For each command: the analysis, and the translation of its result.
COMMANDS = {
    ("mlir", "parse"): (lambda program: None, parse),
    ("mlir", "print"): (tk.to_mlir, lambda program, text: {"text": text}),
    ("mlir", "effects"): (tk.effects, effects),
    ("mlir", "aliases"): (tk.aliases, aliases),
    ("mlir", "prune"): (partial(tk.prune, method="graph"), prune),
    ("mlir", "prune-preserve"): (partial(tk.prune, method="graph", preserve=PRESERVED), prune),
    ("mlir", "islands"): (tk.break_up_islands, islands),
}


def peak_mb():
    import resource  # not on Windows

    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def reply(area, command, file, timed=False):
    analyse, translate = COMMANDS[area, command]
    parsing, analysing = [], []
    try:
        for _ in range(3 if timed else 1):
            program = result = None
            start = time.perf_counter()
            program = tk.load(Path(file))
            loaded = time.perf_counter()
            result = analyse(program)
            parsing.append(loaded - start)
            analysing.append(time.perf_counter() - loaded)
    except tk.InputError as error:
        return {"file": str(file), "error": str(error)}
    times = {"seconds": {"parse": min(parsing), "analyse": min(analysing)}, "peak_mb": peak_mb()} if timed else {}
    return {"file": str(file), "answer": translate(program, result), **times}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("area")
    parser.add_argument("command")
    parser.add_argument("--time", action="store_true")
    parser.add_argument("files", nargs="+")
    args = parser.parse_intermixed_args()
    if (args.area, args.command) not in COMMANDS:
        parser.error(f"tfcompkit has no answer for {args.area} {args.command}")
    for file in args.files:
        print(json.dumps(reply(args.area, args.command, file, args.time)), flush=True)


if __name__ == "__main__":
    main()
