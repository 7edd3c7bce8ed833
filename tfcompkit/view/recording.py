"""The states of an exploration that lie nearest to its present one, worked out for a page that has no kernel.

A *setting* is everything but the selection. It has a page for each selection, and moves that lead to other settings.
The places along a slider are settings too, which share the moves of the setting that they were reached from.
"""

import heapq
import json
import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from tfcompkit.formats.text import to_text
from tfcompkit.ir import queries
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.program import Program
from tfcompkit.view.exploration import Exploration
from tfcompkit.view.partition.bench import MODES

Action = tuple[Any, ...]
# What is cheap is recorded first. A lesson's own toggles cost 1.
COSTS = {"control": 1.0, "landmark": 1.0, "play": 1.0, "staged": 1.0, "step": 1.4, "select": 1.5, "pick": 0.45}
COSTS |= {
    "split": 1.0,
    "lane": 0.3,
    "set_view": 1.9,
    "compare": 2.2,
    "fold": 2.4,
    "pair": 2.6,
    "trait": 2.8,
    "show": 2.9,
}
MOST_PLACES, MOST_CHARACTERS = 100, 12_000_000
SELECTS = re.compile(r'data-key="([^"]+)"')
JOINS = re.compile(r'data-from="([^"]+)" data-to="([^"]+)"')
FOLDS = re.compile(r'class="item (open|folded)[^"]*" data-item="([^"]+)"')
PICKS = re.compile(r'data-pick="(\d+)"')


def key(value: object) -> str:
    """As JavaScript's JSON.stringify writes it."""
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


class Table:
    """Stores JSON values, each distinct part once: pages differ in little."""

    def __init__(self) -> None:
        self.parts, self.size = dict[str, int](), 0

    def add(self, value: Any) -> int:
        if isinstance(value, dict):
            value = {name: self.add(item) for name, item in value.items()}
        elif isinstance(value, list | tuple):
            value = ["list", *map(self.add, value)]
        elif isinstance(value, str) and len(pieces := re.split(r'(?=<g class="(?:item|link))', value)) > 2:
            value = ["text", *map(self.add, pieces)]
        if (text := json.dumps(value, separators=(",", ":"))) not in self.parts:
            self.parts[text], self.size = len(self.parts), self.size + len(text)
        return self.parts[text]


@dataclass
class Setting:
    number: int
    anchor: int  # the setting whose moves it shares, or its own number
    pages: dict[str, int] = field(default_factory=dict)  # by selection
    moves: dict[str, tuple[int, int]] = field(default_factory=dict)  # by action: the next setting, and its page
    offered: set[str] = field(default_factory=set)


@queries.per_program
def _fingerprint(program: Program) -> Hashable:
    declared = tuple(op.facts for op in program.ops) if program.facts.by_op or program.facts.by_type else ()
    return hash(to_text(program)), declared, tuple(sorted(program.facts.landmarks.items()))


def _identity(state: Exploration) -> Hashable:
    passes = state.passes
    player = state.partition.player if state.view == "partition" else state.player
    own: dict[str, Any] = {
        "run": (repr(player.setup), player.found is None),
        "passes": (passes.number, repr(passes.situation[:3])),
    }
    own["partition"] = state.partition.mode, state.partition.mode != "place" and own["run"]
    stage = state.stepping and (state.stepping.analysis.name, state.stepping.number)
    folds = frozenset(state.folds.items())
    return (
        _fingerprint(state.program),
        state.view,
        tuple(analysis.name for analysis in state.analyses),
        state.baseline,
        folds,
        stage,
        own.get(state.view),
    )


def _places(page: dict[str, Any]) -> list[Action]:
    def spread(last: int) -> list[int]:
        return np.unique(np.linspace(0, last, MOST_PLACES).round().astype(int)).tolist()

    if page["stage"]:
        return [("step", page["stage"]["analysis"], n) for n in spread(page["stage"]["count"] - 1)]
    if page["run"]:
        return [("play", "go", n) for n in spread(page["run"]["count"])]
    return [("staged", "step", step["number"]) for step in page["passes"]["steps"]] if page["passes"] else []


def _control_actions(page: dict[str, Any]) -> Iterator[tuple[str, Action]]:
    for group, controls in page["panel"]["controls"].items():
        for control in controls if group != "attributes" else ():
            kind, value = control["kind"], control["value"]
            usual = "lane" if control["id"] == "lane" else "control"
            options: dict[str, list[Any]] = {
                "switch": [not value],
                "button": [None],
                "choice": [o for o in control["options"] if o != value],
            }
            for option in [value + 1, value - 1] if kind == "number" else options.get(kind, []):
                yield "trait" if group == "traits" else usual, ("control", control["id"], option)


