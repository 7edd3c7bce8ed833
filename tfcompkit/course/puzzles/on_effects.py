"""Puzzles on effect ordering."""

from collections.abc import Iterator
from itertools import product

from tfcompkit.course.puzzles import generated
from tfcompkit.course.puzzles.judging import (
    always_runs,
    are_pairs,
    closure,
    declarations_kept,
    must_be_free,
    must_wait,
    refusals_are_faults,
    with_tensorflows_facts,
)
from tfcompkit.course.puzzles.puzzle import Fault, Puzzle
from tfcompkit.course.puzzles.same_work import same_work
from tfcompkit.ir.builder import Builder
from tfcompkit.ir.program import Program
from tfcompkit.systems.effects.aliases_result import aliases
from tfcompkit.systems.effects.result import effects
from tfcompkit.systems.execution.search import search
from tfcompkit.systems.execution.values import digest, is_array, shown
from tfcompkit.systems.pruning.result import prune


def _two_cores() -> Program:
    g = Builder()
    mode = g.constant("train")
    names = ("left_1", "right_1", "left_2", "right_2")
    for n, name in enumerate(names):
        g.EnqueueTPUEmbeddingBatch(g.arg(f"batch_{n}"), mode, device_ordinal=0, name=name)
    return g.build(form="flat")


@refusals_are_faults
def _two_cores_faults(program: Program) -> Iterator[Fault]:
    yield from with_tensorflows_facts(program)
    if any(op.attrs.get("device_ordinal", -1) < 0 for op in program.find("EnqueueTPUEmbeddingBatch")):
        yield "cores are numbered from 0, and a negative ordinal names none."
    yield from same_work(_two_cores(), program, free=["device_ordinal"])
    for side in ("left", "right"):
        yield from must_wait(program, f"{side}_1", f"{side}_2")
    for left, right in product(("left_1", "left_2"), ("right_1", "right_2")):
        yield from must_be_free(program, left, right)


@refusals_are_faults
def _counter_faults(program: Program) -> Iterator[Fault]:
    yield from with_tensorflows_facts(program)
    updates, reads = program.find("AssignAddVariableOp"), program.find("ReadVariableOp")
    pairs = [(u, r) for u, r in product(updates, reads) if aliases(program).resources(u.operands[0]) is not None]
    pairs = [
        (u, r)
        for u, r in pairs
        if aliases(program).resources(u.operands[0]) == aliases(program).resources(r.operands[0])
    ]
    if not pairs:
        yield "there is no AssignAddVariableOp and ReadVariableOp that take the handle from one VarHandleOp."
        return
    update, read = pairs[-1]
    yield from (prune(program).why(op) for op in (read, update) if not prune(program).keeps(op))
    yield from must_wait(program, update.name, read.name)
    explicit = program.with_facts(update, effects=[]).with_facts(read, effects=[])
    if program.find("tf_executor.graph") and not effects(explicit).ordered(update, read):
        yield f"in a graph only data and control edges bind the executor, and none leads from {update} to {read}."
    yield from _returns_the_sum(program)


def _returns_the_sum(program: Program) -> Iterator[Fault]:
    """An operand that is not connected is fed 3."""
    arguments = program.functions[0].regions[0][0].arguments
    fed = [*arguments, *(op.results[0] for op in program.find("Placeholder"))]
    inputs = {(value.op or value).name: 3 for value in fed if "resource" not in value.type}
    gains = set()
    for first in (5, 50):
        yield from always_runs(found := search(program, inputs, variables=first))
        for made in found.outcomes:
            ends = list(made.state.values())
            if len(ends) != 1 or not is_array(ends[0]):
                yield "expected one variable, to which something known is added.", made
                return
            if digest(ends[0]) not in map(digest, made.results):
                yield (
                    f"from {first} the variable ends at {shown(ends[0])}, but {shown(made.results)} is returned.",
                    made,
                )
            gains.add(shown(ends[0] - first))
    if len(gains) > 1:
        yield "the variable must end at what it held, plus the same amount in every run."


def _chatty() -> Program:
    g = Builder()
    g.declare_op("WriteLog")
    g.AssignAddVariableOp(g.variable("steps"), 1.0, name="count")
    g.WriteLog("starting", name="log_start")
    g.AssignSubVariableOp(g.variable("weights"), g.arg("gradient"), name="train")
    g.WriteLog("done", name="log_end")
    return g.build(form="flat")


