"""The edits behind Program's methods. Each makes a new, verified program and leaves the old one as it was."""

from __future__ import annotations

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tfcompkit.ir import inference, lookup, queries, registry, syntax
from tfcompkit.ir.draft import BARE, Draft
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.kernel import Flags, Ints, flattened, ints, row, where
from tfcompkit.ir.op_types import FETCH, FUNCTION, GRAPH, ISLAND, MODULE, RETURN, SCAFFOLDING
from tfcompkit.ir.structure import CONTROL_NUMBER, Structure
from tfcompkit.ir.syntax import CONTROL
from tfcompkit.ir.verify import verify
from tfcompkit.ir.views import Op, Value, op_at

if TYPE_CHECKING:
    from tfcompkit.ir.program import Program


P = TypeVar("P", bound="Program")


def draft_of(program: Program) -> Draft:
    return Draft(program.structure.lineage, program.structure, program.attribute_sets)


def finished(program: Program, draft: Draft, order: Sequence[int] | Ints | None = None) -> Program:
    structure, attributes = draft.finish(order)
    return replace(program, structure=structure, attribute_sets=attributes)


def keeping(program: Program, kept: Flags) -> Program:
    return replace(program, structure=program.structure.take(where(kept)), attribute_sets=program.attribute_sets[kept])


def known_type(program: Program, name: str) -> str:
    return registry.full_type(name, {*program.structure.lineage.op_types, *program.facts.by_type})


def facts_target(program: Program, target: object) -> str | int:
    """An op type if the target spells one, and otherwise an op's id."""
    if isinstance(target, str):
        try:
            return known_type(program, target)
        except InputError as error:
            if target not in program and "Did you mean" in error.message and "_" not in target:
                raise
    return program[target].identity


def with_facts(program: Program, target: str | int, changes: Mapping[str, Any]) -> Program:
    structure = program.structure
    op_type = target if isinstance(target, str) else structure.type_of(structure.row_of_id[target])
    return replace(program, facts=registry.with_facts(program.facts, target, op_type, changes))


def with_attributes(program: Program, op: int, changes: Mapping[str, Any]) -> Program:
    lineage, op_type = program.structure.lineage, program.structure.type_of(op)
    old = lineage.attributes[program.attribute_sets[op]]
    registry.check_attributes(op_type, changes, also=old.texts)
    texts = {key: text for key, text in old.texts.items() if changes.get(key, text) is not None}
    texts |= {key: registry.attribute_text(op_type, key, value) for key, value in changes.items() if value is not None}
    for key, value in changes.items():
        if type(value) is int and old.texts.get(key, "").endswith(" : i32") and abs(value) < 2**31:
            texts[key] = f"{value} : i32"
    attributes = program.attribute_sets.copy()
    attributes[op] = lineage.add_attributes(old._replace(texts=texts, properties=old.properties.intersection(texts)))
    edited = replace(program, attribute_sets=attributes)
    names_a_symbol = op_type in (FUNCTION, MODULE) or len(row(program.graph.callees, op))
    return verify(edited) if names_a_symbol else edited


def seen_from(structure: Structure, value: int, user: int) -> int:
    """The value by which `user` can reach this one: from outside an island, the island's result that yields it."""
    while (island := int(structure.owner[structure.home[value]])) >= 0 and not structure.holds(island, user):
        yielded = row(structure.operands, island - 1).tolist()
        if structure.type_of(island) not in (ISLAND, GRAPH) or value not in yielded:
            break
        value = int(structure.results.lo[island]) + yielded.index(value)
    return value


def _is_control(structure: Structure, value: int) -> bool:
    return bool(structure.value_type[value] == CONTROL_NUMBER)


def users_of(structure: Structure, values: Sequence[int]) -> Ints:
    used, users = flattened(structure.operands, structure.rows)
    return np.unique(users[np.isin(used, values)])


def in_graph(structure: Structure, op: int) -> bool:
    return structure.type_of(structure.parent[structure.node(op)]) == GRAPH


def _graph_node(program: Program, op: int) -> int:
    structure, node = program.structure, op
    while node >= 0 and structure.type_of(structure.parent[node]) != GRAPH:
        node = int(structure.parent[node])
    if node < 0:
        raise InputError(f"{Op(program, op).name} is not in a graph, and only the nodes of a graph have control edges")
    return node


