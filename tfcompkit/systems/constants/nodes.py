"""A program as const analysis sees it: nodes, where their inputs come from, and the order in which to visit them.

A node is an op's row, or for an argument the number of rows plus its value.
"""

import re
from typing import NamedTuple

import numpy as np

from tfcompkit.ir import inference, queries, registry, tensors
from tfcompkit.ir.errors import InputError, did_you_mean
from tfcompkit.ir.kernel import (
    Flags,
    Ints,
    Ragged,
    filled,
    flattened,
    follow,
    grouped,
    ints,
    kernel,
    paired,
    ragged,
    row,
    where,
)
from tfcompkit.ir.op_types import FETCH, FUNCTION, GRAPH, SCAFFOLDING, SINK, SOURCE
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.ir.structure import ARGUMENT_CONTROLS, CONTROL_NUMBER, SIGNATURE
from tfcompkit.ir.traversal import reach, uses
from tfcompkit.ir.views import Op, thing_at
from tfcompkit.systems.effects.aliases import WRAPPERS

EXPLICIT = "_XlaCompileTimeConstantInputs"
CALLS, BRANCHES = ("tf.PartitionedCall", "tf.StatefulPartitionedCall", "func.call"), ("tf.If", "tf.Case")


class Nodes(NamedTuple):
    """Per op, but for the values and nodes inside the lists."""

    inputs: Ragged  # for each data input, the node that a demand for it marks
    needs: Ragged  # the places of the inputs that must be constant
    is_metadata: Flags
    opens: Flags  # it passes on the needs of the functions that it runs


class Origins(NamedTuple):
    """Per value: the value that it is a copy of."""

    direct: Ints  # looking only through islands and the like
    certain: Ints  # also through identities, and through loops where the value is invariant
    assumed: Ints  # through any loop, as TensorFlow does when it demands a value


@per_program
def metadata_ops(program: Program) -> Flags:
    return queries.facts_mask(program, lambda facts: facts.metadata)


@per_program
def origins(program: Program) -> Origins:
    structure, callees = program.structure, program.graph.callees
    step = structure.results.items.copy()
    wrappers = where(structure.is_a(*WRAPPERS))
    np.put(step, *paired(structure.results, wrappers, structure.operands, wrappers - 1))
    direct = follow(step)
    copies = where(structure.is_a("tf.Identity", "tf.IdentityN") & ~metadata_ops(program))
    results, operands = paired(structure.results, copies, structure.operands, copies)
    step[results] = operands
    loops, turns = where(structure.is_a("tf.While", "tf.WhileRegion")), []
    for loop in loops.tolist():
        regions, functions = row(structure.op_blocks, loop).tolist(), row(callees, loop).tolist()
        if (body := regions[-1] if regions else structure.body(functions[0]) if functions[0] >= 0 else -1) >= 0:
            lists = [
                row(structure.operands, structure.terminator[body]),
                row(structure.arguments, body),
                row(structure.operands, loop),
            ]
            copied_to = [row(structure.results, loop), *(row(structure.arguments, block) for block in regions)]
            turns += [(*turn[:3], copy) for turn in zip(*lists, *copied_to) for copy in turn[3:]]
    handed_back, argument, operand, copy = ints(turns).reshape(-1, 4).T
    while True:  # an invariant of an inner loop may make one of the loop around it
        certain = follow(step) if len(copies) or len(loops) else direct
        invariant = (certain[handed_back] == certain[argument]) & (step[copy] != operand)
        if not invariant.any():
            break
        step[copy[invariant]] = operand[invariant]
    results, operands = paired(structure.results, loops, structure.operands, loops)
    step[results] = operands
    return Origins(direct, certain, follow(step) if len(loops) else certain)


def node_of(program: Program, values: Ints) -> Ints:
    definers = program.structure.definer.take(values)
    return ints(np.where(definers >= 0, definers, len(program.structure) + values))


def _one_node_per_loop_end(program: Program) -> Ints:
    """Per op: itself, but the Source for a Sink. In a GraphDef the two are one NextIteration."""
    structure, sinks = program.structure, where(program.structure.is_a(SINK))
    nodes = structure.rows.copy()
    nodes[sinks] = structure.definer[structure.uses[structure.operands.lo[sinks]]]
    return nodes


@per_program
def data_inputs(program: Program) -> Ragged:
    """Per op: the values that its results are computed from. For an op with branches inline, those count too."""
    structure = program.structure
    values, users = flattened(structure.operands, where(~structure.is_a(*SCAFFOLDING)))
    if not (is_data := structure.is_data.take(values)).all():
        values, users = values.compress(is_data), users.compress(is_data)
    if structure.is_a(SINK).any():
        users = _one_node_per_loop_end(program).take(users)
    yields = where(structure.is_a("tf.Yield"))
    yielded, yields = flattened(
        structure.operands, yields[structure.is_a("tf.IfRegion", "tf.CaseRegion")[structure.parent[yields]]]
    )
    return grouped(np.concatenate([users, structure.parent[yields]]), len(structure), np.concatenate([values, yielded]))


