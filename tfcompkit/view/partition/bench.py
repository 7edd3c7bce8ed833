"""The workbench's Partition view: which lanes it has, what can be done in it, and what is said about it."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

from tfcompkit.explain.result import Thing
from tfcompkit.explain.why import Why
from tfcompkit.ir.errors import InputError, one_of
from tfcompkit.ir.placement import argument_devices, short_name
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.distribution.names import FIRST_CPU, DeviceName, parsed
from tfcompkit.view import inspector, svg
from tfcompkit.view.edit import Control, Edit
from tfcompkit.view.inspector import entry, link, section
from tfcompkit.view.partition.drawing import MOST_LANES, DeviceLanes
from tfcompkit.view.partition.split import Split, news
from tfcompkit.view.player import Player
from tfcompkit.view.scene import found_by_key, key_of
from tfcompkit.view.typed_values import as_code

MODES = ("place", "step", "timeline")
RUNS_UP_TO = 2_000  # ops
MOST_STEPS = 20_000
MOST_LISTED = 30
NOTHING = "nothing"
NOT_WRITTEN_HERE = (
    "only an op of the program as it is written can be moved. To move one that was inlined from a function, "
    "start from the inlined program: tk.explore(tk.partition(program))"
)


class PartitionBench:
    """`options` are those of `partition`. A device keeps its lane when its last op leaves."""

    def __init__(self, program: Program, options: Mapping[str, Any] | None = None) -> None:
        self.options = dict(options or {"devices": None, "soft": False})
        self.mode = "place"
        self.lanes: list[DeviceName] = []
        self.player = Player(program)
        self.player.options = {"max_steps": MOST_STEPS}  # it computes everything, since values are what there is to see

    def __copy__(self) -> "PartitionBench":
        other = object.__new__(PartitionBench)
        vars(other).update(vars(self), player=copy(self.player))
        return other

    def split(self, program: Program) -> Split:
        return Split.of(program, self.options)

    def _lanes(self, program: Program) -> list[DeviceName]:
        """At least two, so that there is somewhere to move to."""
        devices = self.split(program).placement.devices.values()
        self.lanes = sorted({*self.lanes, *filter(None, map(parsed, devices))})
        if len(self.lanes) == 1:
            self._add_lane()
        return self.lanes

    def _add_lane(self) -> None:
        last = self.lanes[-1]
        self.lanes = [*self.lanes, last._replace(id=(last.id or 0) + 1)]
        if self.options["devices"]:
            self.options = self.options | {"devices": [*map(str, self.lanes)]}

    def act(self, program: Program, name: str, value: Any = None) -> None:
        split = self.split(program)
        if name == "add":
            if len(self._lanes(program)) >= MOST_LANES:
                raise InputError(f"{MOST_LANES} lanes are the most to add to: for more, set an op's device attribute")
            self._add_lane()
            return
        one_of(value, MODES, "a mode")
        if value != "place" and not self._can_run(split):
            reason = split.refusal or f"it has more than {RUNS_UP_TO:,} ops: use tfcompkit.run"
            raise InputError(f"this partition cannot be run here, since {reason}")
        if self.mode == "place" and value != "place":
            self.player.follow(split.program)
            if not self.player.setup.picked:
                self.player.act("go", 0)
        self.mode = value

    @staticmethod
    def _can_run(split: Split) -> bool:
        return bool(split.partition) and len(split.devices) <= RUNS_UP_TO

    def running(self, program: Program) -> Player | None:
        split = self.split(program)
        if self.mode == "place" or not self._can_run(split):
            return None
        self.player.follow(split.program)
        return self.player

    def code(self, program: Program, variable: str) -> str:
        """An expression that gives the run of the partition, where `variable` holds the program."""
        options = [f"{name}={as_code(value)}" for name, value in self.options.items() if value]
        self.player.follow(self.split(program).program)
        return self.player.code(f"tk.partition({', '.join([variable, *options])})")

    def control(self, thing: Thing) -> Control:
        """A move is an edit of the device that an op or an argument asks for."""
        on_this_host = str(FIRST_CPU.host)
        options = {NOTHING: ""} | {
            lane.short: str(lane).removeprefix(on_this_host) for lane in self._lanes(thing.program)
        }
        if isinstance(thing, Op):
            request = str(thing.attrs.get("device", ""))
        else:
            request = argument_devices(thing.program).get(thing.index, "")
        now = short_name(request) or NOTHING
        options.setdefault(now, request)

        def edits(word: str) -> list[Edit]:
            one_of(word, options, "a device")
            return [Edit("with_device", (thing if isinstance(thing, Value) else thing.name, options[word] or None))]

        return Control("lane", "asks for", "choice", now, edits, [*options])

    # What it looks like.

    def _chosen(self, split: Split, keys: Sequence[str]) -> list[Thing]:
        found = (found_by_key(split.program, key) for key in keys)
        return [thing for thing in found if thing]

    def drawing(self, program: Program, keys: Sequence[str], previous: Program | None = None) -> svg.Drawing:
        split = self.split(program)
        player = self.running(program)
        if player and self.mode == "timeline":
            return player.drawing(keys)
        chosen = self._chosen(split, keys)
        lanes = DeviceLanes(split, [lane.short for lane in self._lanes(program)], chosen)
        if player and player.now:
            lanes.show_run(player.now)
        elif previous:
            lanes.show_changes(self.split(previous))
        lanes.figure.light(chosen, [] if player else [split.why(thing) for thing in chosen[:1]])
        return svg.drawing([lanes.placed])

    def _panel(self, program: Program, keys: Sequence[str]) -> dict[str, Any]:
        split = self.split(program)
        chosen = self._chosen(split, keys)
        is_own = all(map(split.is_own, chosen))
        selection = [thing for key in keys if (thing := found_by_key(program, key))]
        panel = inspector.panel(program, selection, [], {})
        if not is_own or (chosen and not selection):
            panel = inspector.plain_panel(" and ".join(thing.name for thing in chosen), [])
            panel["subtitle"] = "inlined from a function" if is_own else "added by the partitioner"
        elif len(selection) == 1:
            panel["controls"]["quick"] = [self.control(selection[0]).to_dict()]
        faults = split.placement.faults
        whys = [why for why in map(split.why, chosen[:1]) if why.summary not in [fault.summary for fault in faults]]
        panel["sections"] = [*(_section("Refused", fault) for fault in faults[:3]), *(_section("Why", w) for w in whys)]
        if split.refusal and not faults:
            panel["sections"].insert(0, section("Refused", split.refusal, []))
        if split.partition and not chosen:
            panel["sections"].append(_transfers(split))
        panel["warnings"] = [link(hazard.message, hazard.op) for hazard in split.result.warnings[:MOST_LISTED]]
        return panel

    def model(self, program: Program, keys: Sequence[str], previous: Program | None) -> dict[str, Any]:
        split = self.split(program)
        player = self.running(program)
        drawn = self.drawing(program, keys, previous)
        panel = self._panel(program, keys)
        lines = news(self.split(previous), split) if previous else []
        if player:
            of_run = player.sections()
            panel["sections"] = of_run + panel["sections"]
            lines = [of_run[-1]["summary"]]
        mode = self.mode if player else "place"
        view = "run" if mode == "timeline" else f"partition {mode}"
        return {
            "picture": drawn._asdict() | {"shape": f"{view} {drawn.width // 60} {drawn.height}"},
            "panel": panel | {"values": player.values() if player else []},
            "selection": [*map(key_of, self._chosen(split, keys))],
            "lines": [],
            "news": lines,
            "run": player.bar() if player else None,
            "partition": {"mode": mode, "traffic": split.traffic},
        }


def _section(title: str, why: Why) -> dict[str, Any]:
    return section(title, why.summary, [link(*step) for step in why.steps[:MOST_LISTED]], why.rule)


def _transfers(split: Split) -> dict[str, Any]:
    largest = sorted(split.transfers, key=lambda transfer: -(transfer.bytes or 0))
    lines = [link(repr(transfer), transfer.send) for transfer in largest[:MOST_LISTED]]
    if len(largest) > MOST_LISTED:
        lines.append(entry(f"and {len(largest) - MOST_LISTED:,} more"))
    return section("Transfers", f"{split.traffic}.", lines)
