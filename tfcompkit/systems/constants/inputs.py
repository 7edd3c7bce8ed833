"""An op's data inputs: where they come from, what they are called, and which of them XLA needs at compile time."""

import re
from typing import NamedTuple

import numpy as np

from tfcompkit.formats import numbering
from tfcompkit.ir import inference, queries, registry
from tfcompkit.ir.arrays import (
    Flags,
    Ints,
    Ragged,
    flattened,
    follow,
    grouped,
    lengths,
    paired,
    ragged,
    row,
    take,
    where,
)
from tfcompkit.ir.op_types import BRANCH_REGIONS, DIRECT_CALL, IDENTITIES, LOOPS, REGION_YIELDS
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program, per_structure
from tfcompkit.ir.views import Op

EXPLICIT = "_XlaCompileTimeConstantInputs"  # on an op: the names of its const inputs, in place of its kernel's
DEVICE_WRAPPERS = ("tf_device.launch", "tf_device.cluster")


@per_structure
def data_inputs(program: Program) -> Ragged:
    """Per node: the values that its results are computed from.

    A NextIteration is one node, its Source. An op with its branches in regions also takes what those yield.
    """
    graph = program.graph
    structure = program.structure
    inputs = graph.inputs
    sinks, sources = graph.back_edges
    if len(sinks):
        inputs = Ragged(inputs.lo.copy(), inputs.hi.copy(), inputs.items)
        inputs.lo[sources] = inputs.lo[sinks]
        inputs.hi[sources] = inputs.hi[sinks]
        inputs.hi[sinks] = inputs.lo[sinks]
    yields = where(structure.is_a(*REGION_YIELDS))
    if not len(yields):
        return inputs
    yielded, yields = flattened(graph.inputs, yields[structure.is_a(*BRANCH_REGIONS)[structure.parent[yields]]])
    values, users = flattened(inputs, graph.nodes)
    return grouped(np.append(users, structure.parent[yields]), graph.size, np.append(values, yielded))


def node_of(program: Program, values: Ints) -> Ints:
    """The op that computes each value, by its row. An argument is numbered after all the rows."""
    nodes = take(program.structure.definer, values)
    arguments = where(nodes < 0)
    nodes[arguments] = program.graph.size + values[arguments]
    return nodes


class Origins(NamedTuple):
    """Per value: the value that it is a copy of."""

    direct: Ints  # looking only through islands and the like
    certain: Ints  # also through identities, and through loops where the value is invariant
    assumed: Ints  # through any loop, as TensorFlow does when it demands a value


@per_program
def origins(program: Program) -> Origins:
    graph = program.graph
    structure = program.structure

    def through(origin: Ints, ops: Ints, givers: Ints) -> Ints:
        """Also take the results of `ops` as copies of the operands of `givers`."""
        if not len(ops):
            return origin
        results, operands = paired(structure.results, ops, structure.operands, givers)
        step = origin.copy()
        step.put(results, operands)
        return follow(step)

    wrappers = where(structure.is_a(*DEVICE_WRAPPERS))
    identities = where(structure.is_a(*IDENTITIES) & ~queries.facts_mask(program, lambda facts: facts.metadata))
    loops = where(structure.is_a(*LOOPS))
    direct = through(graph.origin, wrappers, wrappers - 1)
    certain = through(direct, identities, identities)
    if len(loops):
        certain = _through_invariants(program, certain.copy())
    return Origins(direct, certain, through(certain, loops, loops))


def _through_invariants(program: Program, step: Ints) -> Ints:
    """A loop variable is invariant if the body hands it back. An inner loop may be on the way, so it is done first."""
    structure = program.structure

    def origin(value: int) -> int:
        while step[value] != value:
            value = step[value]
        return value

    inner_first = program.graph.callees_first
    for loop in inner_first[structure.is_a(*LOOPS)[inner_first]].tolist():
        regions = row(structure.op_blocks, loop).tolist()
        if regions:
            body = regions[-1]
        else:
            function = row(program.graph.callees, loop)[0]
            body = structure.body(function) if function >= 0 else -1
        if body < 0:
            continue
        for handed_back, argument, operand, *copies in zip(
            row(structure.operands, structure.terminator[body]),
            row(structure.arguments, body),
            row(structure.operands, loop),
            row(structure.results, loop),
            *(row(structure.arguments, region) for region in regions),
        ):
            if origin(handed_back) == argument:
                step[copies] = operand
    return follow(step)


