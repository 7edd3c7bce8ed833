"""Which send meets which recv, as far as the text tells. (In 2018: XLA's hlo_module_group_metadata.cc)"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.ir.views import Op
from tfcompkit.systems.tokens.findings import Finding, finding

Key = tuple[int, int] | int | None  # a source and a target; or, where there is no route, a channel_id


class Channel(NamedTuple):
    """The four instructions of one transfer. A done that a loop carries away from its start is None."""

    send: Op
    send_done: Op | None
    recv: Op
    recv_done: Op | None

    def __repr__(self) -> str:
        return f"{self.send} => {self.recv}"


def keys_of(program: Program, start: int) -> list[Key]:
    """Routes pair the ends today, and the channel_id plays no part. In 2018 there were no routes."""
    route = hlo.route(program, start) if program.landmark("tokens") == "today" else None
    return [hlo.channel(program, start)] if route is None else [*route]


def key_words(key: Key) -> str:
    return (
        f"from {key[0]} to {key[1]}"
        if isinstance(key, tuple)
        else "with no route or channel"
        if key is None
        else f"on channel {key}"
    )


@per_program
def _ends(program: Program) -> dict[Key, tuple[list[int], list[int]]]:
    ends = defaultdict[Key, tuple[list[int], list[int]]](lambda: ([], []))
    for op in hlo.rows_of(program, "send", "recv").tolist():
        for key in keys_of(program, op) * (not hlo.is_host_transfer(program, op)):
            ends[key][hlo.opcode(program, op) == "recv"].append(op)
    return ends


@per_program
def meetings(program: Program) -> list[tuple[int, int]]:
    """Which ones meet is settled only by running. Of those that could, ends with one channel_id are taken first."""
    pairs: list[tuple[int, int]] = []
    for key, (sends, recvs) in _ends(program).items():
        by_channel = defaultdict[int | None, list[int]](list)
        for recv in recvs[::-1]:
            by_channel[hlo.channel(program, recv)].append(recv)
        met = {send: same.pop() for send in sends if (same := by_channel[hlo.channel(program, send)])}
        rest = [send for send in sends if send not in met], sorted({*recvs} - {*met.values()})
        pairs += [*met.items(), *zip(*rest)] * (key is not None)
    return sorted({*pairs})


def channels(program: Program) -> list[Channel]:
    def done(start: int) -> Op | None:
        return Op(program, found) if (found := hlo.finished_by(program).get(start)) else None

    return [Channel(Op(program, send), done(send), Op(program, recv), done(recv)) for send, recv in meetings(program)]


def unmatched(program: Program) -> Iterator[Finding]:
    """Each end that has no other, once, and in 2018 each that shares its channel with one of its kind."""
    seen = set[int]()
    for key, (sends, recvs) in _ends(program).items():
        for kind, other, ops, others in (("send", "recv", sends, recvs), ("recv", "send", recvs, sends)):
            for op in ops:
                if (not others or key is None) and op not in seen:
                    message = f"this {kind} {key_words(key)} has no {other} in this program"
                    yield finding(program, "channel", op, message + ", so that must be in another" * (key is not None))
                    seen.add(op)
            if program.landmark("tokens") != "today" and key is not None:
                for op in ops[1:]:
                    message = f"{Op(program, ops[0])} is already the {kind} {key_words(key)}: expected only one"
                    yield finding(program, "channel", op, message, ops[0])


def mismatched(program: Program) -> Iterator[Finding]:
    """A recv whose shape no send on its channel has. Before July 2018 that shape was the recv-done's whole result."""
    seen = set[int]()
    for key, (sends, recvs) in _ends(program).items():
        sent = {hlo.payload(program, send).bare: send for send in sends[::-1]}
        for recv in recvs if sent and key is not None else ():
            shape, first = hlo.payload(program, recv), sends[0]
            if recv not in seen and not any(shape.fits(hlo.payload(program, send)) for send in sent.values()):
                other = f"{Op(program, first)} sends {hlo.payload(program, first)} {key_words(key)}"
                message = f"it receives {shape}, but {other}"
                yield finding(program, "channel", recv, message, first)
                seen.add(recv)
