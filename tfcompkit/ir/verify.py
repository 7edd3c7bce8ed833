"""The rules of a well-formed program. Whatever is read, built or edited passes them, so kernels can rely on them."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Flags, Ints, flattened, ints, row, where
from tfcompkit.ir.errors import InputError, did_you_mean
from tfcompkit.ir.facts import facts_today
from tfcompkit.ir.op_types import DIRECT_CALL, FETCH, FUNCTION, GRAPH, ISLAND, MODULE, RETURN, SINK, SOURCE, YIELD
from tfcompkit.ir.syntax import CONTROL
from tfcompkit.ir.views import Op, Value

if TYPE_CHECKING:
    from tfcompkit.ir.program import Program

# Ops whose regions have one block each: how many regions (None for any number), and the op that ends each.
REGIONS = {
    GRAPH: (1, FETCH),
    ISLAND: (1, YIELD),
    "tf_device.cluster": (1, "tf_device.return"),
    "tf_device.launch": (1, "tf_device.return"),
    "tf_device.replicate": (1, "tf_device.return"),
    "tf_device.parallel_execute": (None, "tf_device.return"),
    "tf.IfRegion": (2, "tf.Yield"),
    "tf.CaseRegion": (None, "tf.Yield"),
    "tf.WhileRegion": (2, "tf.Yield"),
    "tf.GeneratorDatasetRegion": (3, "tf.Yield"),
}
PARENTS = {RETURN: FUNCTION, FETCH: GRAPH, YIELD: ISLAND, FUNCTION: MODULE}
MAY_NAME_A_MISSING_FUNCTION = ("tf.RemoteCall", "tf.XlaCallModule")


def verify(program: Program) -> Program:
    """Return the program, or raise for the first rule that it breaks."""
    for check in (_arities, _nesting, _terminators, check_definitions, _executor, _functions, _calls):
        check(program)
    return program


def _refuse(program: Program, faulty: Flags | Ints, message: str) -> None:
    ops = np.flatnonzero(faulty) if faulty.dtype == bool else faulty
    if len(ops):
        op = Op(program, int(ops.min()))
        raise op.error(message.replace("$op", op.type))


def _arities(program: Program) -> None:
    structure = program.structure
    facts = [facts_today(op_type) for op_type in structure.lineage.op_types]
    for side, lists in (("operands", structure.operands), ("results", structure.results)):
        patterns = [getattr(entry, side) for entry in facts]
        least = ints([(pattern or "").count(".") for pattern in patterns])[structure.ops.type]
        exact = np.array([pattern is not None and "*" not in pattern for pattern in patterns])[structure.ops.type]
        counts = lists.hi - lists.lo
        for op in where((counts < least) | (exact & (counts > least)))[:1]:
            expected = f"{'' if exact[op] else 'at least '}{least[op]}"
            _refuse(program, ints([op]), f"$op has {counts[op]} {side}: expected {expected}")
    wanted = {MODULE: 1, FUNCTION: 1, **{op_type: count for op_type, (count, _) in REGIONS.items()}}
    for number, op_type in enumerate(structure.lineage.op_types):
        count = wanted.get(op_type, 0)
        if count is not None and facts[number].modelled:
            faulty = (structure.ops.type == number) & (structure.ops.regions != count)
            _refuse(program, faulty, f"$op has the wrong number of regions: expected {count}")


def _nesting(program: Program) -> None:
    structure = program.structure
    for inner, outer in PARENTS.items():
        faulty = structure.is_a(inner) & ~structure.is_a(outer)[structure.parent]
        _refuse(program, faulty, f"$op is out of place: expected it directly inside a {outer}")
    is_node = structure.has_type(lambda name: name.startswith("tf_executor.") and name not in (GRAPH, YIELD))
    in_graph = structure.is_a(GRAPH)[structure.parent]
    _refuse(program, is_node & ~in_graph, f"$op is out of place: expected it directly inside a {GRAPH}")
    _refuse(program, in_graph & ~is_node, f"$op stands directly in a graph: expected '{ISLAND} wraps' before it")


def _terminators(program: Program) -> None:
    structure = program.structure
    is_last = np.append(structure.terminator[structure.ops.block[:-1]] == structure.rows[:-1], True)
    ends = structure.has_type(lambda name: facts_today(name).terminator)
    _refuse(program, ends & ~is_last, "$op ends its block: expected no op after it")
    blocks = where(structure.owner >= 0)
    owners = structure.owner[blocks]
    last = structure.terminator[blocks]
    modelled = structure.has_type(lambda name: facts_today(name).modelled)
    open_ended = structure.is_a(FUNCTION)[owners] & ((last < 0) | (modelled & ~ends)[last])
    _refuse(program, owners[open_ended], "a block of this function does not end: expected a return as its last op")
    block_counts = structure.op_blocks.hi - structure.op_blocks.lo
    for op_type in structure.lineage.op_types.numbers.keys() & REGIONS.keys():
        ending = REGIONS[op_type][1]
        is_owner = structure.is_a(op_type)
        _refuse(program, is_owner & (block_counts != structure.ops.regions), "expected one block in each region of $op")
        faulty = is_owner[owners] & ((last < 0) | ~structure.is_a(ending)[last])
        _refuse(program, owners[faulty], f"a region of $op does not end: expected {ending} as its last op")
        if op_type not in (GRAPH, "tf_device.replicate", "tf_device.parallel_execute", "tf.GeneratorDatasetRegion"):
            given = (structure.operands.hi - structure.operands.lo)[last]
            taken = (structure.results.hi - structure.results.lo)[owners] - (op_type == ISLAND)
            is_condition = (structure.blocks.region[blocks] == 0) & (op_type == "tf.WhileRegion")
            faulty = is_owner[owners] & (given != taken) & ~is_condition
            _refuse(
                program,
                last[faulty],
                f"$op hands back the wrong number of values: expected one per result of its {op_type}",
            )
    _refuse(program, structure.is_a(MODULE) & (block_counts != 1), "expected one block in $op")


def check_definitions(program: Program) -> None:
    """Each operand is defined earlier, in a block that encloses its user or that control must pass to reach it."""
    structure = program.structure
    values, users = flattened(structure.operands, structure.rows)
    home = structure.home[values]
    definer = structure.definer[values]
    start = np.where(
        definer >= 0,
        definer + 1,
        structure.first[structure.block_ops.items[structure.block_ops.lo[home] % len(structure)]],
    )
    same_function = structure.function[structure.owner[home]] == structure.function[users]
    visible = (home >= 0) & (start <= users) & (users <= structure.terminator[home]) & same_function
    for value, user in zip(values[~visible].tolist(), users[~visible].tolist()):
        block = int(structure.home[value])
        if block < 0:
            raise Op(program, user).error("it uses a result of an op that has been removed")
        if not _dominates(program, block, user):
            name = structure.value_name[value] or Value(program, value).name
            raise Op(program, user).error(
                f"{name} is not defined at this point: expected its definition earlier, in an enclosing block"
            )


def _dominates(program: Program, block: int, user: int) -> bool:
    """Whether every path through a region of several blocks passes `block` before it reaches the user's."""
    structure = program.structure
    owner = int(program.structure.owner[block])
    peers = [
        b
        for b in row(structure.op_blocks, owner).tolist()
        if structure.blocks.region[b] == structure.blocks.region[block]
    ]
    while user >= 0 and structure.ops.block[user] not in peers:
        user = int(structure.parent[user])
    if user < 0 or structure.ops.block[user] == block:
        return False
    labelled = {structure.block_label.get(peer): peer for peer in peers}
    reached = {block}
    pending = [peers[0]]
    while pending:
        if (current := pending.pop()) not in reached:
            reached.add(current)
            exits = structure.lineage.attributes[program.attribute_sets[structure.terminator[current]]].successors
            pending += [labelled[label] for label in exits if label in labelled]
    return structure.ops.block[user] not in reached