def is_invariant(program: Program, loop: int, place: int) -> bool:
    results = row(program.structure.results, loop)
    return place < len(results) and bool(origins(program).certain[results[place]] != results[place])


def input_names(program: Program, op: int) -> list[str]:
    """For each data input, the name of the argument that it belongs to; its number if there is none."""
    count = len(row(data_inputs(program), op))
    names = _argument_names(Op(program, op), count)[:count]
    return names + [str(place) for place in range(len(names), count)]


def _argument_names(op: Op, count: int) -> list[str]:
    if op.type == DIRECT_CALL and (callee := row(op.program.graph.callees, op.index)[0]) >= 0:
        return [value.node for block in Op(op.program, callee).regions[0][:1] for value in block.arguments]
    signature = registry.signature(op.type)
    if not signature or not signature.inputs:
        return []
    lists = [argument for argument in signature.inputs if signature.is_list(argument)]
    sizes = _stated_sizes(op, signature.inputs, lists)
    if len(sizes) == len(signature.inputs) and (sum(sizes) == count or not lists):
        return [argument.name for argument, size in zip(signature.inputs, sizes) for _ in range(size)]
    if count < len(signature.inputs) - len(lists):
        return []
    return [argument.name for argument in inference.input_arguments(op.type, count) if argument]


def _stated_sizes(op: Op, arguments: list[registry.Argument], lists: list[registry.Argument]) -> list[int]:
    """How many inputs each argument stands for, as a GraphDef's attributes say it, or else MLIR's."""
    sizes = []
    for argument in arguments:
        size = queries.attribute(op.program, op.index, argument.number or argument.type) if argument in lists else 1
        if not isinstance(size, int | list):
            segments = str(queries.attribute(op.program, op.index, "operandSegmentSizes"))
            return [int(number) for number in re.findall(r"(?<=[:,] )\d{1,6}", segments)]
        sizes.append(len(size) if isinstance(size, list) else size)
    return sizes


def const_input_names(program: Program, op: int) -> list[str]:
    explicit = queries.attribute(program, op, EXPLICIT)
    return list(map(str, explicit if isinstance(explicit, list) else Op(program, op).facts.const_inputs))


@per_program
def is_const_input(program: Program) -> Flags:
    """Per item of `data_inputs`: whether it must be constant.

    Ops with the same facts and as many inputs share one answer, unless their attributes have a say in it.
    """
    structure = program.structure
    inputs = data_inputs(program)
    is_explicit = queries.has_attribute(program, EXPLICIT)
    ops = where(queries.facts_mask(program, lambda facts: facts.const_inputs) | is_explicit)
    attributes_matter = is_explicit | structure.has_type(_has_several_lists)
    kinds = np.where(take(attributes_matter, ops), -1 - ops, take(queries.facts_column(program)[1], ops))
    group, firsts = numbering.of_rows(kinds, lengths(inputs, ops))
    answers = []
    for op in ops[firsts].tolist():
        needed = const_input_names(program, op)
        answers.append([place for place, name in enumerate(input_names(program, op)) if name in needed])
    lists = ragged(answers)
    places, _ = flattened(lists, group)
    flags = np.zeros(len(inputs.items), bool)
    flags[np.repeat(take(inputs.lo, ops), lengths(lists, group)) + places] = True
    return flags


def const_inputs(program: Program, op: int) -> list[int]:
    """The places of an op's inputs that must be constant."""
    inputs = data_inputs(program)
    return where(is_const_input(program)[inputs.lo[op] : inputs.hi[op]]).tolist()


def _has_several_lists(op_type: str) -> bool:
    signature = registry.signature(op_type)
    return signature is not None and sum(map(signature.is_list, signature.inputs or ())) > 1
