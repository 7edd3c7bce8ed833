"""A run as a picture: a lane per device, with time running to the right and messages as arrows between the lanes."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any, NamedTuple

from tfcompkit.ir.placement import short_name
from tfcompkit.ir.views import Op
from tfcompkit.systems.execution import verdicts
from tfcompkit.systems.execution.machine import Happening, Trips
from tfcompkit.systems.execution.run import Run
from tfcompkit.systems.execution.values import DEAD, shown
from tfcompkit.view import svg
from tfcompkit.view.geometry import ARROW, Box, Point, text_width
from tfcompkit.view.scene import Link, key_of
from tfcompkit.view.timeline_rows import LANE, Rows

CHIP = 36  # the height of a box
WIDEST_CHIP = 150
THIN = 7.0  # the width of a box with no words
GAP = 7
FINISHED = 56  # the room for that word
CROSSING = 44  # the room for a collective's arrows
MOST_LANES = 64
MOST_SHOWN = 3000  # events
MOST_READY = 8
NAMED_UP_TO = 14  # events in a lane. In a busier one, sends and recvs are thin marks
ENDS = ("done", "received")
WORDS = {
    "send": "sends {}",
    "recv": "posted",
    "done": "done",
    "received": "gets {}",
    "read": "reads {}",
    "write": "writes {}",
    "enter": "begins",
    "join": "brings {}",
    "callback": "calls Python with {}",
    "output": "puts out {}",
}


class Stretch(NamedTuple):
    """Boxes in a row that belong to one trip of a loop."""

    trips: Trips
    left: float
    right: float


def _drawn(run: Run) -> list[Happening]:
    return [h for h in run.machine.happenings or () if h.kind not in ("wait", "elsewhere") and h.device < MOST_LANES]


def _detail(kind: str, value: Any) -> str:
    if kind == "compute":
        return shown(value, 3)
    return "joins" if kind == "join" and value is None else WORDS[kind].format(shown(value, 3))


class Timeline:
    """`whole` is the run of which `run` is the beginning. It sets the scale, so that nothing moves while stepping."""

    def __init__(self, run: Run, whole: Run, chosen: frozenset[str] = frozenset()) -> None:
        self.run = run
        self.machine = run.machine
        self.chosen = chosen
        self.lanes = [*map(short_name, self.machine.lanes[:MOST_LANES])]
        self.rows = Rows(self.lanes)
        planned = _drawn(whole)
        busiest = max(sum(h.device == lane for h in planned) for lane in range(min(len(self.lanes), 4)))
        self.is_serial = run.program.dialect == "tf"  # its steps are one after another, whatever their device
        self.is_busy = busiest > NAMED_UP_TO and not self.is_serial
        self.cursor = [0.0] * len(self.lanes)
        self.posts: dict[Hashable, list[tuple[Happening, Box]]] = defaultdict(list)
        self.stretches: list[list[Stretch]] = [[] for _ in self.lanes]
        self.chips = 0
        self.used: set[str] = set()  # styles, for the legend

    def chip(self, op: Op, lane: int, styles: str, detail: str, pick: int = -1) -> Box:
        """Add a box at the end of a lane."""
        is_thin = "thin" in styles
        padding = 18 if "stuck" in styles else 12  # its words are bold
        needed = max(text_width(op.node, 12), text_width(detail, 11), 24) + padding
        width = THIN if is_thin else min(needed, WIDEST_CHIP)
        left = self.rows.place(self.cursor[lane], width)
        box = Box(left + width / 2, self.rows.y(lane), width, CHIP - 14 if is_thin else CHIP)
        self.cursor[lane] = box.right + (2 if self.is_busy else GAP)
        words = svg.label(op.node, box.x, box.y - 2, "title", width - 8, 12)
        words += svg.label(detail, box.x, box.y + 11, "detail", width - 8, 11)
        if key_of(op) in self.chosen:
            styles += " selected"
        self.chips += 1
        data = f'data-item="{self.chips}" data-key="{svg.escaped(key_of(op))}"'
        if pick >= 0:
            data += f' data-pick="{pick}"'
        about = f"<title>{svg.escaped(f'{op}: {detail}')}</title>"
        shape = svg.rect(box, "shape", 2 if is_thin else 5)
        self.rows.add(
            box.x, lane, f'<g class="item event {styles}" {data}>{about}{shape}{"" if is_thin else words}</g>'
        )
        self.used.update([f"{styles.split()[0]} thin"] if is_thin else styles.split())
        return box

    def idle(self, lane: int, until: float) -> None:
        if until - self.cursor[lane] > 8:
            self.rows.add_bar(self.cursor[lane], until - 3, lane, "idle")
            self.used.add("idle")
        self.cursor[lane] = max(self.cursor[lane], until)

    def wire(self, kind: str, *path: Point) -> None:
        self.rows.add_wire(path[0], path[-1], svg.link_markup(Link(kind, "", ""), path))
        self.used.add(kind)

    def stretch(self, lane: int, trips: Trips, box: Box) -> None:
        stretches = self.stretches[lane]
        if stretches and stretches[-1].trips == trips and self.rows.row(stretches[-1].left) == self.rows.row(box.x):
            stretches[-1] = stretches[-1]._replace(right=box.right)
        else:
            stretches.append(Stretch(trips, box.left, box.right))

    def bracket(self, lane: int, stretch: Stretch) -> None:
        """Over a stretch stand its frame and its trip, or as much of that as fits."""
        trips, left, right = stretch
        trip = verdicts.trip_words(verdicts.trip_numbers(trips))
        frame = verdicts.frame_name(self.run.program, trips)
        spellings = [f"{trip} of {frame}" if frame else trip, trip, trip.removeprefix("trip ")]
        words = next((words for words in spellings if text_width(words, 11) <= right - left), "")
        y = self.rows.y(lane) - CHIP / 2 - 5
        line = f'<path d="M{left + 1:.1f} {y + 3}v-3H{right - 1:.1f}v3"/>'
        self.rows.add(left, lane, f'<g class="trip">{line}{svg.label(words, left + 2, y - 4, "key")}</g>')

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
        if self.is_serial and not joins:
            self.cursor[lane] = max(self.cursor)
        if kind in ENDS:
            self.idle(lane, max((box.right + 2 for _, box in others), default=0))
        if joins:
            self.cursor[lane] = max(self.cursor[lane], *(box.right + CROSSING for box in joins.values()))
        if kind == "join":  # its arrows and its end belong on one row with it
            self.cursor[lane] = self.rows.place(self.cursor[lane], WIDEST_CHIP + CROSSING + WIDEST_CHIP)
        is_transfer = kind in ("send", "recv", *ENDS) and not joins
        if self.is_busy and (kind == "enter" or (is_transfer and link is None and value is not None)):
            return
        styles = ["dead" if value is DEAD else f"{kind}-step"]
        if self.is_busy and is_transfer:
            styles.append("thin")
        if happening.step == len(self.run):
            styles.append("current")
        box = self.chip(op, lane, " ".join(styles), _detail("received" if joins and value is not None else kind, value))
        self.stretch(lane, trips, box)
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
        edge = self.rows.place(max(self.cursor), WIDEST_CHIP + 60) if is_stuck else 0
        for place, stall in enumerate(stalls):
            if stall.device < len(self.lanes):
                if self.is_serial and not is_stuck:
                    self.cursor[stall.device] = max(self.cursor)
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
            if self.is_serial:
                self.cursor[lane] = max(self.cursor)
            self.chip(Op(self.run.program, trouble.op), lane, "stuck", trouble.verdict)

    def ready(self) -> None:
        if self.is_serial:
            self.cursor = [max(self.cursor)] * len(self.lanes)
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
            left = self.cursor[lane]
            if lane not in busy and self.rows.place(left, FINISHED) == left:  # the word is not worth a row
                self.rows.add(left, lane, svg.label("finished", left + 4, self.rows.y(lane) + 4, "key"))
                self.cursor[lane] += FINISHED

    def drawing(self) -> svg.Drawing:
        for happening in _drawn(self.run)[-MOST_SHOWN:]:
            self.happening(happening)
        for lane, stretches in enumerate(self.stretches):
            for stretch in stretches:
                if stretch.trips:
                    self.bracket(lane, stretch)
        self.stalls()
        self.ready()
        drawn = self.rows.drawing(max(self.cursor))
        legend = self.legend() + drawn.legend
        if len(self.machine.lanes) > MOST_LANES:
            legend.append(("", f"Only the first {MOST_LANES} devices are drawn."))
        if len(_drawn(self.run)) > MOST_SHOWN:
            legend.append(("", f"At most the last {MOST_SHOWN:,} events are drawn."))
        return drawn._replace(legend=legend)

    def legend(self) -> list[tuple[str, str]]:
        def sample(style: str, width: float = 24) -> str:
            return f'<g class="item event {style}">{svg.rect(Box(29 - width / 2, 10, width, 13), "shape", 3)}</g>'

        marks = {
            "send-step": "send",
            "recv-step": "recv",
            "done-step": "done",
            "received-step": "received",
        }
        entries = {
            "compute-step": (sample("compute-step"), "computes"),
            "dead": (sample("dead"), "dead: on a branch that was not taken"),
            **{f"{style} thin": (sample(f"{style} thin", THIN), word) for style, word in marks.items()},
            "message": (svg.link_markup(Link("message", "", ""), svg.SAMPLE_EDGE), "message"),
            "pooled": (svg.link_markup(Link("pooled", "", ""), svg.SAMPLE_EDGE), "a group pools its data"),
            "idle": (svg.rect(Box(17, 10, 24, 9), "idle", 4), "idle"),
            "ready": (sample("ready"), "ready: click to take this step"),
            "blocked": (sample("blocked"), "blocked"),
            "stuck": (sample("stuck"), "cannot go on" if self.machine.troubles else "stuck for good"),
            "waits-for": (svg.link_markup(Link("waits-for", "", ""), svg.SAMPLE_EDGE), "waits for"),
        }
        return [
            (f'<g class="sample">{markup}</g>', words)
            for style, (markup, words) in entries.items()
            if style in self.used
        ]