def _executor(program: Program) -> None:
    structure = program.structure
    is_control = structure.value_type == structure.lineage.value_types.add(CONTROL)
    islands = where(structure.is_a(ISLAND))
    values, users = flattened(structure.operands, islands)
    _refuse(program, users[~is_control[values]], f"an island waits for a data value: expected only {CONTROL} operands")
    _refuse(
        program,
        islands[~is_control[structure.results.hi[islands] - 1]],
        f"expected {CONTROL} as the last result of $op",
    )
    yielded, users = flattened(structure.operands, islands - 1)
    results, _ = flattened(structure.results._replace(hi=structure.results.hi - 1), islands)
    mistyped = (structure.value_type[yielded] != structure.value_type[results]) | is_control[results]
    _refuse(program, users[mistyped], "the yielded types differ from the island's: expected the same data types")
    values, users = flattened(structure.operands, where(structure.is_a(GRAPH)[structure.parent]))
    misplaced = (users[1:] == users[:-1]) & is_control[values[:-1]] & ~is_control[values[1:]]
    _refuse(program, users[1:][misplaced], "$op has a data operand after a control input: expected control inputs last")
    for graph in where(structure.is_a(GRAPH)).tolist():
        fetched = row(structure.operands, graph - 1)
        results = row(structure.results, graph)
        if not np.array_equal(structure.value_type[fetched[~is_control[fetched]]], structure.value_type[results]):
            raise Op(program, graph - 1).error(
                "the fetched values differ from the graph's results: expected the same types"
            )
    sinks = where(structure.is_a(SINK))
    sources = where(structure.is_a(SOURCE))
    tokens = structure.uses[structure.operands.lo[sinks]]
    _refuse(
        program, sinks[~np.isin(tokens, structure.results.lo[sources] + 1)], "expected the token of a Source for $op"
    )
    sink_counts = np.bincount(structure.definer[tokens], minlength=len(structure))
    _refuse(program, sources[sink_counts[sources] != 1], "expected exactly one Sink to take the token of this $op")


