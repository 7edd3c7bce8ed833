"""A run as a picture: a lane per device, with time running to the right and messages as arrows between the lanes."""

from collections import defaultdict
from collections.abc import Hashable

from tfcompkit.ir.views import Op
from tfcompkit.systems.execution import verdicts
from tfcompkit.systems.execution.machine import Happening
from tfcompkit.systems.execution.run import Run
from tfcompkit.systems.execution.values import shown
from tfcompkit.view import svg
from tfcompkit.view.geometry import ARROW, Box, Point, text_width
from tfcompkit.view.scene import Link, key_of

LANE = 78  # the height of one, and of a box in it
CHIP = 36
GAP = 7
TOP = 10
CROSSING = 44  # the room for a collective's arrows
MOST_LANES = 64
MOST_SHOWN = 3000  # events
MOST_READY = 8
NAMED_UP_TO = 14  # events in a lane
ENDS = ("done", "received")
WORDS = {
    "send": "sends {}",
    "recv": "posted",
    "done": "done",
    "received": "gets {}",
    "read": "reads {}",
    "write": "writes {}",
    "enter": "begins",
    "compute": "gives {}",
    "join": "brings {}",
    "callback": "calls Python with {}",
    "output": "puts out {}",
}
WIDTHS = {"compute": 46.0, "enter": 0.0}  # without names; any other step is a thin mark


def _drawn(run: Run) -> list[Happening]:
    return [h for h in run.machine.happenings or () if h.kind not in ("wait", "elsewhere") and h.device < MOST_LANES]


