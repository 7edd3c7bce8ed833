"""Within one TensorFlow block: which nodes a path joins, and which are on opposite branches of a Switch."""

import re
from functools import cached_property

from tfcompkit.ir import queries
from tfcompkit.ir.op_types import SOURCE
from tfcompkit.systems.execution.dependencies import ENTER, EXIT, MERGE, SWITCHES, Plans, data_operands

Guards = frozenset[tuple[int, int]]  # pairs of a Switch's selector, and the output that it must choose
Loops = tuple[tuple[str, bool], ...]  # the loops of the old kind around a node: name, and whether trips can overlap
NEVER: Guards = frozenset([(-1, 0), (-1, 1)])
THROUGH_A_MERGE = "the only path between them passes a Merge, which may take another input"
IN_OTHER_TRIPS = "only in different trips of their loop, which can run side by side"


def conflicting(guards: Guards) -> bool:
    return len(dict(guards)) < len(guards)


class Paths:
    """A set of nodes is the bits of an int, numbered from the block's first row."""

    def __init__(self, plans: Plans, block: int) -> None:
        self.plans, self.plan, self.structure = plans, plans.plan(block), plans.program.structure
        self.bit = {node: 1 << place for place, node in enumerate(self.plan.nodes)}
        self.types = {node: self.structure.type_of(node) for node in self.plan.nodes}
        self.has_loops = SOURCE in self.types.values()
        self.guards: dict[int, Guards] = {}
        self.loops: dict[int, Loops] = {}
        for node in self.plan.nodes:
            self.guards[node] = self._guards(node)
            self.loops[node] = self._loops(node)

    def _loops(self, node: int) -> Loops:
        around = max((self.loops.get(other, ()) for other in self._before(node)), key=len, default=())
        if self.types[node] != ENTER:
            return around[:-1] if self.types[node] == EXIT else around
        name = queries.attribute(self.plans.program, node, "frame_name", "")
        return (*around, (name, queries.attribute(self.plans.program, node, "parallel_iterations", 10) != 1))

    def _before(self, node: int) -> list[int]:
        return [*self.plans.sources(node, self.plan.inputs[node]), *self.plan.after[node]]

    def _selector(self, switch: int) -> tuple[int, int | None]:
        """The value that a Switch goes by, behind any Identity, and its value if it is a constant."""
        program, structure, value = self.plans.program, self.structure, data_operands(self.plans.program, switch)[1]
        while structure.definer[value] >= 0:
            op = self.plans.op_of(structure.definer[value])
            if structure.type_of(op) == "tf.Const":
                known = re.match(r"dense<(true|false)>", queries.attribute_texts(program, op).get("value", ""))
                return value, int(known[1] == "true") if known else None
            if structure.type_of(op) != "tf.Identity":
                break
            value = data_operands(program, op)[0]
        return value, None

    def guards_of(self, value: int) -> Guards:
        """What must hold for a value to be live."""
        node = int(self.structure.definer[value])
        guards = self.guards.get(node, frozenset())
        if self.types.get(node) not in SWITCHES:
            return guards
        (selector, known), output = self._selector(node), value - int(self.structure.results.lo[node])
        return guards | ({(selector, output)} if known in (None, output) else NEVER)

    def _guards(self, node: int) -> Guards:
        given = [self.guards_of(value) for value in self.plan.inputs[node]]
        if self.types[node] == MERGE:
            live = [
                guards
                for value, guards in zip(self.plan.inputs[node], given)
                if not conflicting(guards) and self.types.get(self.structure.definer[value]) != SOURCE
            ]
            return frozenset.intersection(*live) if live else NEVER
        if self.types[node] == EXIT:  # the loop's own selector has had both values by now
            switches = [other for other in self._before(node) if self.types.get(other) in SWITCHES]
            return self.guards[switches[0]] if switches else frozenset()
        return frozenset().union(*given, *(self.guards[other] for other in self.plan.after[node]))

    def can_run(self, node: int) -> bool:
        return not conflicting(self.guards[node])

    def exclusive(self, one: int, other: int) -> bool:
        return conflicting(self.guards[one] | self.guards[other])

    def repeats(self, node: int) -> bool:
        return bool(self.loops[node])

    def has_one_live_input(self, merge: int) -> bool:
        given = [self.guards_of(value) for value in data_operands(self.plans.program, merge)]
        return self.plans.is_loop_head(merge) or all(conflicting(a | b) for k, a in enumerate(given) for b in given[:k])

    @cached_property
    def _above(self) -> dict[int, int]:
        """Per node: those from which a path leads to it, also round a loop."""
        above, before = dict.fromkeys(self.plan.nodes, 0), None
        while above != before:
            before = dict(above)
            for node in self.plan.nodes:
                for other in (*self._before(node), *[self.plans.sink_of.get(node)] * (self.types[node] == SOURCE)):
                    above[node] |= above[other] | self.bit[other] if other in above else 0
            before = before if self.has_loops else above
        return above

    @cached_property
    def _surely_above(self) -> dict[int, int]:
        """Per node: those that, if they run, have finished before it starts. A Merge waits for one input only."""
        above: dict[int, int] = {}
        for node in self.plan.nodes:
            is_choice = self.types[node] == MERGE and not self.plans.is_loop_head(node)
            above[node] = -1 if is_choice else 0
            for value in self.plan.inputs[node] if is_choice else ():
                guards, source = self.guards_of(value), int(self.structure.definer[value])
                excluded = sum(self.bit[other] for other in above if conflicting(self.guards[other] | guards))
                above[node] &= excluded | (above[source] | self.bit[source] if source in above else 0)
            for other in self.plan.after[node] if is_choice else self._before(node):
                above[node] |= above[other] | self.bit[other]
        return above

    def _may_overlap_trips(self, one: int, other: int) -> bool:
        """Whether a loop can run one of two nodes for a later trip before it has run the other for this one."""
        if not any(a == b and b[1] for a, b in zip(self.loops[one], self.loops[other])):
            return False
        return not (self._above[one] & self.bit[other] and self._above[other] & self.bit[one])

    def doubt(self, one: int, other: int, since: int = -1) -> str | None:
        """None if two nodes cannot come in either order. Otherwise the empty text, or what speaks against it.

        `other` may do its part at any time after the node `since`, if that is one of this block.
        """
        doubt = None if one == other else self._doubt_in_one_trip(one, other, since)
        return IN_OTHER_TRIPS if doubt is None and self._may_overlap_trips(one, other) else doubt

    def _doubt_in_one_trip(self, one: int, other: int, since: int) -> str | None:
        if self.exclusive(one, other):
            return None
        if (
            since in self.bit
            and one != since
            and not (self._above[since] & self.bit[one] or self._above[one] & self.bit[other])
        ):
            return ""
        if not (self._above[one] & self.bit[other] or self._above[other] & self.bit[one]):
            return ""
        if MERGE not in self.types.values() or self.repeats(one) or self.repeats(other):
            return None
        is_sure = self._surely_above[one] & self.bit[other] or self._surely_above[other] & self.bit[one]
        return None if is_sure else THROUGH_A_MERGE