def _functions(program: Program) -> None:
    structure = program.structure
    members = where(structure.is_a(MODULE)[structure.parent[:-1]])
    seen = Counter[tuple[int, str]]()
    for op, name in zip(members.tolist(), queries.attribute_column(program, members, "sym_name")):
        if isinstance(name, str):
            seen[structure.parent[op], name] += 1
            if seen[structure.parent[op], name] > 1:
                raise Op(program, op).error(f"@{name} is defined twice: expected each name once in a module")
        elif structure.type_of(op) == FUNCTION:
            raise Op(program, op).error("this function has no name: expected a string in the attribute sym_name")
    for function in (Op(program, op) for op in where(structure.is_a(FUNCTION)).tolist()):
        try:
            inputs, outputs = queries.signature(program, function.index)
        except (KeyError, InputError):
            raise function.error("this function has no type: expected the attribute function_type") from None
        for number, block in enumerate(function.regions[0]):
            if number == 0 and [value.type for value in block.arguments] != inputs:
                raise function.error(f"its arguments differ from its type: expected ({', '.join(inputs)})")
            last = Op(program, int(structure.terminator[block.index]))
            if last.type == RETURN and (returned := [value.type for value in last.operands]) != outputs:
                raise last.error(
                    f"this returns ({', '.join(returned)}): expected ({', '.join(outputs)}), as its function says"
                )


def _calls(program: Program) -> None:
    structure = program.structure
    callees = program.graph.callees
    for op in (Op(program, op) for op in where(callees.hi > callees.lo).tolist()):
        if op.type in MAY_NAME_A_MISSING_FUNCTION:
            continue
        for callee, reference in zip(row(callees, op.index).tolist(), queries.function_references(program, op.index)):
            if callee < 0:
                hint = did_you_mean(reference, (f"@{name}" for _, name in queries.symbols(program)))
                fault = f"{reference}, which is not defined" if reference else "no function"
                raise op.error(f"{op.type} names {fault}: expected a function of this module.{hint}")
            passed = len(op.operands) - (op.type in ("tf.If", "tf.Case"))
            body = structure.body(callee)
            taken = len(row(structure.arguments, body)) if body >= 0 else passed
            if passed != taken and op.type not in (DIRECT_CALL, "tf.TPUPartitionedCall"):
                raise op.error(f"{op.type} passes {passed} arguments to {reference}: expected {taken}")
