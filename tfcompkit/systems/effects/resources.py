"""Resources and accesses, in words."""

from collections import Counter, defaultdict
from typing import NamedTuple

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import row
from tfcompkit.ir.errors import printable
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.effects.accesses import UNKNOWN, SideEffect, accesses, first_handle, resources_of, side_effects
from tfcompkit.systems.effects.aliases import ANONYMOUS
from tfcompkit.systems.effects.declared import ALLOC, KINDS, NONE, READ, WRITE, Instance, declared

ANY_RESOURCE = "any resource"


class Access(NamedTuple):
    """What an op does to one resource. `cause` is the op, perhaps in a region or a callee, that really does it."""

    resource: str
    kinds: tuple[str, ...]
    cause: Op

    def __repr__(self) -> str:
        return printable(f"{verb(sum(KINDS[kind] for kind in self.kinds))} {self.resource}")


def verb(kinds: int) -> str:
    if kinds & WRITE:
        return "may write" if kinds & ALLOC and kinds & READ else "writes"
    words = {"read": "reads", "alloc": "allocates", "free": "frees"}
    return " and ".join(word for kind, word in words.items() if kinds & KINDS[kind])


def described(program: Program, effect: SideEffect) -> str:
    """Such as "reads variable v"."""
    return f"{verb(effect.kinds)} {resource_name(program, effect.resource)}"


def instance_of(program: Program, resource: int) -> Instance | None:
    return declared(program).instances[resource - 1] if UNKNOWN < resource < first_handle(program) else None


def resource_name(program: Program, resource: int) -> str:
    if resource == UNKNOWN:
        return ANY_RESOURCE
    if instance_of(program, resource):
        return _instance_names(program)[resource - 1]
    return _handle_name(Value(program, resource - first_handle(program)))


def _handle_name(handle: Value) -> str:
    op = handle.op
    if op is None:
        return f"resource {handle.name}"
    if not op.facts.handle:
        return f"every {next(effect.resource for effect in op.facts.effects or () if effect.kind == 'alloc')}"
    name = queries.attribute(op.program, op.index, "shared_name")
    if op.facts.handle != "named" or not isinstance(name, str) or name in ("", ANONYMOUS):
        name = handle.name
    return f"variable {name}" if op.type == "tf.VarHandleOp" else f"resource {name}"


def _instance_name(instance: Instance, user: Op) -> str:
    kind, key = instance
    if not key:
        return kind
    match user.facts.instance:
        case "device_ordinal" | "ordinal":
            device, _, ordinal = key.rpartition(":")
            return f"{kind} (device ordinal {ordinal} on {device})" if device else f"{kind} (device ordinal {ordinal})"
        case "rendezvous":
            return f"{kind} (tensor {key.rpartition(';')[2]!r})"
        case "fresh":
            return f"{kind} (of {user.name} alone)"
    return f"{kind} ({user.facts.instance.removeprefix('attribute:')} {key!r})"


@per_program
def _instance_names(program: Program) -> list[str]:
    """Where two would have the same short name, each gets its whole key."""
    effects = declared(program)
    names: dict[int, str] = {}
    for op, number in zip(effects.op.tolist(), effects.instance.tolist()):
        if number != NONE and number not in names:
            names[number] = _instance_name(effects.instances[number], Op(program, op))
    sharing = Counter(names.values())
    return [
        names[n] if sharing[names[n]] == 1 else f"{kind} ({key})" for n, (kind, key) in enumerate(effects.instances)
    ]


@per_program
def _stood_for(program: Program) -> dict[int, list[tuple[int, SideEffect]]]:
    """By resource: each side effect that it stands in for, and outside which function."""
    op_based = accesses(program).op_based
    stand_in = resources_of(program).stand_in
    found = defaultdict(list)
    for function in program.graph.function_order.tolist():
        kept = {stand_in[effect.resource]: effect.resource for effect in side_effects(program, function, op_based)}
        for op in row(program.structure.children, function).tolist():
            for effect in side_effects(program, op, op_based):
                if effect.resource != kept[stand_in[effect.resource]]:
                    found[kept[stand_in[effect.resource]]].append((function, effect))
    return found


def all_side_effects(program: Program, op: int) -> list[SideEffect]:
    """An op's side effects, and those that they stand in for."""
    function_of = program.structure.function
    effects = side_effects(program, op)
    if all(function_of[effect.cause] == function_of[op] for effect in effects):
        return effects
    order = program.graph.function_order.tolist()
    analysed_earlier = set(order[: order.index(function_of[op])])
    listed = {effect.resource for effect in effects}
    for effect in effects:
        for function, other in _stood_for(program).get(effect.resource, ()):
            if function in analysed_earlier and other.resource not in listed:
                listed.add(other.resource)
                effects.append(other)
    return effects


def accesses_of(program: Program, op: int) -> list[Access]:
    found = []
    for effect in all_side_effects(program, op):
        kinds = tuple(kind for kind, bit in KINDS.items() if effect.kinds & bit)
        found.append(Access(resource_name(program, effect.resource), kinds, Op(program, effect.cause)))
    return found
