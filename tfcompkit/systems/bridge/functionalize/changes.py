"""Does a functionalized graph still do what the original did? Its pure nodes do, so it comes down to the stateful ones.

Each must run as often as it did, after all that it ran after, and only for the fetches that it ran for. A set of
stateful nodes is held as an integer, with a bit for each.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from tfcompkit.formats.graphdef.graphs import Node
from tfcompkit.systems.bridge.functionalize.conversion import Conversion
from tfcompkit.systems.bridge.functionalize.graph import (
    READS,
    has_effect,
    role,
    sources_of,
)


def upstream(sources: Mapping[str, Sequence[str]], bits: Mapping[str, int]) -> dict[str, int]:
    """For each node, the stateful nodes that it depends on, with itself."""
    found = {name: bits.get(name, 0) for name in sources}
    has_grown = True
    while has_grown:  # once, and again for what goes round a loop
        has_grown = False
        for name, others in sources.items():
            old = found[name]
            for other in others:
                found[name] |= found[other]
            has_grown |= found[name] != old
    return found


def outlasts_the_step(node: Node) -> bool:
    """Making a handle changes nothing, and a TensorArray or a Stack is gone once its step has ended."""
    makes_handle = "resource" in node.kind.outputs and "resource" not in node.kind.inputs
    return has_effect(node) and not makes_handle and not node.op.startswith(("TensorArray", "Stack"))


class Comparison:
    def __init__(self, old: Sequence[Node], new: Sequence[Node], conversion: Conversion) -> None:
        self.old = old
        self.conversion = conversion
        self.stateful = [node for node in old if has_effect(node) or node.op in READS]
        self.bits = {node.name: 1 << place for place, node in enumerate(self.stateful)}
        self.effects = sum(self.bits[node.name] for node in self.stateful if has_effect(node))
        self.lasting = sum(self.bits[node.name] for node in self.stateful if outlasts_the_step(node))
        self.copies = Counter[str]()
        self.waited_for: dict[str, int] = {}  # by stateful node: what is done before every copy of it
        self.needs_now = self._walk(new, 0)

    def _walk(self, nodes: Sequence[Node], done_before: int) -> dict[str, int]:
        """For each node of the new graph, or of a function made for it: what is done by the time that it is."""
        done: dict[str, int] = {}
        for node in nodes:
            start = done_before
            for source in sources_of(node):
                start |= done[source]
            done[node.name] = start
            if node.name in self.conversion.bodies:
                for body in self.conversion.bodies[node.name]:  # a loop's condition comes before its body
                    for inner in self._walk(body, done[node.name] if node.op == "While" else start).values():
                        done[node.name] |= inner
            elif node.name in self.bits:
                self.copies[node.name] += 1
                self.waited_for[node.name] = start & self.waited_for.get(node.name, start)
                done[node.name] |= self.bits[node.name]
        return done

    def _first(self, members: int) -> Node:
        """The node of the lowest bit."""
        return self.stateful[(members & -members).bit_length() - 1]

    def _order_before(self) -> dict[str, int]:
        """Within one trip of a loop, a node does not follow those of the trip before. An Exit follows them all."""
        loop_ends = {node.name for node in self.old if role(node) == "NextIteration"}
        sources = {node.name: [name for name in sources_of(node) if name not in loop_ends] for node in self.old}
        for name, ends in self.conversion.back_edges.items():
            sources[name] += ends
        return upstream(sources, self.bits)

    def report(self) -> None:
        order = self._order_before()
        kept = sum(self.bits[name] for name in self.copies)
        for node in self.stateful:
            is_settled = not has_effect(node) and not self.effects & ~order[node.name]  # every write comes before it
            if self.copies[node.name] > 1 and not is_settled:
                what = f"{node.name} ({node.op}) is copied into each function that needs it"
                self.conversion.warn("duplicated", node, f"{what}, so it can run more than once")
            if node.name in self.copies:
                conflicting = kept if has_effect(node) else kept & self.effects
                if lost := order[node.name] & conflicting & ~self.waited_for[node.name] & ~self.bits[node.name]:
                    what = f"{node.name} no longer waits for {self._first(lost).name}"
                    self.conversion.warn("control", node, f"{what}, as a control edge between them is dropped")
        self._report_fetches(kept)

    def _report_fetches(self, kept: int) -> None:
        """A Session runs only what its fetches need, but an If or a While runs whole."""
        needs = upstream({node.name: sources_of(node) for node in self.old}, self.bits)
        needs_now = {}
        for node in self.old:
            name, _ = self.conversion.moved.get(node.name, (node.name, 0))
            if name in self.needs_now and node.name not in self.conversion.bodies:
                needs_now[node.name] = self.needs_now[name]
        results = [node.name for node in self.old if node.op == "_Retval" and node.name in needs_now]
        if results or self.conversion.function_name:
            steps = {"the results": results}
        else:
            steps = {name: [name] for name in needs_now}
        for purpose, fetches in steps.items():
            then = now = 0
            for name in fetches:
                then |= needs[name]
                now |= needs_now[name]
            gained = now & ~then & self.lasting
            if gained and not self.conversion.function_name:
                effect = self._first(gained)
                what = f"{effect.name} ({effect.op}) did not run for {purpose}"
                self.conversion.warn("forced", effect, f"{what}, and now does, as an If or a While runs whole")
            if lost := then & ~now & kept & self.effects:
                effect = self._first(lost)
                what = f"{effect.name} ({effect.op}) no longer runs for {purpose}"
                self.conversion.warn("control", effect, f"{what}, as a control edge is dropped")


def report_changes(old: Sequence[Node], new: Sequence[Node], conversion: Conversion) -> None:
    if any(map(has_effect, old)):
        Comparison(old, new, conversion).report()
