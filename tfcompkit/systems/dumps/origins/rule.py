"""Following each instruction from one dump to the next. XLA keeps no record of this, so it goes by evidence.

An instruction is the one that had its name, or else the one that it is named as a clone of, or else one that looks
like it and could have become it. If there is none, it is new, and the pass between the two dumps made it.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from tfcompkit.explain.why import listed
from tfcompkit.formats.dump_folder import Stage
from tfcompkit.ir.errors import InputError
from tfcompkit.systems.dumps.origins.listing import Line, Listing, Place

CERTAINTIES = CERTAIN, LIKELY, UNSURE = "certain", "likely", "unsure"
CLONE = re.compile(r"(.+)\.(?:clone|remat|sunk)\d*(?:\.\d+)?")
DECORATION = re.compile(r"^(?:wide\.)+|\.\d+|\.clone|\.sunk|_spmd")  # what passes add to a computation's name


class Link(NamedTuple):
    """The latest thing that happened to an instruction, in the dump at `stage`. The first link has no `earlier`."""

    stage: int
    place: Place
    change: str  # "made", "renamed", "cloned", "moved", "fused" or "rewrote"
    evidence: str
    certainty: str
    made_at: int  # the stage of the first link
    earlier: "Link | None" = None
    rivals: frozenset[int] = frozenset()  # where others were made, that the evidence fits as well

    def history(self) -> list["Link"]:
        links = [self]
        while links[-1].earlier:
            links.append(links[-1].earlier)
        return links[::-1]


class Likeness(NamedTuple):
    evidence: str
    key: Hashable
    is_exact: bool = True  # the shape and the attributes are the same


def _operation(line: Line) -> str:
    """Inlining puts the caller's op_name in front, so only the last part lasts."""
    return line.op_name.rpartition("/")[2]


def _is_same(line: Line, earlier: Line) -> bool:
    """Of two with one name. A trip through MLIR names everything anew, and may give the name to another."""
    if line.opcode != earlier.opcode:
        return False
    if line.op_name and _operation(line) == _operation(earlier):
        return True
    has_same_operands = bool(line.operands) and line.operands == earlier.operands
    return has_same_operands or (line.shape, line.attributes) == (earlier.shape, earlier.attributes)


def _family(listing: Listing, place: Place) -> str:
    """What a computation has in common with its clones, and with the fusions in it."""
    return DECORATION.sub("", listing.home(place[0]))


def _likenesses(listing: Listing, place: Place) -> Iterator[Likeness]:
    """The ways in which another instruction may be like this one, the closest first."""
    line = listing.lines[place]
    look: Hashable = line.opcode, line.shape, line.attributes
    if line.opcode == "parameter":  # all look alike, so only their computations tell them apart
        look = look, DECORATION.sub("", place[0])
    feeders = tuple((one.opcode, one.shape, _operation(one)) for one in listing.feeders(place))
    alike = "opcode, shape, attributes and metadata" if line.op_name else "opcode, shape and attributes"
    for label in (line.op_name, _operation(line)):
        yield Likeness(f"the same {alike}, and like operands", (look, label, feeders, _family(listing, place)))
        yield Likeness(f"the same {alike}, and like operands", (look, label, feeders))
        yield Likeness(f"the same {alike}", (look, label, _family(listing, place)))
        if line.op_name:
            yield Likeness(f"the same {alike}", (look, label))
    outline = line.opcode.removesuffix("-start"), len(line.operands), line.op_name
    if line.op_name or "channel_id=" in line.attributes:
        yield Likeness("the same opcode, attributes and metadata", (outline, line.attributes), is_exact=False)
    if line.op_name:
        yield Likeness("the same opcode and metadata", (outline,), is_exact=False)