def source_op(op: Op, place: int) -> Op | None:
    """The op that computes a data input, looking through identities. None for an argument."""
    values = row(data_inputs(op.program), op.index).tolist()
    if not -len(values) <= place < len(values):
        return None
    definer = int(op.program.structure.definer[origins(op.program).certain[values[place]]])
    return Op(op.program, definer) if definer >= 0 else None


def constant(op: Op | None) -> tensors.Array | None:
    """The numbers of a Const."""
    if op is None or op.type != "tf.Const":
        return None
    return tensors.constant(queries.attribute_texts(op.program, op.index).get("value", ""), op.structure.lineage)


def input_names(program: Program, op: int) -> list[str]:
    """For each data input, the name of the registry's argument that it belongs to; its number if there is none."""
    op_type, count = program.structure.type_of(op), len(row(data_inputs(program), op))
    found, names = registry.signature(op_type), list[str]()
    if op_type == "tf.LegacyCall" and (callee := row(program.graph.callees, op)[0]) >= 0:
        names = [
            value.node for region in Op(program, callee).regions for block in region[:1] for value in block.arguments
        ]
    elif found and found.inputs:
        given = [queries.attribute(program, op, a.number or a.type) if found.is_list(a) else 1 for a in found.inputs]
        sizes = [len(size) if isinstance(size, list) else size for size in given]
        if not all(isinstance(size, int) for size in sizes):
            sizes = [
                *map(int, re.findall(r"(?<=[:,] )\d{1,6}", str(queries.attribute(program, op, "operandSegmentSizes"))))
            ]
        if len(sizes) == len(found.inputs) and (sum(sizes) == count or not any(map(found.is_list, found.inputs))):
            names = [argument.name for argument, size in zip(found.inputs, sizes) for _ in range(size)]
        elif count >= sum(not found.is_list(argument) for argument in found.inputs) and any(
            map(found.is_list, found.inputs)
        ):
            names = [argument.name for argument in inference.input_arguments(op_type, count) if argument]
    return [*names, *map(str, range(len(names), count))][:count]


def const_input_names(program: Program, op: int) -> list[str]:
    explicit = queries.attribute(program, op, EXPLICIT)
    return [*map(str, explicit)] if isinstance(explicit, list) else [*Op(program, op).facts.const_inputs]


def _needs(program: Program) -> Ragged:
    """Worked out once for all ops of the same facts and shape."""
    structure, inputs, (_, facts) = program.structure, data_inputs(program), queries.facts_column(program)
    explicit = queries.has_attribute(program, EXPLICIT)
    ops = where(queries.facts_mask(program, lambda facts: facts.const_inputs) | explicit)
    several_lists = structure.lineage.op_types.mask(
        lambda name: (s := registry.signature(name)) and sum(map(s.is_list, s.inputs or ())) > 1
    )
    particular = explicit.take(ops) | several_lists.take(structure.ops.type.take(ops))
    counts = inputs.hi.take(ops) - inputs.lo.take(ops)
    keys = (np.where(particular, len(facts) + ops, facts.take(ops)).astype(np.int64) << 24) + counts
    _, firsts, group = np.unique(keys, return_index=True, return_inverse=True)
    wanted = [(input_names(program, op), const_input_names(program, op)) for op in ops[firsts].tolist()]
    places = ragged([[place for place, name in enumerate(names) if name in needed] for names, needed in wanted])
    lo, hi = np.zeros((2, len(structure)), np.int32)
    lo[ops], hi[ops] = places.lo[group], places.hi[group]
    return Ragged(lo, hi, places.items)


@per_program
def nodes(program: Program) -> Nodes:
    values, calls = data_inputs(program), CALLS * (program.landmark("consts") != "before")
    inputs = values._replace(items=node_of(program, origins(program).assumed.take(values.items)))
    opens = program.structure.is_a(*calls, *BRANCHES, "tf.While")
    return Nodes(inputs, _needs(program), metadata_ops(program), opens)


@per_program
def backwards(program: Program) -> Ragged:
    """Per function: its ops from last to first."""
    structure = program.structure
    ops = ints(where(~structure.is_a(*SCAFFOLDING, SINK))[::-1])
    return grouped(structure.function.take(ops), len(structure), ops)