def without(program: Program, ops: list[int]) -> Program:
    for op in ops:
        if program.structure.type_of(op) in set(SCAFFOLDING) - {FUNCTION, ISLAND}:
            raise InputError(f"{Op(program, op).name} cannot be removed: the op around it needs it")
    structure, draft = program.structure, draft_of(program)
    kept = np.ones(len(structure), bool)
    for node in map(structure.node, ops):
        kept[structure.first[node] : node + 1] = False
    values, users = flattened(structure.operands, where(kept))
    dangling = ~np.append(kept, True)[structure.definer[values]]
    for user, value in zip(users[dangling].tolist(), values[dangling].tolist()):
        if not _is_control(structure, value) and structure.type_of(user) in (FETCH, RETURN):
            name = op_at(program, structure.definer[value]).name
            raise InputError(
                f"{name} is fetched, so {Op(program, user).function} would lose a result: "
                f"stop fetching it first, with with_fetch({name!r}, False)"
            )
        if not _is_control(structure, value):
            raise InputError(
                f"{Value(program, value).name} is an operand of {Op(program, user).name}: "
                "remove that op too, or give it another operand first"
            )
    for user in np.unique(users[dangling]).tolist():
        draft.set_operands(user, values[(users == user) & ~dangling].tolist())
    return verify(finished(program, draft, where(kept)))


def with_op(
    program: Program, name_of_type: str, operands: Sequence[object], name: str, near: object, given: dict[str, Any]
) -> Program:
    structure, draft, op_type = program.structure, draft_of(program), known_type(program, name_of_type)
    if not name or "@" in name or name in {structure.lineage.names[op_id] for op_id in structure.ops.id.tolist()}:
        raise InputError(f"{name!r} cannot name the new op: expected a name that no op of this program has, without @")
    block = _block_for(program, near)
    end = int(structure.terminator[block])
    values = [seen_from(structure, lookup.value_number(program, operand, end), end) for operand in operands]
    types, arguments = given.pop("types", None), inference.input_arguments(op_type, len(values))
    inference.check_operands(op_type, arguments, [(Value(program, v).name, draft.type_of(v)) for v in values])
    if op_type == "tf.Const" and not isinstance(given.get("value"), syntax.Raw):
        given["value"], tensor = inference.constant(given.get("value", 0.0), given.pop("dtype", None))
        types = types or [tensor]
    attributes = draft.attributes(inference.complete_attributes(op_type, arguments, given))
    types = (
        inference.result_types(op_type, arguments, [draft.type_of(value) for value in values], given)
        if types is None
        else types
    )
    types = [inference.value_type(text) for text in ([types] if isinstance(types, str) else types)]
    location = structure.lineage.locations.add(syntax.quote(name))
    if structure.type_of(end) != FETCH:
        draft.op(op_type, block, values, draft.typed_values(types), attributes, location)
    else:
        waits = BARE if op_type.startswith("tf_executor.") else 0
        draft.op(op_type, block, values, draft.typed_values([*types, CONTROL]), attributes, location, waits=waits)
    edited = verify(finished(program, draft, np.insert(structure.rows, end, range(len(structure), draft.size))))
    structure.lineage.rename(Op(edited, end).identity, name)
    return edited


def _block_for(program: Program, near: object) -> int:
    """The block of this op's node, or a function's body; where that is one graph, the graph's block."""
    structure = program.structure
    op = program.graph.entry if near is None else lookup.op_row(program, near)
    if op < 0:
        raise InputError("this program has no function to add an op to")
    if structure.type_of(op) != FUNCTION:
        block = int(structure.ops.block[structure.node(op)])
    elif (block := structure.body(op)) >= 0 and structure.type_of(first := row(structure.block_ops, block)[0]) == GRAPH:
        block = structure.body(first)
    if block < 0 or structure.type_of(structure.owner[block]) == MODULE:
        raise InputError(
            f"an op cannot be added at {Op(program, op).name}: expected a function with a body, or an op in one"
        )
    return block


def with_operands(program: Program, op: int, operands: Sequence[object]) -> Program:
    structure, draft = program.structure, draft_of(program)
    values = [seen_from(structure, lookup.value_number(program, operand, op), op) for operand in operands]
    controls = [value for value in row(structure.operands, op).tolist() if _is_control(structure, value)]
    arguments = inference.input_arguments(structure.type_of(op), len(values))
    inference.check_operands(
        structure.type_of(op), arguments, [(Value(program, v).name, draft.type_of(v)) for v in values]
    )
    draft.set_operands(op, values + controls)
    return verify(in_order(finished(program, draft), op))


def with_control_edge(program: Program, before: int, after: int, present: bool) -> Program:
    structure, draft = program.structure, draft_of(program)
    source, target = _graph_node(program, before), _graph_node(program, after)
    results, operands = row(structure.results, source).tolist(), row(structure.operands, target).tolist()
    names = Op(program, before).name, Op(program, after).name
    if not results or source == target or structure.parent[source] != structure.parent[target]:
        raise InputError(f"{names[1]} cannot wait for {names[0]}: expected two different nodes of one graph")
    if not present and results[-1] not in operands:
        raise InputError(f"there is no control edge from {names[0]} to {names[1]}")
    draft.set_operands(target, [value for value in operands if value != results[-1]] + results[-1:] * present)
    return verify(in_order(finished(program, draft), target))


