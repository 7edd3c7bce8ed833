"""How the analyses of HLO show themselves."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tfcompkit.explain.marks import Regions
from tfcompkit.explain.why import Why, listed
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.hlo.program import Position
from tfcompkit.ir.kernel import Flags, ints
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.pruning.result import DeadCode
from tfcompkit.systems.tokens import channels
from tfcompkit.systems.tokens.dataflow import Contents, Dataflow, PointsTo, dataflow, points_to
from tfcompkit.systems.tokens.domains import Domains, isolate_domains
from tfcompkit.systems.tokens.findings import Finding
from tfcompkit.systems.tokens.layouts import Layouts, assign_layouts
from tfcompkit.systems.tokens.ordering import Ordering, ordering
from tfcompkit.systems.tokens.verifier import Verification, verify
from tfcompkit.view.lens import LEADS, Leads, Lens, lens_of

Things = Sequence[Op | Value]
MOST_ALIASES = 200


def _are_instructions(things: Things) -> bool:
    return all(hlo.is_instruction(thing.program)[thing.index] for thing in things)


def _are_whole(things: Things) -> bool:
    """A click on a port asks about values only."""
    return _are_instructions(things) and not any(isinstance(thing, Position) for thing in things)


def _order_why(result: Ordering, things: Things) -> Why | None:
    why = result.why(*things) if _are_whole(things) else None
    return None if why and len(things) == 1 and "has no side effect" in why.summary else why


def _pairs(program: Program, before: Any, after: Any) -> Leads:
    ends = [[Op(program, op) for op in pair] for pair in zip(before[:LEADS], after[:LEADS])]
    return [(f"{first} \u2192 {second}", [first, second]) for first, second in ends]


ORDERING = Lens(
    "ordering",
    "Ordering",
    Ordering,
    ordering,
    why=_order_why,
    edges=lambda result: {"order": result._edges},
    leads=lambda result: _pairs(result.program, *result._edges),
)


def _flagged(program: Program, findings: Sequence[Finding]) -> Flags:
    flags = np.zeros(len(program.structure), bool)
    flags[[found.op.index for found in findings]] = True
    return flags


def _verify_why(result: Verification, things: Things) -> Why | None:
    is_flagged = len(things) == 1 and any(found.op == things[0] for found in (*result.faults, *result.warnings))
    return result.why(things[0]) if is_flagged else None


def _channel_edges(result: Verification) -> dict[str, Any]:
    sends, recvs = ints(channels.meetings(result.program)).reshape(-1, 2).T
    return {"channel": (sends, recvs)}


VERIFICATION = Lens(
    "verify",
    "Verifier",
    Verification,
    verify,
    why=_verify_why,
    marks=lambda result: {
        "invalid": _flagged(result.program, result.faults),
        "suspect": _flagged(result.program, result.warnings),
    },
    edges=_channel_edges,
    leads=lambda result: [(f"{f.op}: {f.message}", [f.op]) for f in [*result.faults, *result.warnings][:LEADS]],
)


def _contents_why(result: Contents, things: Things) -> Why | None:
    if not _are_instructions(things):
        return None
    if len(things) == 2:
        why = result.why(*things[::-1])
        return None if _are_whole(things) and " never hold " in why.summary else why
    why, aliases = result.why(things[0]), result._views(result._sharing(result._number(things[0]))[:MOST_ALIASES])
    return replace(why, summary=why.summary + f" Its aliases: {listed(aliases)}." * bool(aliases))


def _related(result: Contents, things: Things) -> dict[str, list[Position]]:
    if len(things) != 1 or not _are_instructions(things):
        return {}
    number = result._number(things[0])
    sources = result._values(number)[:MOST_ALIASES]
    aliases = [other for other in result._sharing(number)[:MOST_ALIASES] if other not in sources]
    return {"source": result._views(sources), "alias": result._views(aliases)}


def _positions(result: Contents, things: Things) -> Leads:
    """Those of a selected tuple, also the nested ones that have no port."""
    if len(things) != 1 or not _are_whole(things):
        return []
    numbers = result._positions.all_of(things[0].index)[1:25]
    own = f"defines a {result._noun}"
    words = [
        own if result._defines[n] else f"from {listed(result._views(result._values(n)), 2) or 'nothing'}"
        for n in numbers
    ]
    return [
        (f"{view.name.removeprefix(view.op.name)} {text}", [view]) for view, text in zip(result._views(numbers), words)
    ]


def _contents_lens(name: str, title: str, result_type: type[Any], run: Any) -> Lens[Any]:
    return Lens(
        name,
        title,
        result_type,
        run,
        why=_contents_why,
        related=_related,
        details=_positions,
        figures=lambda result: {title.lower(): f"{result.count:,}"},
        may_refuse=True,
    )


def _regions(result: Domains) -> Regions:
    numbers, distinct = hlo.shardings(result.original)
    return Regions(result._region, numbers, [hlo.sharding_words(sharding) for sharding in distinct])


def _boundaries(result: Domains) -> Any:
    return tuple(ints(result._edges).reshape(-1, 2).T[::-1])


DOMAINS = Lens(
    "domains",
    "Domains",
    Domains,
    isolate_domains,
    why=lambda result, things: result.why(*things) if _are_whole(things) else None,
    edges=lambda result: {"domain": _boundaries(result)},
    regions=_regions,
    leads=lambda result: _pairs(result.original, *_boundaries(result)),
)


def _is_transfer(things: Things) -> bool:
    program, op = things[0].program, things[0].index
    return len(things) == 1 and _are_whole(things) and hlo.opcode(program, hlo.halves(program, op)[0]) in opcodes.STARTS


def _layout_note(result: Layouts, op: Op) -> str:
    if hlo.opcode(op.program, op.index) not in opcodes.STARTS or not (payload := result._payload(op.index)).layout:
        return ""
    return f"layout {{{payload.layout}}}" + ", copied" * result._needs_copy(op.index)


LAYOUTS = Lens(
    "layouts",
    "Layouts",
    Layouts,
    assign_layouts,
    why=lambda result, things: result.why(things[0]) if _is_transfer(things) else None,
    note=_layout_note,
    figures=lambda result: {f"payload of {op}": payload for op, payload in result.transfers.items()},
    leads=lambda result: [(f"{op}: {payload}", [op]) for op, payload in list(result.transfers.items())[:LEADS]],
    may_refuse=True,
)
VALUES = _contents_lens("dataflow", "Values", Dataflow, dataflow)
BUFFERS = _contents_lens("buffers", "Buffers", PointsTo, points_to)
HLO_LENSES: dict[str, Lens[Any]] = {
    lens.name: lens for lens in (VERIFICATION, ORDERING, VALUES, BUFFERS, lens_of(DeadCode), DOMAINS, LAYOUTS)
}
