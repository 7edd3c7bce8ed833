"""The effects that a program's ops declare: the facts table, spelled out op by op and value by value."""

import re
from typing import NamedTuple

import numpy as np

from tfcompkit.ir import queries
from tfcompkit.ir.facts import Effect, OpFacts
from tfcompkit.ir.kernel import Flags, Ints, Ragged, filled, flattened, grouped, ints, row, where
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import attribute_column, per_program
from tfcompkit.ir.structure import Pool
from tfcompkit.ir.views import Op

READ, WRITE, ALLOC, FREE, ALL = 1, 2, 4, 8, 15
KINDS = {"read": READ, "write": WRITE, "alloc": ALLOC, "free": FREE}
RENDEZVOUS = ("send_device", "send_device_incarnation", "recv_device", "tensor_name")


class Instance(NamedTuple):
    """A resource that is reached without a handle."""

    kind: str
    key: str


class Declared(NamedTuple):
    """The first six columns have an entry for each effect."""

    op: Ints
    kind: Ints
    resource_kind: Ints  # a place in Facts.kind_names()
    value: Ints  # the operand or result that it is on, or -1
    on_own_result: Flags
    instance: Ints  # a place in `instances`; -1 if it is on a handle, or has no instance
    instances: list[Instance]
    says_nothing: Flags  # per op
    declares_some: Flags  # per op; MustExecute counts


@per_program
def declared(program: Program) -> Declared:
    structure, kind_names = program.structure, program.facts.kind_names()
    distinct, numbers = queries.facts_column(program)
    instances, parts = Pool[Instance](), [np.zeros((6, 0), np.int32)]
    with_effects = where(queries.facts_mask(program, lambda facts: facts.effects))
    members = grouped(ints(numbers.take(with_effects)), len(distinct), with_effects)
    for number, facts in enumerate(distinct):
        ops = row(members, number)
        if facts.special == "function_list":
            ops = ops[np.array([bool(names) for names in attribute_column(program, ops, "function_list")], bool)]
        for effect in facts.effects or () if len(ops) else ():
            values, holders = _targets(program, ops, facts, effect)
            instance, plain = filled(len(holders)), (values < 0) | ~np.append(structure.is_resource, False)[values]
            if facts.instance == "shared" and plain.any():
                instance[plain] = instances.add(Instance(effect.resource, ""))
            elif plain.any():
                keys = instance_keys(program, holders[plain], facts.instance)
                known = {
                    key: instances.add(Instance(effect.resource, key)) for key in dict.fromkeys(keys) if key is not None
                }
                instance[plain] = [-1 if key is None else known[key] for key in keys]
            constants = KINDS[effect.kind], kind_names.index(effect.resource), effect.side == "result"
            kind, resource_kind, on_result = (filled(len(holders), constant) for constant in constants)
            parts.append(np.stack([holders, kind, resource_kind, values, on_result, instance]))
    op, kind, resource_kind, value, on_result, instance = np.concatenate(parts, axis=1)
    declares_some = queries.facts_mask(program, lambda facts: facts.must_execute)
    declares_some[op] = True
    says_nothing = queries.facts_mask(program, lambda facts: facts.effects is None)
    return Declared(op, kind, resource_kind, value, on_result > 0, instance, instances, says_nothing, declares_some)


def _targets(program: Program, ops: Ints, facts: OpFacts, effect: Effect) -> tuple[Ints, Ints]:
    """The values that an effect is on (-1 for none), and beside each its op."""
    structure = program.structure
    if effect.side is None:
        return filled(len(ops)), ops
    lists = structure.operands if effect.side == "operand" else structure.results
    start, stop = _group(program, ops, facts, effect, lists.hi[ops] - lists.lo[ops])
    values, places = flattened(
        Ragged(lists.lo[ops] + start, lists.lo[ops] + stop, lists.items), ints(np.arange(len(ops)))
    )
    if effect.resources_only:
        values, places = values[structure.is_resource[values]], places[structure.is_resource[values]]
    if facts.special == "update_indices" and effect.kind == "write":
        indices = attribute_column(program, ops, "device_var_updates_indices", [])
        nth = (np.arange(len(places)) - np.searchsorted(places, places)).tolist()
        updated = np.array([_is_updated(indices[place], n) for place, n in zip(places.tolist(), nth)], bool)
        values, places = values[updated], places[updated]
    return values, ops[places]


def _is_updated(indices: object, n: int) -> bool:
    return not (isinstance(indices, list) and n < len(indices) and isinstance(indices[n], int) and indices[n] < 0)


def _group(program: Program, ops: Ints, facts: OpFacts, effect: Effect, counts: Ints) -> tuple[Ints, Ints]:
    """Where the effect's group starts and stops, among each op's operands or results."""
    pattern = (facts.operands if effect.side == "operand" else facts.results) or ""
    if facts.operand_segments and effect.side == "operand":
        sizes = []
        for op, text in zip(ops.tolist(), attribute_column(program, ops, "operandSegmentSizes", "")):
            sizes.append(
                [int(size) for size in re.findall(r"(?<= )\d{1,9}", str(text).replace(",", ", ").replace(":", ": "))]
            )
            if len(sizes[-1]) != len(pattern):
                raise Op(program, op).error(f"expected {len(pattern)} sizes in the attribute operandSegmentSizes")
        start, stop = (ints([sum(size[:end]) for size in sizes]) for end in (effect.group, effect.group + 1))
    else:
        spare = (counts - pattern.count(".")) // max(pattern.count("*"), 1) - 1
        start, stop = (end + spare * pattern[:end].count("*") for end in (effect.group, effect.group + 1))
    return np.minimum(start, counts), np.minimum(stop, counts)


def instance_keys(program: Program, ops: Ints, rule: str) -> list[str | None]:
    """Which resource of its kind each op means. None drops the effect."""
    structure = program.structure

    def column(key: str, default: object = "") -> list[str]:
        return [str(value) for value in attribute_column(program, ops, key, default)]

    match rule:
        case "device_ordinal":
            pairs = zip(column("device"), column("device_ordinal", -1))
            return [f"{device}:{ordinal}" if device else ordinal for device, ordinal in pairs]
        case "ordinal":  # in 2021 an op without an instance had the instance -1, as has an enqueue op by default
            return ["" if ordinal == "-1" else ordinal for ordinal in column("device_ordinal", -1)]
        case "rendezvous":
            return [";".join(parts) for parts in zip(*map(column, RENDEZVOUS))]
        case "collective":
            values, holders = flattened(structure.operands, ops)
            return [None if has_token else "" for has_token in np.isin(ops, holders[structure.is_resource[values]])]
        case "fresh":
            return [f"#{op_id}" for op_id in structure.ops.id[ops].tolist()]
        case "none":
            return [None] * len(ops)
    return [*column(rule.removeprefix("attribute:"))]
