"""One device's part of a partitioned program."""

from collections.abc import Sequence

from tfcompkit.ir import edits, queries, syntax
from tfcompkit.ir.arrays import Flags, follow, row, where
from tfcompkit.ir.dialect_edits import changed_attributes
from tfcompkit.ir.draft import Draft
from tfcompkit.ir.op_types import FUNCTION
from tfcompkit.ir.program import Program
from tfcompkit.ir.structure import ARGUMENT_CONTROLS, SIGNATURE
from tfcompkit.ir.views import Op, Value


def part(program: Program, things: Sequence[Op | Value]) -> Program:
    """Only these nodes and arguments of the main function, which returns those of its results that they make."""
    structure = program.structure
    main = program.graph.entry
    graph = int(structure.body_graph[main])
    fetch = graph - 1
    arguments = [thing for thing in things if isinstance(thing, Value)]
    is_kept = _kept_rows(program, graph, [thing.index for thing in things if isinstance(thing, Op)])

    draft = edits.draft_of(program)
    names = [structure.value_name[argument.index] for argument in arguments]
    taken = draft.typed_values([argument.type for argument in arguments], names)
    renewed = {argument.index: value for argument, value in zip(arguments, taken)}
    for old, new in renewed.items():
        draft.argument_location[new] = structure.argument_location.get(old, 0)
    for user in {user.index for argument in arguments for user in argument.users}:
        draft.set_operands(user, [renewed.get(value, value) for value in row(structure.operands, user).tolist()])
    places = [argument.position for argument in arguments]
    awaits = queries.has_attribute(program, ARGUMENT_CONTROLS) & is_kept & (structure.function == main)
    for op in where(awaits).tolist():
        changes = {ARGUMENT_CONTROLS: syntax.Raw([*map(places.index, queries.awaited_arguments(program, op))])}
        draft.set_attributes(op, changed_attributes(draft.lineage, program.attribute_sets[op], "", changes))

    fetched = [
        renewed.get(value, value)
        for value in row(structure.operands, fetch).tolist()
        if value in renewed or (structure.definer[value] >= 0 and is_kept[structure.definer[value]])
    ]
    data = [value for value in fetched if draft.type_of(value) != syntax.CONTROL]
    results = draft.values([draft.value_type[value] for value in data])
    body = draft.block(taken)
    draft.set_operands(fetch, fetched)
    draft.set_results(graph, results)
    draft.set_operands(graph + 1, results)
    draft.move(graph, body)
    draft.move(graph + 1, body)
    attributes = _function_attributes(program, draft, arguments, results)
    function = draft.op(FUNCTION, int(structure.ops.block[main]), attributes=attributes, regions=[[body]])
    made = edits.finished(program, draft, [function if op == main else op for op in where(is_kept).tolist()])
    draft.lineage.rename(draft.lineage.op_count - 1, Op(program, main).name)
    return made


def _kept_rows(program: Program, graph: int, ops: list[int]) -> Flags:
    structure = program.structure
    is_member = structure.parent == graph
    is_kept = ~is_member
    is_kept[graph - 1] = True  # the fetch
    is_kept[structure.nodes[ops]] = True
    sinks, sources = program.graph.back_edges
    is_kept[sinks] = is_kept[sources]
    parents = structure.parent.copy()
    parents[is_member] = where(is_member)
    parents[-1] = len(structure) - 1
    return is_kept[follow(parents)]


def _function_attributes(program: Program, draft: Draft, arguments: Sequence[Value], results: range) -> int:
    texts = queries.attribute_texts(program, program.graph.entry)
    notes = syntax.item_texts(texts.get("arg_attrs", "[]"), draft.lineage.aliases)
    for key in ("arg_attrs", "res_attrs", "tf.entry_function", SIGNATURE):  # they describe the whole
        texts.pop(key, None)
    texts["function_type"] = syntax.function_type([one.type for one in arguments], [*map(draft.type_of, results)])
    if arguments:
        texts["arg_attrs"] = f"[{', '.join(notes[argument.position] for argument in arguments)}]"
    return draft.attributes(texts)