class Transition:
    """From one dump, whose instructions have their `links`, to the next."""

    def __init__(self, stage: int, before: Listing, after: Listing, links: dict[Place, Link]) -> None:
        self.stage = stage
        self.before = before
        self.after = after
        self.links = links
        self.by_name = {place[1]: place for place in before.lines}
        self.same = {place: earlier for place in after.lines if (earlier := self._namesake(place, place[1]))}
        self.new = [place for place in after.lines if place not in self.same]
        stayed = set(self.same.values())
        self.gone = dict.fromkeys(place for place in before.lines if place not in stayed)
        # Inlining and hoisting copy instructions out of a computation, and drop its caller.
        self.opened = {callee for place in self.gone for callee in before.lines[place].callees}
        self.gone_opcodes = {before.lines[place].opcode for place in self.gone}
        self.gone_op_names = {before.lines[place].op_name: place for place in self.gone}
        self.gone_takers = {
            (place[0], before.lines[place].opcode, operand): place[1]
            for place in self.gone
            for operand in before.lines[place].operands
        }
        self.sources = self._sources()
        self.births = cache(lambda key: frozenset(links[place].made_at for place in self.sources[key]))

    def _namesake(self, place: Place, name: str) -> Place | None:
        earlier = (place[0], name) if (place[0], name) in self.before.lines else self.by_name.get(name)
        return earlier if earlier and _is_same(self.after.lines[place], self.before.lines[earlier]) else None

    def _sources(self) -> dict[Hashable, list[Place]]:
        """The instructions that a new one could have come from: by how that could be, and by likeness."""
        wanted = {self.after.lines[place].opcode.removesuffix("-start") for place in self.new}
        sources = defaultdict[Hashable, list[Place]](list)
        for place, line in self.before.lines.items():
            if line.opcode.removesuffix("-start") not in wanted:
                continue
            way = "gone" if place in self.gone else "opened" if place[0] in self.opened else _family(self.before, place)
            for likeness in _likenesses(self.before, place):
                if likeness.is_exact or way == "gone":
                    sources[way, likeness.key].append(place)
        return sources

    def _ways(self, place: Place) -> list[str]:
        """One that is still there can have been copied only into a fusion, or into a clone of its computation."""
        may_be_copy = place[0] in self.after.fusions or place[0] not in self.before.roots
        return ["gone", "opened", _family(self.after, place)] if may_be_copy else ["gone", "opened"]

    def _change(self, place: Place, earlier: Place) -> str:
        if place[0] in self.after.fusions and earlier[0] not in self.before.fusions:
            return "fused"
        if _family(self.after, place) != _family(self.before, earlier):
            return "moved"
        return "renamed" if earlier in self.gone else "cloned"

    def _continued(self, place: Place, earlier: Place, change: str, evidence: str, certainty: str) -> Link:
        link = self.links[earlier]
        return Link(self.stage, place, change, evidence, certainty, link.made_at, link)

    def _link(self, place: Place) -> Link:
        line = self.after.lines[place]
        if (named := CLONE.fullmatch(line.name)) and (earlier := self._namesake(place, named[1])):
            return self._continued(place, earlier, self._change(place, earlier), "its name says so", CERTAIN)
        for likeness in _likenesses(self.after, place):
            for key in ((way, likeness.key) for way in self._ways(place)):
                if key not in self.sources:
                    continue
                earlier = self.sources[key][0]
                change = self._change(place, earlier) if likeness.is_exact else "rewrote"
                link = self._continued(place, earlier, change, f"it has {likeness.evidence}", LIKELY)
                if rivals := self.births(key) - {link.made_at}:
                    return link._replace(certainty=UNSURE, rivals=rivals)
                if "channel_id=" in line.attributes and line.attributes == self.before.lines[earlier].attributes:
                    return link._replace(certainty=CERTAIN, evidence="it has the same channel, groups and metadata")
                return link
        return self._made(place)

    def _combined(self, place: Place) -> list[str]:
        """The removed collectives whose operands are together those of a new one, if it has several."""
        line = self.after.lines[place]
        if "replica_groups=" not in line.attributes:
            return []
        takers = [self.gone_takers.get((place[0], line.opcode, operand)) for operand in line.operands]
        parts = [*dict.fromkeys(filter(None, takers))]
        return parts if all(takers) and len(parts) > 1 else []

    def _made(self, place: Place) -> Link:
        line = self.after.lines[place]
        evidence = "nothing in the dump before could have become it"
        if line.op_name and (served := self.gone_op_names.get(line.op_name)):
            evidence += f". It has the metadata of {served[1]}, which the pass removed"
        if parts := self._combined(place):
            return Link(self.stage, place, "made", f"it combines {listed(parts)}", CERTAIN, self.stage)
        certainty = LIKELY if line.opcode in self.gone_opcodes else CERTAIN
        return Link(self.stage, place, "made", evidence, certainty, self.stage)

    def followed(self) -> dict[Place, Link]:
        kept = {place: self.links[earlier] for place, earlier in self.same.items()}
        return kept | {place: self._link(place) for place in self.new}


def _listing(stage: Stage, earlier: Listing | None) -> Listing:
    text = stage.text()
    listing = Listing(text, earlier)
    if {computation for computation, _ in listing.lines} != set(listing.roots) or "\nENTRY " not in text:
        raise InputError("this dump is damaged: expected an ENTRY, and a ROOT in each computation", str(stage.path))
    return listing


def trace(stages: Sequence[Stage]) -> dict[Place, Link]:
    """For each instruction of the last dump, the last link of its history."""
    before = _listing(stages[0], None)
    links = {place: Link(0, place, "made", "it is in the first dump", CERTAIN, 0) for place in before.lines}
    for number, stage in enumerate(stages[1:], 1):
        after = _listing(stage, before)
        if after.lines != before.lines:
            links = Transition(number, before, after, links).followed()
        before = after
    return links
