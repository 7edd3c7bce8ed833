"""A partition as a figure: the boxes of each lane, and what is laid over them."""

import re
from collections.abc import Sequence
from itertools import pairwise

from tfcompkit.explain.marks import HUES
from tfcompkit.explain.result import Thing
from tfcompkit.explain.why import counted
from tfcompkit.ir.op_types import SOURCE
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.effects.meetings import partners
from tfcompkit.systems.execution.run import Run
from tfcompkit.systems.execution.values import DEAD, shown
from tfcompkit.systems.execution.verdicts import trip_words
from tfcompkit.view import scene
from tfcompkit.view.figure import Figure, Placed
from tfcompkit.view.geometry import NOTE_SIZE, TITLE_SIZE, Box, text_width
from tfcompkit.view.partition.grid import GUTTER, Grid
from tfcompkit.view.partition.split import Split, moved, new_transfers, size_words
from tfcompkit.view.scene import Item, Link, Scene, key_of

MOST_BOXES = 60
MOST_NEAR = 10  # the transfers that are drawn of a larger program
MOST_LANES = 8  # that are drawn though they are empty
WIDEST = 130


def _excerpt(split: Split, focus: Sequence[Thing]) -> list[Thing]:
    """Of a large program: what is near the focus, or else the largest transfers, each with both its ends."""
    if len(split.devices) <= MOST_BOXES:
        return list(split.devices)
    things = [thing for fault in split.placement.faults[:1] for thing in fault.path[:MOST_BOXES]]
    transfers = sorted(split.transfers, key=lambda transfer: -(transfer.bytes or 0))
    if focus or not (transfers or things):
        things += scene.neighbours(split.program, focus or [*split.devices][-1:], [])
        near = {*things}
        transfers = [transfer for transfer in transfers if transfer.send in near or transfer.recv in near]
    for transfer in transfers[:MOST_NEAR]:
        things += [transfer.source, *transfer.send.inputs, transfer.send, transfer.recv, *transfer.recv.users[:2]]
    chosen = {*things}
    return [thing for thing in split.devices if thing in chosen]