class Timeline:
    """`whole` is the run of which `run` is the beginning. It sets the scale, so that nothing moves while stepping."""

    def __init__(self, run: Run, whole: Run, chosen: frozenset[str] = frozenset()) -> None:
        self.run = run
        self.machine = run.machine
        self.chosen = chosen
        self.lanes = list(self.machine.lanes[:MOST_LANES])
        planned = _drawn(whole)
        busiest = max(sum(h.device == lane for h in planned) for lane in range(min(len(self.lanes), 4)))
        self.is_named = busiest <= NAMED_UP_TO or run.program.dialect == "tf"
        self.left = 20 + min(max(text_width(name, 12) for name in self.lanes), 150) + 14
        self.cursor = [self.left] * len(self.lanes)
        self.posts: dict[Hashable, list[tuple[Happening, Box]]] = defaultdict(list)
        self.back: list[str] = []
        self.wires: list[str] = []
        self.front: list[str] = []
        self.used: set[str] = set()  # styles, for the legend

    def y(self, lane: int) -> float:
        return TOP + LANE * (lane + 0.5)

    def chip(self, op: Op, lane: int, styles: str, detail: str, width: float | None = None, pick: int = -1) -> Box:
        """Add a box at the end of a lane. With a `width` it has no room for its name."""
        is_named = width is None
        width = width or min(max(text_width(op.node, 12), text_width(detail, 10.5), 30) + 16, 150)
        is_thin = width < 20
        box = Box(self.cursor[lane] + width / 2, self.y(lane), width, CHIP - 14 if is_thin else CHIP)
        self.cursor[lane] += width + (GAP if is_named else 2)
        if is_named:
            words = svg.label(op.node, box.x, box.y - 2, "title", width - 8, 12)
            words += svg.label(detail, box.x, box.y + 11, "detail", width - 8, 10.5)
        elif is_thin:
            words = ""
            styles += " thin"
        else:
            words = svg.label(detail, box.x, box.y + 4, "detail", width - 4, 10.5)
        if key_of(op) in self.chosen:
            styles += " selected"
        data = f'data-item="{len(self.front)}" data-key="{svg.escaped(key_of(op))}"'
        if pick >= 0:
            data += f' data-pick="{pick}"'
        about = f"<title>{svg.escaped(f'{op}: {detail}')}</title>"
        shape = svg.rect(box, "shape", 2 if is_thin else 5)
        self.front.append(f'<g class="item event {styles}" {data}>{about}{shape}{words}</g>')
        self.used.update(styles.split())
        return box

    def idle(self, lane: int, until: float) -> None:
        length = until - self.cursor[lane]
        if length > 8:
            bar = Box(self.cursor[lane] + length / 2 - 1.5, self.y(lane), length - 3, 10)
            self.back.append(svg.rect(bar, "idle", 5))
            self.used.add("idle")
        self.cursor[lane] = max(self.cursor[lane], until)

    def wire(self, kind: str, *path: Point) -> None:
        self.wires.append(svg.link_markup(Link(kind, "", ""), path))
        self.used.add(kind)

    def arrow(self, kind: str, start: Box, end: Box) -> None:
        """From the foot of a box to the top of a lower one, or the other way. Within a lane, from top to top."""
        leaves = 1 if end.y > start.y else -1
        arrives = -1 if end.y < start.y else 1
        y0 = start.y + leaves * start.height / 2
        y1 = end.y - arrives * end.height / 2
        bend = 20 if start.y == end.y else abs(y1 - y0) / 2
        last = y1 - arrives * ARROW
        controls = (start.x, y0 + leaves * bend), (end.x, last - arrives * bend * 0.7)
        self.wire(kind, (start.x, y0), *controls, (end.x, last), (end.x, y1))

    def crossing(self, kind: str, start: Box, end: Box) -> None:
        """From side to side, so that it passes other lanes in the gap before a collective's done."""
        controls = (end.left - CROSSING / 2, start.y), (end.left - CROSSING * 0.7, end.y)
        self.wire(kind, (start.right, start.y), *controls, (end.left - ARROW, end.y), (end.left, end.y))

    def waits_for(self, start: Box, end: Box) -> None:
        """A wait that passes other lanes goes round their boxes, on the right."""
        if abs(end.y - start.y) < 1.5 * LANE:
            shift = 12 if end.y > start.y else -12
            self.arrow("waits-for", start._replace(x=start.x + shift), end._replace(x=end.x + shift))
            return
        far = max(self.cursor) + 60
        controls = (far, start.y), (far, end.y)
        self.wire("waits-for", (start.right, start.y), *controls, (end.right + ARROW, end.y), (end.right, end.y))
        self.cursor[0] = max(self.cursor[0], far - 20)

    def happening(self, happening: Happening) -> None:
        _, lane, row, kind, trips, value, link = happening
        op = Op(self.run.program, row)
        others = self.posts.get(link, []) if kind in ENDS else []
        joins = {other.device: source for other, source in others if other.kind == "join"}
        if self.run.program.dialect == "tf" and not joins:  # its steps are one after another, whatever their device
            self.cursor[lane] = max(self.cursor)
        if kind in ENDS:
            self.idle(lane, max((box.right + 2 for _, box in others), default=0))
        if joins:
            self.cursor[lane] = max(self.cursor[lane], *(box.right + CROSSING for box in joins.values()))
        is_alone = link is None and kind in ("send", "recv", *ENDS) and value is not None and not self.is_named
        if not self.is_named and (is_alone or WIDTHS.get(kind) == 0):
            return
        detail = "joins" if kind == "join" and value is None else WORDS[kind].format(shown(value, 3))
        if not self.is_named and kind == "compute":
            detail = verdicts.trip_words([trip for _, trip in trips]) or op.node
        style = f"{kind}-step current" if happening.step == len(self.run) else f"{kind}-step"
        box = self.chip(op, lane, style, detail, None if self.is_named else WIDTHS.get(kind, 7.0))
        if kind in ("send", "recv", "join") and link is not None:
            self.posts[link].append((happening, box))
        for other, source in others:
            if (kind, other.kind) == ("received", "send"):
                self.arrow("message", source, box)
        for own in (other for other, _ in others if other.kind == "join" and other.device == lane):
            style, sources = self.sources(own, [other for other, _ in others])
            for device in (device for device in sources if device in joins):
                self.crossing(style, joins[device], box)

    def sources(self, join: Happening, joins: list[Happening]) -> tuple[str, list[int]]:
        """Whose data a device gets from a collective. Where that is its whole group, the next on each side stand in."""
        sources = self.machine.sources(join, joins)
        if sources is not None:
            return "message", list(sources)
        group = {other.device for other in joins}
        above = sorted(device for device in group if device < join.device)
        below = sorted(device for device in group if device > join.device)
        return "pooled", above[-1:] + below[:1]

    def stalls(self) -> None:
        stalls = self.machine.stalls()
        is_stuck = self.run.verdict == "deadlocks"
        ring = verdicts.core(stalls) if is_stuck else []
        boxes: dict[int, Box] = {}
        edge = max(self.cursor) if is_stuck else 0
        for place, stall in enumerate(stalls):
            if stall.device < len(self.lanes):
                self.idle(stall.device, edge)
                trips = verdicts.trip_words([trip for _, trip in stall.trips])
                style = "stuck" if place in ring else "blocked"
                words = f"waits, {trips}" if trips else "waits"
                boxes[place] = self.chip(Op(self.run.program, stall.op), stall.device, style, words)
        for place in ring:
            for other in stalls[place].on:
                if other in ring and place != other and {place, other} <= boxes.keys():
                    self.waits_for(boxes[place], boxes[other])
        for trouble in self.machine.troubles[:MOST_READY]:
            lane = min(trouble.device, len(self.lanes) - 1)
            self.chip(Op(self.run.program, trouble.op), lane, "stuck", trouble.verdict)

    def ready(self) -> None:
        counts = defaultdict[int, int](int)
        for number, move in enumerate(self.machine.moves()):
            counts[move.device] += 1
            if move.device < len(self.lanes) and counts[move.device] <= MOST_READY:
                self.cursor[move.device] += 10 if counts[move.device] == 1 else 0
                self.chip(Op(self.run.program, move.op), move.device, "ready", "may go next", pick=number)
        busy = {*counts, *(stall.device for stall in self.machine.stalls()), *(t.device for t in self.machine.troubles)}
        if self.run.program.dialect != "hlo" or self.run.verdict == "invalid":
            return
        for lane in range(len(self.lanes)):
            if lane not in busy:
                self.front.append(svg.label("finished", self.cursor[lane] + 4, self.y(lane) + 4, "key"))
                self.cursor[lane] += 56

    def drawing(self) -> svg.Drawing:
        happenings = _drawn(self.run)
        for happening in happenings[-MOST_SHOWN:]:
            self.happening(happening)
        self.stalls()
        self.ready()
        width = max(*self.cursor, 420) + 14
        lanes = []
        for lane, name in enumerate(self.lanes):
            band = svg.rect(Box(width / 2 + 3, self.y(lane), width - 14, CHIP + 14), "shape", 7)
            lanes.append(f'<g class="item lane">{band}{svg.label(name, 20, self.y(lane) + 4, "label", 150, 12)}</g>')
        legend = self.legend()
        if len(self.machine.lanes) > MOST_LANES:
            legend.append(("", f"Only the first {MOST_LANES} devices are drawn."))
        if len(happenings) > MOST_SHOWN:
            legend.append(("", f"Only the last {MOST_SHOWN:,} events are drawn."))
        body = "".join([*lanes, *self.back, *self.wires, *self.front])
        return svg.Drawing(body, width + 6, 2 * TOP + LANE * len(self.lanes), legend)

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
