"""A program on its devices, as far as it gets: partitioned, or else placed, with the faults that stand in the way."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from tfcompkit.explain.result import Thing
from tfcompkit.explain.why import Why, counted, listed
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.op_types import SINK
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.distribution.partition.result import Partition, Transfer, total_size
from tfcompkit.systems.distribution.placement.result import Placement
from tfcompkit.systems.effects.meetings import senders

UNITS = ("B", "kB", "MB", "GB", "TB")


def size_words(size: int | None) -> str:
    """Such as "4 B" or "262 kB"."""
    if size is None:
        return "? B"
    rounded = int(float(f"{size:.3g}"))
    power = min((len(str(rounded)) - 1) // 3, len(UNITS) - 1)
    return f"{rounded / 1000**power:g} {UNITS[power]}"


class Split:
    """`program` is what is drawn: that of the partition, or if there is none, that of the placement."""

    def __init__(self, result: Partition | Placement, refusal: str = "") -> None:
        self.result = result
        self.refusal = refusal
        self.program = result.program
        self.partition = result if isinstance(result, Partition) else None
        self.placement = result.placement if isinstance(result, Partition) else result
        self.transfers: Sequence[Transfer] = self.partition.transfers if self.partition else []

    @staticmethod
    def of(program: Program, options: Mapping[str, Any]) -> "Split":
        key = Split, repr(options)
        if key not in program.cache:
            try:
                program.cache[key] = Split(Partition(program, **options))
            except InputError as error:
                program.cache[key] = Split(Placement(program, **options), error.message)
        return program.cache[key]

    def keep(self) -> None:
        """Let `of` find it."""
        self.result.original.cache[Split, repr(self.placement.options)] = self

    @cached_property
    def devices(self) -> dict[Thing, str]:
        """For the main function's arguments and nodes. A NextIteration is its Source alone."""
        main = Op(self.program, self.program.graph.entry)
        structure = self.program.structure
        nodes = self.program.graph.nodes
        ops: list[Op] = []
        for node in nodes[structure.function[nodes] == main.index][::-1].tolist():
            is_in_a_region = ops and node >= structure.first[ops[-1].index]
            if not is_in_a_region and structure.type_of(node) != SINK:
                ops.append(Op(self.program, node))
        things: list[Thing] = [*main.regions[0][0].arguments, *reversed(ops)]
        return {thing: self.result.device(thing) for thing in things}

    @cached_property
    def loads(self) -> Counter[str]:
        """How many of the user's ops each device has."""
        return Counter(device for thing, device in self.devices.items() if isinstance(thing, Op) and self.is_own(thing))

    @cached_property
    def channels(self) -> list[tuple[Op, Op]]:
        """Each Send with its Recv on another device, whether the partitioner wrote them or the user."""
        pairs = [(Op(self.program, send), Op(self.program, recv)) for recv, send in senders(self.program).items()]
        return [(send, recv) for send, recv in pairs if self.devices.get(send) != self.devices.get(recv)]

    def shown_as(self, op: Op) -> Op:
        return Op(self.program, int(self.program.graph.partner[op.index])) if op.type == SINK else op

    def is_own(self, thing: Thing) -> bool:
        """Whether the user wrote it."""
        return not isinstance(thing, Op) or thing in self.result.original

    def why(self, thing: Thing) -> Why:
        return self.result.why(thing)

    @property
    def traffic(self) -> str:
        if not self.partition:
            return "TensorFlow refuses this program"
        if not self.transfers:
            return f"{counted(len(self.channels), 'transfer')} written by hand" if self.channels else "No transfers"
        in_loops = sum(transfer.loop is not None for transfer in self.transfers)
        words = f"{counted(len(self.transfers), 'transfer')}, {total_size(self.transfers)}"
        return f"{words} ({counted(in_loops, 'transfer')} in each trip)" if in_loops else words


def new_transfers(before: Split, after: Split) -> list[Transfer]:
    known = {(transfer.tensor, transfer.sender, transfer.receiver) for transfer in before.transfers}
    return [one for one in after.transfers if (one.tensor, one.sender, one.receiver) not in known]


def moved(before: Split, after: Split) -> list[Thing]:
    """The user's ops and arguments that are on another device now."""
    was = {thing.name: device for thing, device in before.devices.items()}
    return [thing for thing, now in after.devices.items() if after.is_own(thing) and was.get(thing.name, now) != now]


def news(before: Split, after: Split) -> list[str]:
    """What an edit changed. Of an op that did not go where it was sent, or that followed, it says why."""
    if not after.partition:
        faults = after.placement.faults
        return [f"Refused: {faults[0].summary if faults else after.refusal}"]
    asked = {row["op"]: row["requested"] for row in before.placement.rows()}
    sent = {row["op"] for row in after.placement.rows() if asked.get(row["op"]) != row["requested"]}
    movers = moved(before, after)
    followers = [thing for thing in movers if thing.name not in sent]
    stayers = [thing for thing in after.devices if thing.name in sent and thing not in movers]
    lines = [f"{thing} moved to {after.devices[thing]}." for thing in movers if thing.name in sent][:2]
    lines += [f"Not moved. {after.why(thing).summary}" for thing in stayers[:1]]
    if followers:
        lines.append(f"{listed(followers, 3)} followed. {after.why(followers[0]).summary}")
    for word, transfers in (("New", new_transfers(before, after)), ("Gone", new_transfers(after, before))):
        if transfers:
            routes = (f"{transfer.tensor} \u2192 {transfer.receiver}" for transfer in transfers)
            lines.append(f"{word}: {listed(routes, 2)}.")
    if not before.partition:
        lines.append("TensorFlow accepts the program again.")
    elif before.traffic == after.traffic:
        lines.append("The traffic is as it was.")
    else:
        lines.append(f"Before: {before.traffic.lower()}.")
    return lines