class DeviceLanes:
    """`devices` are the lanes to draw, besides those that a box needs."""

    def __init__(self, split: Split, devices: Sequence[str], focus: Sequence[Thing] = ()) -> None:
        self.split = split
        self.scene = Scene(split.program)
        self.things = {key_of(thing): thing for thing in _excerpt(split, focus)}
        self.drawn = {*self.things.values()}
        self.channels = [pair for pair in split.channels if self.drawn.issuperset(pair)]
        roles = self._roles()
        for key, thing in self.things.items():
            self._add_box(thing, roles.get(key, ("", ""))[1])
        self.figure = Figure(self.scene)
        self.figure.links = self._links()
        for key, (style, _) in roles.items():
            self.figure.styles[key] += style.split()
        self._mark("transfer", [end for pair in self.channels for end in pair])
        if len(self.things) < len(split.devices):
            share = f"{len(self.things)} of {len(split.devices):,} ops are drawn"
            self.scene.remark = f"{share}. Select or search for an op to see what is near it."

        used = dict.fromkeys(split.devices[thing] for thing in self.things.values())
        names = dict.fromkeys([*(name for n, name in enumerate(devices) if n < MOST_LANES or name in used), *used])
        self.lanes = {
            name: [key for key, thing in self.things.items() if split.devices[thing] == name] for name in names
        }
        widths = {item.key: _width(item) for item in self.scene.items}
        left = max(76, *(min(text_width(name, 12), WIDEST) + 24 for name in names))
        lanes = {f"lane:{name}": keys for name, keys in self.lanes.items()}
        self.layout = Grid(lanes, widths, self.figure.links, left).layout
        self._add_lanes()
        self._tint_frames()
        self._join_collectives()
        self._mark_faults()

    @property
    def placed(self) -> Placed:
        return self.figure, self.layout

    def _roles(self) -> dict[str, tuple[str, str]]:
        """By key: a style, and for an op that the partitioner added, what to write under its type."""
        partition = self.split.partition
        roles = {}
        for key, thing in self.things.items():
            if self.split.is_own(thing):
                roles[key] = "movable", ""
            elif partition and (origin := partition.origin(thing)):
                roles[key] = "inserted", f"copy of {origin}"
            else:
                roles[key] = "control-loop", "control loop"
        for transfer in self.split.transfers:
            if self.drawn.isdisjoint((transfer.send, transfer.recv)):
                continue
            is_control = transfer.tensor.startswith("^")
            for stand_in in [*transfer.send.inputs, *transfer.recv.users] if is_control else []:
                roles[key_of(stand_in)] = "inserted", "stand-in"
            roles[key_of(transfer.send)] = "", size_words(transfer.bytes)
            roles[key_of(transfer.recv)] = "", transfer.tensor.removesuffix(":0")
        return {key: role for key, role in roles.items() if key in self.things}

    def _add_box(self, thing: Thing, role: str) -> None:
        key = key_of(thing)
        if isinstance(thing, Value):
            self.scene.argument_place[thing.index] = len(self.scene.items)
            self.scene.add(Item(key, "op", thing.name, "argument", selects=key, value=thing.index))
            return
        kind = thing.type.split(".")[1].lstrip("_")
        title, detail = (kind, role) if role else (thing.name, kind)
        halves = [thing.index, self.split.program.graph.partner[thing.index]] if thing.type == SOURCE else [thing.index]
        item = Item(key, "op", title, "" if detail == title else detail, op=thing.index, selects=key)
        self.scene.add(item, map(thing.structure.node, halves))

    def _links(self) -> list[Link]:
        turning = {key for key, thing in self.things.items() if isinstance(thing, Op) and thing.type == SOURCE}
        links = [
            link._replace(kind="again") if link.source in turning else link for link in self.scene.structure_links()
        ]
        pairs = [(key_of(send), key_of(recv)) for send, recv in self.channels]
        return links + [Link("channel", *pair, pair) for pair in pairs]

    def _add_lanes(self) -> None:
        for name in self.lanes:
            self.scene.add(Item(f"lane:{name}", "lane", ""))
            self._label(name, 0, name or "no device")
            self._label(name, 1, counted(self.split.loads[name], "op"))

    def _label(self, lane: str, line: int, text: str) -> None:
        key = f"label:{line}:{lane}"
        top = self.layout.boxes[f"lane:{lane}"].top
        self.scene.add(Item(key, "heading", text))
        self.layout.boxes[key] = Box(9 + WIDEST / 2, top + 12 + 14 * line, WIDEST, 14)
        self.figure.styles[key] = ["minor"] if line else []

    def _tint_frames(self) -> None:
        partition = self.split.partition
        hues: dict[str, int] = {}
        for key, thing in self.things.items():
            if partition and (frame := partition.frame(thing)) is not None:
                hue = hues.setdefault(frame, len(hues) + 1)
                self.figure.styles[key] += ["framed", f"hue{hue % HUES}"]
                self.figure.shade_words[hue] = f"in the frame \u201c{frame}\u201d"

    def _mark(self, style: str, things: Sequence[Thing]) -> None:
        for thing in self.drawn.intersection(things):
            self.figure.styles[key_of(thing)].append(style)

    def _chain(self, kind: str, things: Sequence[Thing]) -> None:
        pairs = [pair for pair in pairwise(map(key_of, things)) if {*pair} <= self.things.keys()]
        self.figure.links += [Link(kind, *pair, pair) for pair in pairs]

    def _join_collectives(self) -> None:
        program = self.split.program
        for members in dict.fromkeys(partners(program).values()):
            self._chain("partner", [Op(program, member) for member in members])

    def _mark_faults(self) -> None:
        """A conflict's chain runs from one request to the other."""
        for fault in self.split.placement.faults:
            self._mark("refused", [*fault.path[:1], *fault.path[1:][-1:]])
            self._chain("tie", fault.path)
        if self.split.partition:
            self._mark("suspect", [hazard.op for hazard in self.split.partition.warnings if hazard.kind == "hang"])

    def show_changes(self, before: Split) -> None:
        self._mark("moved", moved(before, self.split))
        for transfer in new_transfers(before, self.split):
            self._mark("added", [transfer.send, transfer.recv])

    def _show_values(self, run: Run) -> None:
        """Each device's trip, and what its ops gave in that trip or outside the loop."""
        events = [event._replace(op=self.split.shown_as(event.op)) for event in run.events]
        events = [event for event in events if event.op in self.drawn]
        trips = {self.split.devices[event.op]: event.trips for event in events if event.trips}
        for lane, trip in trips.items():
            self._label(lane, 2, trip_words(trip))
        of_now = [e for e in events if trips.get(self.split.devices[e.op], ())[: len(e.trips)] == e.trips]
        for key, event in {key_of(event.op): event for event in of_now}.items():
            self.figure.notes[key] = _brief(event.value, 2)
            self.figure.styles[key].append("dead" if event.is_dead else "done")
            if event.step == len(run):
                self.figure.styles[key].append("current")

    def show_run(self, run: Run) -> None:
        """The values so far, those on their way, what may go next, and what waits."""
        self._show_values(run)
        in_flight = run.in_flight
        for send, recv in self.channels:
            if values := [event.value for event in in_flight if event.op == send]:
                self._add_flying(send, recv, values)
        ready = [self.split.shown_as(run.program[pick.op]) for pick in run.ready]
        for number, op in enumerate(ready):
            self.figure.picks.setdefault(key_of(op), number)
        self._mark("ready", ready)
        self._mark("stuck" if run.verdict == "deadlocks" else "blocked", [wait.op for wait in run.waits])

    def _add_flying(self, send: Op, recv: Op, values: Sequence[object]) -> None:
        """On the arrow, in the gutter beside the sender's lane."""
        words = _brief(values[0], 3) + (f" +{len(values) - 1}" if len(values) > 1 else "")
        start, end = (self.layout.boxes[key_of(op)] for op in (send, recv))
        lane = self.layout.boxes[f"lane:{self.split.devices[send]}"]
        down = 1 if end.y > start.y else -1
        key = f"flying:{key_of(send)}"
        width = min(max(text_width(words, 12) + 16, 26), WIDEST)
        self.scene.add(Item(key, "end", words, selects=key_of(send)))
        self.layout.boxes[key] = Box(start.x, lane.y + down * (lane.height + GUTTER) / 2, width, GUTTER)
        self.figure.styles[key] = ["flying", "dead"] if values[0] is DEAD else ["flying"]


def _brief(value: object, most: int) -> str:
    """A small number is cut to three digits."""
    return re.sub(r"(?<!\d)\d{1,2}\.\d+", lambda number: f"{float(number[0]):.3g}", shown(value, most))


def _width(item: Item) -> float:
    room = "(dead, 1.23)" if item.detail == "Switch" else "-1.234"  # for its value in a run
    widths = [text_width(line, NOTE_SIZE) + 9 for line in (item.detail, room)]
    return min(max(text_width(item.title, TITLE_SIZE) + 12, *widths), WIDEST)
