"""Resources and accesses, in words."""

from collections import Counter
from typing import NamedTuple

from tfcompkit.ir import queries
from tfcompkit.ir.errors import printable
from tfcompkit.ir.kernel import ints
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.effects.accesses import UNKNOWN, accesses, analysed_kinds
from tfcompkit.systems.effects.declared import ALLOC, KINDS, READ, WRITE, Instance, declared

ANY_RESOURCE = "any resource"


class Access(NamedTuple):
    """What an op does to one resource. `cause` is the op, perhaps in a region or a callee, that really does it."""

    resource: str
    kinds: tuple[str, ...]
    cause: Op

    def __repr__(self) -> str:
        return printable(f"{verb(sum(KINDS[kind] for kind in self.kinds))} {self.resource}")


def verb(kinds: int) -> str:
    """Whatever is more than a read, or more than an allocation, is ordered like a write."""
    if kinds & WRITE:
        return "may write" if kinds & ALLOC and kinds & READ else "writes"
    words = {"read": "reads", "alloc": "allocates", "free": "frees"}
    return " and ".join(word for kind, word in words.items() if kinds & KINDS[kind])


def instance_of(program: Program, resource: int) -> Instance | None:
    instances = declared(program).instances
    return instances[resource - 1] if UNKNOWN < resource <= len(instances) else None


@per_program
def _instance_names(program: Program) -> list[str]:
    effects, names = declared(program), dict[int, str]()
    for op, number in zip(effects.op.tolist(), effects.instance.tolist()):
        if number >= 0 and number not in names:
            (kind, key), user = effects.instances[number], Op(program, op)
            rule, (device, _, ordinal) = user.facts.instance, key.rpartition(":")
            if rule in ("device_ordinal", "ordinal"):
                detail = f"device ordinal {ordinal}" + f" on {device}" * bool(device)
            elif rule == "rendezvous":
                detail = f"tensor {key.rpartition(';')[2]!r}"
            else:
                detail = f"of {user.name} alone" if rule == "fresh" else f"{rule.removeprefix('attribute:')} {key!r}"
            names[number] = f"{kind} ({detail})" if key else kind
    sharing = Counter(names.values())
    return [
        names[n] if sharing[names[n]] == 1 else f"{kind} ({key})" for n, (kind, key) in enumerate(effects.instances)
    ]


def resource_name(program: Program, resource: int) -> str:
    if resource == UNKNOWN:
        return ANY_RESOURCE
    if instance_of(program, resource):
        return _instance_names(program)[resource - 1]
    handle = Value(program, resource - accesses(program).first_handle)
    if handle.op is None:
        return f"resource {handle.name}"
    if not handle.op.facts.handle:
        return f"every {next(e.resource for e in handle.op.facts.effects or () if e.kind == 'alloc')}"
    given = queries.attribute(program, handle.op.index, "shared_name") if handle.op.facts.handle == "named" else None
    name = given if isinstance(given, str) and given and given.count("-") != 4 else handle.name
    return f"{'variable' if handle.op.type == 'tf.VarHandleOp' else 'resource'} {name}"


def entries_of(program: Program, op: int) -> dict[int, tuple[int, int]]:
    """For each resource that an op accesses: the kinds as ordering sees them, and the claim behind them."""
    found = accesses(program)
    entries = slice(found.sets.claims.lo[op], found.sets.claims.hi[op])
    claims = found.sets.claims.items[entries]
    resources = found.claims.resource[claims]
    kinds = analysed_kinds(program, resources, ints(found.sets.kinds[entries]))
    return dict(zip(resources.tolist(), zip(kinds.tolist(), claims.tolist())))


def accesses_of(program: Program, op: int) -> list[Access]:
    causes = accesses(program).claims.op
    return [
        Access(
            resource_name(program, resource),
            tuple(k for k, bit in KINDS.items() if kinds & bit),
            Op(program, int(causes[claim])),
        )
        for resource, (kinds, claim) in entries_of(program, op).items()
    ]