def _setting_actions(page: dict[str, Any]) -> Iterator[Action]:
    """What the page offers, whatever is selected."""
    for landmark in page["landmarks"]:
        yield from (
            ("landmark", landmark["name"], when) for when, *_ in landmark["options"] if when != landmark["when"]
        )
    yield from (("set_view", view) for view in page["views"] if view != page["view"])
    if page["partition"]:
        yield from (("split", "mode", mode) for mode in MODES if mode != page["partition"]["mode"])
    if page["run"]:
        yield from (("play", name) for name in ("search", "written", "shuffle"))
        yield from (("play", "capacity", str(n)) for n in (0, 1) if page["run"]["capacity"] not in (None, n))
        yield from (("play", *s["act"]) for part in page["panel"]["sections"] for s in part["steps"] if s.get("act"))
    elif bridge := page["passes"] and page["passes"]["bridge"]:
        yield from (("staged", "devices", name) for name, _ in bridge["sets"] if name != bridge["devices"])
        yield "staged", "session", not bridge["session"]
        for switch in bridge["settings"]:
            values = (True, False, None)[: 2 + switch["three"]]
            yield from (("staged", switch["name"], value) for value in values if value is not switch["value"])
    elif not page["passes"] and not page["partition"]:
        yield from (("show", analysis["name"], not analysis["on"]) for analysis in page["analyses"])
        yield from (("step", analysis["name"]) for analysis in page["analyses"] if analysis["on"] and analysis["steps"])
        yield from [("step", "")] * bool(page["stage"])
        yield from (("compare", name) for name in ("", *page["baselines"]) if name != page["baseline"])
        yield from (("fold", item, kind == "folded") for kind, item in FOLDS.findall(page["picture"]["svg"]))


class Recording:
    def __init__(self, first: Exploration, states: int) -> None:
        self.table, self.settings = Table(), dict[Hashable, Setting]()
        self._queue, self._order = list[tuple[float, int, Exploration, Setting, Action]](), count()
        self.start = self._arrive(first.copy(), 0.0, None)
        for _ in range(states):
            if not self._queue or self.table.size > MOST_CHARACTERS:
                break
            self._take(*heapq.heappop(self._queue))

    def _take(self, cost: float, _: int, earlier: Exploration, setting: Setting, action: Action) -> None:
        state, name = earlier.copy(), action[0]
        state.previous = None
        try:
            getattr(state, name)(*action[1:])
            is_place = (name == "step" and len(action) == 3) or action[:2] in (("play", "go"), ("staged", "step"))
            number, page = self._arrive(
                state, cost, setting if is_place else None, setting if name == "select" else None
            )
        except InputError as error:
            number, page = -1, self.table.add(error.message)
        if name == "select":
            setting.pages[key(action[1])] = page
        else:
            setting.moves[self._label(earlier, action)] = number, page

    @staticmethod
    def _label(state: Exploration, action: Action) -> str:
        return key([*action, state.keys] if action[0] == "control" else action)

    def _arrive(
        self, state: Exploration, cost: float, line: Setting | None, same: Setting | None = None
    ) -> tuple[int, int]:
        page, source = state.model(), state.source()
        fresh = Setting(len(self.settings), line.anchor if line else len(self.settings))
        setting = same or self.settings.setdefault(_identity(state), fresh)

        def offer(price: float, action: Action) -> None:
            if (label := self._label(state, action)) not in setting.offered:
                setting.offered.add(label)
                heapq.heappush(self._queue, (price, next(self._order), state, setting, action))

        drawn = page["picture"]["svg"]
        for pick in PICKS.findall(drawn):
            offer(cost + COSTS["pick"] + bool(line and page["run"]["at"]), ("play", "pick", int(pick)))
        if not line:
            for action in _places(page):
                offer(cost * 1.6, action)
            for kind, action in _control_actions(page):
                offer(cost + COSTS[kind], action)
            for action in _setting_actions(page):
                offer(cost + COSTS[action[0]], action)
            offer(cost + COSTS["select"] / 2, ("select", state.keys))
            lines = [line[1] for line in source] * bool(page["run"])
            for keys in [[], *([one] for one in dict.fromkeys([*SELECTS.findall(drawn), *lines]) if one)]:
                offer(cost + COSTS["select"], ("select", keys))
            for pair in JOINS.findall(drawn):
                offer(cost + COSTS["pair"], ("select", list(pair)))
        return setting.number, self.table.add({"page": page, "source": source})

    def to_json(self) -> str:
        settings = [{"anchor": s.anchor, "pages": s.pages, "moves": s.moves} for s in self.settings.values()]
        return f'{{"parts":[{",".join(self.table.parts)}],"settings":{json.dumps(settings)},"start":{key(self.start)}}}'