def in_order(program: P, user: int) -> P:
    """Move ops down, as little as need be, until those that `user` now depends on come before it."""
    structure = program.structure
    late = [int(op) for op in structure.definer[row(structure.operands, user)] if op >= user]
    block = int(structure.ops.block[late[0]]) if late else -1
    if not late or not structure.holds(structure.owner[block], user):
        return program
    nodes = row(structure.block_ops, block)
    values, users = flattened(structure.operands, structure.rows[structure.first[nodes[0]] : nodes[-1] + 1])
    inside = (structure.home[values] == block) & (structure.definer[values] >= 0)
    edges = zip(
        np.searchsorted(nodes, structure.definer[values[inside]]).tolist(),
        np.searchsorted(nodes, users[inside]).tolist(),
    )
    waiting, followers = [0] * len(nodes), [list[int]() for _ in nodes]
    for earlier, later in edges:
        waiting[later] += 1
        followers[earlier].append(later)
    ready, order = [place for place, count in enumerate(waiting) if not count], []
    while ready:
        order.append(nodes[place := heapq.heappop(ready)])
        for later in followers[place]:
            waiting[later] -= 1
            if not waiting[later]:
                heapq.heappush(ready, later)
    if len(order) < len(nodes):
        names = [op_at(program, op).name for op in (late[0], user)]
        raise InputError(f"that would make a cycle: {names[0]} already depends on {names[1]}")
    rows = structure.rows.copy()
    rows[structure.first[nodes[0]] : nodes[-1] + 1] = np.concatenate(
        [structure.rows[structure.first[n] : n + 1] for n in order]
    )
    return replace(program, structure=structure.take(rows), attribute_sets=program.attribute_sets[rows])


def returned_ops(program: Program) -> set[int]:
    """The ops that a function's return, or a graph's fetch, names directly."""
    structure = program.structure
    values, _ = flattened(structure.operands, where(structure.is_a(FETCH, RETURN)))
    ops = structure.definer[values]
    return set(structure.wrapped[ops[ops >= 0]].tolist())


def with_fetch(program: Program, op: int, fetched: bool) -> Program:
    structure, draft, name = program.structure, draft_of(program), Op(program, op).name
    node, function = structure.node(op), int(structure.function[op])
    holder, results = int(structure.parent[node]), row(structure.results, node).tolist()
    is_graph = structure.type_of(holder) == GRAPH
    whole_body = structure.body_graph[function] == holder
    if holder != function and not (
        whole_body and np.array_equal(row(structure.operands, holder + 1), row(structure.results, holder))
    ):
        raise InputError(
            f"{name} cannot be fetched: expected an op directly in a function, or in the graph that is its body"
        )
    if fetched and not results:
        raise InputError(f"{name} has no result to return, and outside a graph there is no control edge to fetch")
    old = row(structure.operands, holder - 1).tolist()
    places = [place for place, value in enumerate(old) if value not in results or fetched]
    wanted = [value for value in results if not _is_control(structure, value)] or results
    new = [old[place] for place in places] + [value for value in wanted if fetched and value not in old]
    data = [value for value in new if not _is_control(structure, value)]
    draft.set_operands(holder - 1, data + [value for value in new if _is_control(structure, value)])
    types, texts = [draft.type_of(value) for value in data], queries.attribute_texts(program, function)
    inputs, outputs = queries.signature(program, function)
    if data != old[: len(outputs)]:
        if function in program.graph.callees.items:
            raise InputError(
                f"that would change the results of {Op(program, function).name}, which its callers rely on"
            )
        if is_graph:
            draft.set_results(holder, graph_results := draft.typed_values(types))
            draft.set_operands(holder + 1, graph_results)
        texts["function_type"] = syntax.function_type(inputs, types)
        if "res_attrs" in texts:
            notes = syntax.item_texts(texts["res_attrs"], structure.lineage.aliases)
            notes = [notes[place] for place in places if place < len(notes)]
            texts["res_attrs"] = f"[{', '.join(notes + ['{}'] * (len(types) - len(notes)))}]"
        attributes = structure.lineage.attributes[program.attribute_sets[function]]
        draft.set_attributes(function, structure.lineage.add_attributes(attributes._replace(texts=texts)))
    return verify(finished(program, draft, ints(structure.rows)))