@kernel
def depth_first(starts: Ints, successors: Ragged) -> Ints:
    """The nodes that can be reached, each after all that can be reached from it."""
    order, stack = np.empty(len(successors.lo), np.int32), np.empty(len(successors.lo), np.int32)
    seen, next_edge, done = np.zeros(len(successors.lo), np.bool_), successors.lo.copy(), 0
    for start in starts:
        stack[0], depth = start, 1
        while depth:
            node = stack[depth - 1]
            if next_edge[node] == successors.hi[node]:
                order[done], done, depth = node, done + 1, depth - 1
                continue
            successor = successors.items[next_edge[node]]
            next_edge[node] += 1
            if not seen[successor]:
                seen[successor], stack[depth], depth = True, successor, depth + 1
    return order[:done]


@per_program
def tensorflows_order(program: Program) -> Ragged:
    """Per function: its ops as TensorFlow visits a graph, depth first by descending name. Any other body, backwards."""
    structure, size = program.structure, len(program.structure)
    is_work, one_node = ~structure.is_a(*SCAFFOLDING), _one_node_per_loop_end(program)
    is_graph = structure.body_graph >= 0
    is_graph[
        structure.function[is_work & (structure.parent[structure.nodes] != structure.body_graph[structure.function])]
    ] = False
    is_work &= is_graph[structure.function]
    values, users = flattened(structure.operands, np.union1d(where(is_work), structure.nodes[is_work]))
    sources, targets = node_of(program, origins(program).direct[values]), one_node[structure.wrapped[users]]
    controls = structure.value_type[values] == CONTROL_NUMBER
    sources[controls & (sources < size)] = structure.wrapped[sources[controls & (sources < size)]]
    waiting = where(is_work & queries.has_attribute(program, ARGUMENT_CONTROLS)).tolist()
    first = structure.arguments.lo[[structure.body(structure.function[op]) for op in waiting]].tolist()
    extra = [
        (size + start + k, one_node[op]) for op, start in zip(waiting, first) for k in _argument_controls(program, op)
    ]
    sources, targets = np.concatenate([[sources, targets], ints(extra).reshape(-1, 2).T], axis=1)
    members = np.union1d(where(is_work & ~structure.is_a(SINK)), sources)
    rank = filled(size + len(structure.value_type))
    names = [thing_at(program, node).node for node in members.tolist()]
    rank[members[sorted(range(len(names)), key=names.__getitem__, reverse=True)]] = np.arange(len(names))
    starts = np.setdiff1d(members, targets)
    edges = where(~np.append(structure.is_a(SOURCE), False)[np.minimum(sources, size)])
    edges = edges[np.argsort(rank[targets[edges]], kind="stable")]
    order = depth_first(ints(starts[np.argsort(rank[starts])]), grouped(sources[edges], len(rank), targets[edges]))
    others = backwards(program).items
    order = np.concatenate([order[order < size], others[~is_graph[structure.function[others]]]])
    return grouped(structure.function[order], size, order)


def _argument_controls(program: Program, op: int) -> list[int]:
    places, structure = queries.attribute(program, op, ARGUMENT_CONTROLS), program.structure
    count = len(row(structure.arguments, structure.body(structure.function[op])))
    return [place for place in places if place in range(count)] if isinstance(places, list) else []


@per_program
def compiled(program: Program) -> Flags:
    """XLA compiles only what a graph's fetch needs. A graph that fetches nothing is taken whole."""
    structure, (definers, _, users) = program.structure, uses(program.structure)
    fetches = where(structure.is_a(FETCH) & (structure.operands.hi > structure.operands.lo))
    selective = np.zeros(len(structure), bool)
    selective[fetches + 1] = True
    required = where(~(selective & structure.is_a(GRAPH))[structure.parent[:-1]] | structure.is_a(FETCH, SINK)[:-1])
    needs = grouped(
        np.concatenate([structure.parent[required], users]), len(structure), np.concatenate([required, definers])
    )
    return reach(len(structure) - 1, needs)[0] >= 0


def for_signature(program: Program, order: Ragged) -> Ragged:
    """A SavedModel's main graph holds all its signatures. Leave out the ops that the chosen one does not need."""
    structure = program.structure
    if not (serves := queries.has_attribute(program, SIGNATURE)).any():
        return order
    ops = order.items[(compiled(program) | ~serves[structure.function])[order.items]]
    return grouped(structure.function[ops], len(structure), ops)


def chosen_function(program: Program, function: object) -> int:
    """The row of the function that the user means, by default the main one."""
    if function is None:
        if (entry := program.graph.entry) < 0:
            raise InputError("this program has no function with a body to analyse")
        return entry
    if isinstance(function, str):
        function, known = "@" + function.removeprefix("@"), [op.name for op in program.functions]
        if function not in known:
            close = [name for name in known if function[1:] in name][:3]
            hint = f" Did you mean {' or '.join(close)}?" if close else did_you_mean(function, known)
            raise InputError(f"there is no function {function}.{hint}")
    op = program[function]
    if op.type != FUNCTION:
        raise InputError(f"{op} is a {op.type}: expected a function")
    return op.index