@refusals_are_faults
def _chatty_faults(program: Program) -> Iterator[Fault]:
    yield from declarations_kept(program, "log_start", "log_end")
    yield from must_wait(program, "log_start", "log_end")
    for other in ("count", "log_start", "log_end"):
        yield from must_be_free(program, other, "train")
    yield from same_work(_chatty(), program)


def _longest_chain(program: Program) -> int:
    result, lengths = effects(program), dict[object, int]()
    for op in program.ops:
        lengths[op] = 1 + max((lengths.get(other, 0) for other in [*op.inputs, *result.predecessors(op)]), default=0)
    return max(lengths.values())


PUZZLES = {
    "two cores": Puzzle(
        "Make `left_2` wait for `left_1`, and `right_2` for `right_1`, with no left op ordered against a right op.",
        _two_cores,
        _two_cores_faults,
        level="easy",
        hints=[
            "Two enqueue ops are ordered only if they feed the same core.",
            "Give both right ops another Device ordinal.",
        ],
        solution='answer = program.with_attr("right_1", device_ordinal=1).with_attr("right_2", device_ordinal=1)',
        moral="Each core has its own queue, so each keeps its own order and neither holds up the other.",
        workbench={"select": "right_1"},
    ),
    "counter": Puzzle(
        "Build a graph that adds to a variable with `AssignAddVariableOp`, and then returns its new value.",
        lambda: Builder().build(),
        _counter_faults,
        level="easy",
        hints=[
            "You need a `VarHandleOp`, and an `AssignAddVariableOp` and a `ReadVariableOp` that both take its handle.",
            "Fetch the read. Then see whether the update is struck out, and what edge would save it.",
        ],
        solution="""
            g = tk.Builder()
            v = g.variable("v")
            update = g.AssignAddVariableOp(v, 1.0)
            answer = g.build(g.ReadVariableOp(v, after=update))
        """,
        moral="One control edge does two jobs: it orders the update, and it keeps it alive.",
    ),
    "chatty log": Puzzle(
        "Keep `log_end` after `log_start`, and leave `train` unordered against `count` and both log ops.",
        _chatty,
        _chatty_faults,
        hints=[
            "The log ops should write a resource that nothing else touches.",
            'Add a kind with `with_resource_kind("Log")`, and declare it with `with_facts("WriteLog", effects=[...])`.',
        ],
        solution='answer = program.with_resource_kind("Log").with_facts("WriteLog", effects=["write Log"])',
        moral="An op that says exactly what it touches stops being a barrier.",
        workbench={"show": ["effects"]},
    ),
    "effect edges": Puzzle.writing(
        "Return the effect edges, as pairs of ops. Each op is a `tf.VarHandleOp`, or a `tf.ReadVariableOp` or "
        "`tf.AssignVariableOp` of the variable `op.inputs[0]`. Edges that follow from others may be in or out.",
        generated.accesses,
        lambda program: [edge[:2] for edge in effects(program).edges],
        lambda wanted, given: are_pairs(given) and closure(wanted) == closure(given),
        may_use=[aliases],
        hints=[
            "Go through `program.ops` in order, with two dicts by variable: its last writer, and its readers since.",
            "A write also starts the list of readers afresh. About ten lines will do.",
        ],
        solution="""
            def answer(program):
                edges, writer, readers = [], {}, {}
                for op in program.ops:
                    if op.type == "tf.VarHandleOp":
                        writer[op], readers[op] = [], []
                        continue
                    v, writes = op.inputs[0], op.type == "tf.AssignVariableOp"
                    edges += [(earlier, op) for earlier in (writes and readers[v]) or writer[v]]
                    writer[v], readers[v] = ([op], []) if writes else (writer[v], [*readers[v], op])
                return edges
        """,
        moral="That table is the heart of TensorFlow's analysis. The rest is working out which resource an op means.",
    ),
    "longest chain": Puzzle.writing(
        "Return how many ops lie on the longest chain of data edges and effect edges.",
        generated.flat,
        _longest_chain,
        may_use=[aliases, effects],
        hints=[
            "An op's chain is one longer than the longest that leads to it. The order of `program.ops` suits that.",
            'Use `op.inputs` and `tk.effects(program).predecessors(op)`, or a rule with `edges=["data", "effects"]`.',
        ],
        solution="""
            @tk.rule("forward", start=0, edges=["data", "effects"])
            def length(op, before):
                return 1 + max(before.values(), default=0)

            def answer(program):
                return max(length(program).found.values())
        """,
        moral="However many cores you have, the program takes this many steps.",
    ),
}
