"""A run as a picture: a lane per device, with time running to the right and messages as arrows between the lanes."""

from collections import defaultdict
from collections.abc import Hashable

from tfcompkit.ir.views import Op
from tfcompkit.systems.execution import verdicts
from tfcompkit.systems.execution.hlo.machine import HloMachine
from tfcompkit.systems.execution.machine import Happening
from tfcompkit.systems.execution.run import Run
from tfcompkit.systems.execution.values import shown
from tfcompkit.view import svg
from tfcompkit.view.geometry import ARROW, Box, text_width
from tfcompkit.view.scene import Link, key_of

LANE, CHIP, GAP, TOP = 78, 36, 7, 10
CROSSING = 44
MOST_LANES, MOST_SHOWN, NAMED_UP_TO, MOST_READY = 64, 3000, 14, 8
ENDS = ("done", "received")
WORDS = {
    "send": "sends {}",
    "recv": "posted",
    "done": "done",
    "received": "gets {}",
    "read": "reads {}",
    "write": "writes {}",
}
WORDS |= {"enter": "begins", "compute": "gives {}", "join": "brings {}", "output": "puts out {}"}
WIDTHS = {"compute": 46.0, "enter": 0.0}  # without names; any other step is a thin mark


class Timeline:
    """`whole` is the run of which `run` is the beginning. It sets the scale, so that nothing moves while stepping."""

    def __init__(self, run: Run, whole: Run, chosen: frozenset[str] = frozenset()) -> None:
        self.run, self.machine, self.chosen = run, run.machine, chosen
        self.lanes = list(self.machine.lanes[:MOST_LANES])
        planned = [h for h in whole.machine.happenings or () if h.kind not in ("wait", "elsewhere")]
        busiest = max(sum(h.device == lane for h in planned) for lane in range(min(len(self.lanes), 4)))
        self.is_named = busiest <= NAMED_UP_TO or run.program.dialect == "tf"
        self.left = 20 + min(max(text_width(name, 12) for name in self.lanes), 150) + 14
        self.cursor = [self.left] * len(self.lanes)
        self.posts: dict[Hashable, list[tuple[Happening, Box]]] = defaultdict(list)
        self.back, self.wires, self.front, self.used = list[str](), list[str](), list[str](), set[str]()

    def y(self, lane: int) -> float:
        return TOP + LANE * (lane + 0.5)

    def chip(self, op: Op, lane: int, styles: str, detail: str, width: float | None = None, pick: int = -1) -> Box:
        """Add a box at the end of a lane. With a `width` it has no room for its name."""
        title, is_named = op.node if width is None else "", width is None
        width = width or min(max(text_width(title, 12), text_width(detail, 10.5), 30) + 16, 150)
        box = Box(self.cursor[lane] + width / 2, self.y(lane), width, CHIP if is_named or width > 20 else CHIP - 14)
        self.cursor[lane] += width + (GAP if is_named else 2)
        words = [
            svg.label(title, box.x, box.y - 2, "title", width - 8, 12),
            svg.label(detail, box.x, box.y + 11, "detail", width - 8, 10.5),
        ]
        words = words if is_named else [svg.label(detail, box.x, box.y + 4, "detail", width - 4, 10.5)] * (width > 20)
        styles += " thin" * (width < 20) + " selected" * (key_of(op) in self.chosen)
        data = f'data-item="{len(self.front)}" data-key="{svg.escaped(key_of(op))}"' + f' data-pick="{pick}"' * (
            pick >= 0
        )
        about = f"<title>{svg.escaped(f'{op}: {detail}')}</title>"
        shape = svg.rect(box, "shape", 5 if width > 20 else 2)
        self.front.append(f'<g class="item event {styles}" {data}>{about}{shape}{"".join(words)}</g>')
        self.used.update(styles.split())
        return box

    def idle(self, lane: int, until: float) -> None:
        if (length := until - self.cursor[lane]) > 0:
            if length > 8:
                self.back.append(
                    svg.rect(Box(self.cursor[lane] + length / 2 - 1.5, self.y(lane), length - 3, 10), "idle", 5)
                )
                self.used.add("idle")
            self.cursor[lane] = until

    def arrow(self, kind: str, start: Box, end: Box) -> None:
        down = (end.y > start.y) - (end.y < start.y)
        x0, y0, x1, y1 = start.x, start.y + (down or -1) * start.height / 2, end.x, end.y - (down or 1) * end.height / 2
        bend, last = (abs(y1 - y0) / 2 if down else 20), y1 - (down or 1) * ARROW
        path = [(x0, y0), (x0, y0 + (down or -1) * bend), (x1, last - (down or 1) * bend * 0.7), (x1, last), (x1, y1)]
        self.wires.append(svg.link_markup(Link(kind, "", ""), path))
        self.used.add(kind)

    def crossing(self, kind: str, start: Box, end: Box) -> None:
        """From side to side, so that it passes other lanes in the gap before a collective's done."""
        x0, x1 = start.x + start.width / 2, end.x - end.width / 2
        path = [(x0, start.y), (x1 - CROSSING / 2, start.y), (x1 - CROSSING * 0.7, end.y), (x1 - ARROW, end.y)]
        self.wires.append(svg.link_markup(Link(kind, "", ""), [*path, (x1, end.y)]))
        self.used.add(kind)

    def detour(self, start: Box, end: Box) -> None:
        """A wait that passes other lanes goes round their boxes, on the right."""
        x0, x1, far = start.x + start.width / 2, end.x + end.width / 2, max(self.cursor) + 60
        path = [(x0, start.y), (far, start.y), (far, end.y), (x1 + ARROW, end.y), (x1, end.y)]
        self.wires.append(svg.link_markup(Link("waits-for", "", ""), path))
        self.used.add("waits-for")
        self.cursor[0] = max(self.cursor[0], far - 20)

    def happening(self, happening: Happening) -> None:
        _, lane, row, kind, trips, value, link = happening
        op, others = Op(self.run.program, row), self.posts.get(link, []) if kind in ENDS else []
        if self.run.program.dialect == "tf":  # its steps are one after another, whatever their device
            self.cursor[lane] = max(self.cursor)
        if kind in ENDS:
            self.idle(lane, max((box.x + box.width / 2 + 2 for _, box in others), default=0))
        joins = {other.device: source for other, source in others if other.kind == "join"}
        if joins:
            self.cursor[lane] = max(self.cursor[lane], *(box.x + box.width / 2 + CROSSING for box in joins.values()))
        is_alone = link is None and kind in ("send", "recv", *ENDS) and value is not None and not self.is_named
        if not self.is_named and (is_alone or WIDTHS.get(kind) == 0):
            return
        detail = WORDS[kind].format(shown(value, 3))
        if not self.is_named and kind == "compute":
            detail = verdicts.trip_words([trip for _, trip in trips]) or op.node
        style = f"{kind}-step" + " current" * (happening.step == len(self.run))
        box = self.chip(op, lane, style, detail, None if self.is_named else WIDTHS.get(kind, 7.0))
        if kind in ("send", "recv", "join") and link is not None:
            self.posts[link].append((happening, box))
        for other, source in others:
            if (kind, other.kind) == ("received", "send"):
                self.arrow("message", source, box)
        for own in (other for other, _ in others if other.kind == "join" and other.device == lane):
            style, sources = self.sources(own)
            for device in (device for device in sources if device in joins):
                self.crossing(style, joins[device], box)

    def sources(self, join: Happening) -> tuple[str, list[int]]:
        """Whose data a device gets from a collective. Where that is its whole group, the next on each side stand in."""
        assert isinstance(self.machine, HloMachine)
        setting = self.machine.setting
        opcode, group = setting.opcodes[join.op], setting.group(join.op, join.device)
        if opcode.startswith("collective-permute"):
            return "message", setting.topology.partners(join.op, join.device, 0)
        if opcode == "collective-broadcast":
            return "message", [root for root in group[:1] if root != join.device]
        above = sorted(device for device in group if device < join.device)
        below = sorted(device for device in group if device > join.device)
        return "pooled", above[-1:] + below[:1]

    def stalls(self) -> None:
        stalls, is_stuck = self.machine.stalls(), self.run.verdict == "deadlocks"
        ring, boxes = verdicts.core(stalls) if is_stuck else [], dict[int, Box]()
        edge = max(self.cursor)
        for place, stall in enumerate(stalls):
            if stall.device < len(self.lanes):
                self.idle(stall.device, edge * is_stuck)
                trips = verdicts.trip_words([trip for _, trip in stall.trips])
                style = "stuck" if place in ring else "blocked"
                boxes[place] = self.chip(
                    Op(self.run.program, stall.op), stall.device, style, ", ".join(filter(None, ["waits", trips]))
                )
        for place in ring:
            for other in stalls[place].on:
                if other in ring and place != other and {place, other} <= boxes.keys():
                    if abs(boxes[other].y - boxes[place].y) > 1.5 * LANE:
                        self.detour(boxes[place], boxes[other])
                        continue
                    shift = 12 if boxes[other].y > boxes[place].y else -12
                    self.arrow("waits-for", *(boxes[k]._replace(x=boxes[k].x + shift) for k in (place, other)))
        for trouble in self.machine.troubles[:MOST_READY]:
            self.chip(
                Op(self.run.program, trouble.op), min(trouble.device, len(self.lanes) - 1), "stuck", trouble.verdict
            )

    def ready(self) -> None:
        moves, counts = self.machine.moves(), defaultdict[int, int](int)
        for number, move in enumerate(moves):
            counts[move.device] += 1
            if move.device < len(self.lanes) and counts[move.device] <= MOST_READY:
                self.cursor[move.device] += 10 * (counts[move.device] == 1)
                self.chip(Op(self.run.program, move.op), move.device, "ready", "may go next", pick=number)
        busy = {*counts, *(stall.device for stall in self.machine.stalls()), *(t.device for t in self.machine.troubles)}
        for lane in (
            range(len(self.lanes)) if self.run.program.dialect == "hlo" and self.run.verdict != "invalid" else ()
        ):
            if lane not in busy:
                self.front.append(svg.label("finished", self.cursor[lane] + 4, self.y(lane) + 4, "key"))
                self.cursor[lane] += 56

    def drawing(self) -> svg.Drawing:
        happenings = [
            h
            for h in self.machine.happenings or ()
            if h.kind not in ("wait", "elsewhere") and h.device < len(self.lanes)
        ]
        for happening in happenings[-MOST_SHOWN:]:
            self.happening(happening)
        self.stalls()
        self.ready()
        width, lanes = max(*self.cursor, 420) + 14, list[str]()
        for lane, name in enumerate(self.lanes):
            band = svg.rect(Box(width / 2 + 3, self.y(lane), width - 14, CHIP + 14), "shape", 7)
            lanes.append(f'<g class="item lane">{band}{svg.label(name, 20, self.y(lane) + 4, "label", 150, 12)}</g>')
        cut = [f"Only the first {MOST_LANES} devices are drawn."] * (len(self.machine.lanes) > MOST_LANES)
        cut += [f"Only the last {MOST_SHOWN:,} events are drawn."] * (len(happenings) > MOST_SHOWN)
        body = "".join([*lanes, *self.back, *self.wires, *self.front])
        return svg.Drawing(
            body, width + 6, 2 * TOP + LANE * len(self.lanes), [*self.legend(), *(("", text) for text in cut)]
        )

    def legend(self) -> list[tuple[str, str]]:
        def sample(style: str, width: float = 24) -> str:
            return f'<g class="item event {style}">{svg.rect(Box(29 - width / 2, 10, width, 13), "shape", 3)}</g>'

        marks = {
            "send-step": "send",
            "join-step": "joins a collective",
            "recv-step": "recv",
            "done-step": "done",
            "received-step": "received",
        }
        entries = {
            "compute-step": (sample("compute-step"), "computes"),
            **{style: (sample(f"{style} thin", 7), word) for style, word in marks.items() if not self.is_named},
            "message": (svg.link_markup(Link("message", "", ""), svg.SAMPLE_EDGE), "message"),
            "pooled": (svg.link_markup(Link("pooled", "", ""), svg.SAMPLE_EDGE), "a group pools its data"),
            "idle": (svg.rect(Box(17, 10, 24, 9), "idle", 4), "idle"),
            "ready": (sample("ready"), "ready: click to take this step"),
            "blocked": (sample("blocked"), "blocked"),
            "stuck": (sample("stuck"), "stuck for good"),
            "waits-for": (svg.link_markup(Link("waits-for", "", ""), svg.SAMPLE_EDGE), "waits for"),
        }
        return [
            (f'<g class="sample">{markup}</g>', words)
            for style, (markup, words) in entries.items()
            if style in self.used
        ]
