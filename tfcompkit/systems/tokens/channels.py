"""Which send meets which recv, as far as the text tells. (In 2018: XLA's hlo_module_group_metadata.cc)"""

from collections import defaultdict
from typing import NamedTuple

from tfcompkit.formats import numbering
from tfcompkit.ir.arrays import where
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import attribute_column, attribute_is, attribute_numbers, per_program
from tfcompkit.ir.views import Op

Key = tuple[int, int] | int | None  # a source and a target; or, where there is no route, a channel_id


class Channel(NamedTuple):
    """The four instructions of one transfer. A done that a loop carries away from its start is None."""

    send: Op
    send_done: Op | None
    recv: Op
    recv_done: Op | None

    def __repr__(self) -> str:
        return f"{self.send} => {self.recv}"


@per_program
def _channels(program: Program) -> dict[int, int | None]:
    """The channel_id of each send and recv."""
    starts = hlo.rows_of(program, *opcodes.STARTS)
    return dict(zip(starts.tolist(), attribute_column(program, starts, "channel_id")))


@per_program
def ends(program: Program) -> dict[Key, tuple[list[int], list[int]]]:
    """The sends and the recvs between devices, by what pairs them.

    Routes pair the ends today, and the channel_id plays no part. In 2018 there were no routes.
    """
    starts = where(hlo.having(program, *opcodes.STARTS) & ~attribute_is(program, "is_host_transfer", True))
    spellings, firsts = numbering.of_rows(attribute_numbers(program, starts, "frontend_attributes")[0])
    routes = [None if hlo.is_2018(program) else hlo.route(program, op) for op in starts[firsts].tolist()]
    channel = _channels(program)
    found = defaultdict[Key, tuple[list[int], list[int]]](lambda: ([], []))
    for op, spelling, is_send in zip(starts.tolist(), spellings.tolist(), hlo.having(program, "send")[starts].tolist()):
        route = routes[spelling]
        for key in [channel[op]] if route is None else route:
            sends, recvs = found[key]
            (sends if is_send else recvs).append(op)
    return found


@per_program
def meetings(program: Program) -> list[tuple[int, int]]:
    """Which ones meet is settled only by running. Of those that could, ends with one channel_id are taken first."""
    channel = _channels(program)
    pairs: set[tuple[int, int]] = set()
    keyed = [(tuple(sends), tuple(recvs)) for key, (sends, recvs) in ends(program).items() if key is not None]
    for sends, recvs in set(keyed):  # the legs of a route mostly have the same ends
        free_recvs = defaultdict[int | None, list[int]](list)
        for recv in reversed(recvs):
            free_recvs[channel[recv]].append(recv)
        free_sends = []
        for send in sends:
            if alike := free_recvs[channel[send]]:
                pairs.add((send, alike.pop()))
            else:
                free_sends.append(send)
        pairs.update(zip(free_sends, sorted(recv for alike in free_recvs.values() for recv in alike)))
    return sorted(pairs)


def channels(program: Program) -> list[Channel]:
    dones = {start: Op(program, done) for start, done in hlo.finished_by(program).items()}
    return [
        Channel(Op(program, send), dones.get(send), Op(program, recv), dones.get(recv))
        for send, recv in meetings(program)
    ]
