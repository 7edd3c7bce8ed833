"""The edits behind Program's methods. Each makes a new, verified program and leaves the old one as it was."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tfcompkit.ir import lookup, queries, registry, syntax
from tfcompkit.ir.arrays import Flags, Ints, flattened, row, where
from tfcompkit.ir.dialect_edits import changed_attributes
from tfcompkit.ir.dialect_edits import known_type as known_type
from tfcompkit.ir.draft import Draft
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.op_types import FETCH, FUNCTION, GRAPH, MODULE, RETURN
from tfcompkit.ir.structure import CONTROL_NUMBER, Structure
from tfcompkit.ir.verify import verify
from tfcompkit.ir.views import Op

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
    """Unlike a rewriter, this shares the program's structure."""
    op_type = program.structure.type_of(op)
    attributes = program.attribute_sets.copy()
    attributes[op] = changed_attributes(program.structure.lineage, attributes[op], op_type, changes)
    edited = replace(program, attribute_sets=attributes)
    names_a_symbol = op_type in (FUNCTION, MODULE) or len(row(program.graph.callees, op))
    return verify(edited) if names_a_symbol else edited


def _is_control(structure: Structure, value: int) -> bool:
    return bool(structure.value_type[value] == CONTROL_NUMBER)


def users_of(structure: Structure, values: Sequence[int]) -> Ints:
    used, users = flattened(structure.operands, structure.rows)
    return np.unique(users[np.isin(used, values)])


def in_graph(structure: Structure, op: int) -> bool:
    return structure.type_of(structure.parent[structure.node(op)]) == GRAPH


def end_near(program: Program, near: object) -> Op:
    """The last op of the block in which this op stands, or of this function's body."""
    structure = program.structure
    op = lookup.op_row(program, near)
    block = structure.body(op) if structure.type_of(op) == FUNCTION else int(structure.ops.block[structure.node(op)])
    if block < 0 or structure.type_of(structure.owner[block]) == MODULE:
        raise InputError(
            f"an op cannot be added at {Op(program, op).name}: expected a function with a body, or an op in one"
        )
    return Op(program, int(structure.terminator[block]))


@queries.per_structure
def returned_ops(program: Program) -> set[int]:
    """The ops that a function's return, or a graph's fetch, names directly."""
    structure = program.structure
    values, _ = flattened(structure.operands, where(structure.is_a(FETCH, RETURN)))
    ops = structure.definer[values]
    return set(structure.wrapped[ops[ops >= 0]].tolist())


def with_fetch(program: Program, op: int, fetched: bool) -> Program:
    structure = program.structure
    node = structure.node(op)
    holder = int(structure.parent[node])
    function = int(structure.function[op])
    if holder != function and not _returns_just(structure, function, holder):
        raise InputError(
            f"{Op(program, op)} cannot be fetched: "
            "expected an op directly in a function, or in the graph that is its body"
        )
    results = row(structure.results, node).tolist()
    if fetched and not results:
        raise InputError(
            f"{Op(program, op)} has no result to return, and outside a graph there is no control edge to fetch"
        )
    old = row(structure.operands, holder - 1).tolist()
    if fetched:
        wanted = _data(structure, results) or results
        new = old + [value for value in wanted if value not in old]
    else:
        new = [value for value in old if value not in results]
    data = _data(structure, new)
    draft = draft_of(program)
    draft.set_operands(holder - 1, data + [value for value in new if _is_control(structure, value)])
    if data != _data(structure, old):
        if function in program.graph.callees.items:
            raise InputError(f"that would change the results of {Op(program, function)}, which its callers rely on")
        types = [draft.type_of(value) for value in data]
        if holder != function:
            graph_results = draft.typed_values(types)
            draft.set_results(holder, graph_results)
            draft.set_operands(holder + 1, graph_results)
        kept = [place for place, value in enumerate(old) if value in new]
        draft.set_attributes(function, _with_result_types(program, function, types, kept))
    return verify(finished(program, draft))


def _data(structure: Structure, values: Sequence[int]) -> list[int]:
    return [value for value in values if not _is_control(structure, value)]


def _returns_just(structure: Structure, function: int, graph: int) -> bool:
    """Whether a function's body is this graph, and a return of its results."""
    is_body = structure.body_graph[function] == graph
    return is_body and np.array_equal(row(structure.operands, graph + 1), row(structure.results, graph))


def _with_result_types(program: Program, function: int, types: list[str], kept: Sequence[int]) -> int:
    """A function's new attribute set. The results at the places `kept` come first, and keep their own attributes."""
    lineage = program.structure.lineage
    attributes = lineage.attributes[program.attribute_sets[function]]
    texts = dict(attributes.texts)
    texts["function_type"] = syntax.function_type(queries.signature(program, function)[0], types)
    if "res_attrs" in texts:
        old = syntax.item_texts(texts["res_attrs"], lineage.aliases)
        notes = [old[place] for place in kept if place < len(old)]
        notes += ["{}"] * (len(types) - len(notes))
        texts["res_attrs"] = f"[{', '.join(notes)}]"
    return lineage.add_attributes(attributes._replace(texts=texts))
