"""Step 1. The effects that ops declare: the table of op facts, spelled out for each op and value of a program.

An effect is on a handle, which the op takes or gives, or else on an instance of a kind of resource.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import Flags, Ints, filled, flattened, grouped, ints, lengths, row, where
from tfcompkit.ir.facts import Effect, OpFacts
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import attribute, attribute_column, per_program
from tfcompkit.ir.structure import Pool
from tfcompkit.ir.views import Op

# The kinds of effect are bits, so that `|` unites them.
READ = 1
WRITE = 2
ALLOC = 4
FREE = 8
ALL = READ | WRITE | ALLOC | FREE
KINDS = {"read": READ, "write": WRITE, "alloc": ALLOC, "free": FREE}
NONE = -1
RENDEZVOUS = ("send_device", "send_device_incarnation", "recv_device", "tensor_name")


class Instance(NamedTuple):
    """A resource that is reached without a handle, such as the TPUEmbedding of device ordinal 0."""

    kind: str
    key: str


class Declared(NamedTuple):
    """The first six columns have an entry for each effect. One with neither a handle nor an instance orders nothing."""

    op: Ints
    kind: Ints
    resource_kind: Ints  # a place in Facts.kind_names()
    handle: Ints  # a value, or NONE
    instance: Ints  # a place in `instances`, or NONE
    on_own_result: Flags
    instances: list[Instance]
    says_nothing: Flags  # per op; to declare that it has no effect is to say something
    declares_some: Flags  # per op; MustExecute counts


@per_program
def declared(program: Program) -> Declared:
    kind_names = program.facts.kind_names()
    instances = Pool[Instance]()
    parts = [np.zeros((6, 0), np.int32)]
    for facts, alike in alike_ops(program):
        for effect in effects_of(program, alike[0], facts):
            ops, handles = targets(program, alike, facts, effect)
            instance = filled(len(ops), NONE)
            if (handles == NONE).any():
                keys = instance_keys(program, ops[handles == NONE], facts.instance)
                numbers = {None: NONE} | {
                    key: instances.add(Instance(effect.resource, key)) for key in dict.fromkeys(keys) if key is not None
                }
                instance[handles == NONE] = [numbers[key] for key in keys]
            kind = filled(len(ops), KINDS[effect.kind])
            resource_kind = filled(len(ops), kind_names.index(effect.resource))
            on_result = filled(len(ops), effect.side == "result")
            parts.append(np.stack([ops, kind, resource_kind, handles, instance, on_result]))
    op, kind, resource_kind, handle, instance, on_result = np.concatenate(parts, axis=1)
    says_nothing = queries.facts_mask(program, lambda facts: facts.effects is None)
    declares_some = queries.facts_mask(program, lambda facts: facts.must_execute)
    declares_some[op] = True
    return Declared(op, kind, resource_kind, handle, instance, on_result > 0, instances, says_nothing, declares_some)


def alike_ops(program: Program) -> Iterator[tuple[OpFacts, Ints]]:
    """The ops with effects, in groups that have them on the same operands and results. One op speaks for its group."""
    operands = program.structure.operands
    results = program.structure.results
    distinct, numbers = queries.facts_column(program)
    with_effects = where(queries.facts_mask(program, lambda facts: facts.effects))
    by_facts = grouped(ints(numbers[with_effects]), len(distinct), with_effects)
    for number, facts in enumerate(distinct):
        ops = row(by_facts, number)
        if facts.special or facts.operand_segments:  # the op's attributes have a say
            yield from ((facts, ints([op])) for op in ops)
        elif len(ops):
            arity = lengths(operands, ops) * np.int64(2**32) + lengths(results, ops)
            arities = arity[:1] if arity.min() == arity.max() else np.unique(arity)
            yield from ((facts, ops[arity == one]) for one in arities)


def effects_of(program: Program, op: int, facts: OpFacts) -> tuple[Effect, ...]:
    if facts.special == "function_list" and not attribute(program, op, "function_list"):
        return ()
    return facts.effects or ()


def targets(program: Program, alike: Ints, facts: OpFacts, effect: Effect) -> tuple[Ints, Ints]:
    """An entry for each value that an effect is on: the op, and the value if it is a handle."""
    structure = program.structure
    if effect.side is None:
        return alike, filled(len(alike), NONE)
    side = structure.operands if effect.side == "operand" else structure.results
    places = places_of_group(program, alike[0], facts, effect, len(row(side, alike[0])))
    ops = alike.repeat(len(places))
    values = side.items.take(np.add.outer(side.lo.take(alike), places).ravel())
    is_handle = structure.is_resource.take(values)
    if effect.resources_only:
        ops = ops[is_handle]
        handles = values[is_handle]
    else:
        handles = ints(np.where(is_handle, values, NONE))
    if facts.special == "update_indices" and effect.kind == "write":
        indices = attribute(program, alike[0], "device_var_updates_indices")
        updated = [n for n in range(len(ops)) if is_updated(indices, n)]
        return ops[updated], handles[updated]
    return ops, handles


def is_updated(indices: object, n: int) -> bool:
    """A TPU program writes back each of its variables, except those whose index is negative."""
    return not (isinstance(indices, list) and n < len(indices) and isinstance(indices[n], int) and indices[n] < 0)


def places_of_group(program: Program, op: int, facts: OpFacts, effect: Effect, count: int) -> Ints:
    """An op's `count` operands, or results, come in groups: a "." takes one, and each "*" a share of the rest."""
    pattern = (facts.operands if effect.side == "operand" else facts.results) or ""
    if facts.operand_segments and effect.side == "operand":
        text = str(attribute(program, op, "operandSegmentSizes", ""))
        sizes = [int(size) for size in re.findall(r"(?<=[ ,:])\d{1,9}", text)]
        if len(sizes) != len(pattern):
            raise Op(program, int(op)).error(f"expected {len(pattern)} sizes in the attribute operandSegmentSizes")
    else:
        share = max(count - pattern.count("."), 0) // max(pattern.count("*"), 1)
        sizes = [share if mark == "*" else 1 for mark in pattern.ljust(effect.group + 1, ".")]
    return ints(range(count)[sum(sizes[: effect.group]) : sum(sizes[: effect.group + 1])])


def instance_keys(program: Program, ops: Ints, rule: str) -> list[str | None]:
    """Which resource of its kind each op means. None drops the effect. (TensorFlow's GetResourceInstanceStr)"""
    structure = program.structure

    def column(key: str, default: object = "") -> list[str]:
        return [str(value) for value in attribute_column(program, ops, key, default)]

    match rule:
        case "shared":
            return [""] * len(ops)
        case "device_ordinal":
            pairs = zip(column("device"), column("device_ordinal", -1))
            return [f"{device}:{ordinal}" if device else ordinal for device, ordinal in pairs]
        case "ordinal":  # in 2021 an op without an instance had the instance -1, as has an enqueue op by default
            return ["" if ordinal == "-1" else ordinal for ordinal in column("device_ordinal", -1)]
        case "rendezvous":
            return [";".join(parts) for parts in zip(*map(column, RENDEZVOUS))]
        case "collective":  # an ordering token is a handle, and then that orders the op instead
            values, holders = flattened(structure.operands, ops)
            with_token = set(holders[structure.is_resource[values]].tolist())
            return [None if op in with_token else "" for op in ops.tolist()]
        case "fresh":
            return [f"#{op_id}" for op_id in structure.ops.id[ops].tolist()]
        case "none":
            return [None] * len(ops)
    return [*column(rule.removeprefix("attribute:"))]
