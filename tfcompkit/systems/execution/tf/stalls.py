"""Who waits for whom in a TensorFlow run, and which control edges are to blame."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from tfcompkit.explain.why import counted, listed
from tfcompkit.ir.op_types import SOURCE
from tfcompkit.ir.views import Op, op_at
from tfcompkit.systems.effects import meetings
from tfcompkit.systems.execution.machine import Change, Stall
from tfcompkit.systems.execution.tf import collectives, state
from tfcompkit.systems.execution.tf.collectives import Member
from tfcompkit.systems.execution.tf.context import Context, Iteration
from tfcompkit.systems.execution.tf.nodes import Node
from tfcompkit.systems.execution.tf.rule import Executor


class Need(NamedTuple):
    """A node that waits for one of the `givers` to run. `hopeless` says why that would be of no use, if so."""

    context: Context
    node: Node
    words: str
    givers: Sequence[int]
    hopeless: str = ""
    may_be_elsewhere: bool = False


class Waiting:
    def __init__(self, machine: Executor) -> None:
        self.machine = machine
        self.program = machine.program
        self.setting = machine.setting
        self.members = collectives.waiting(machine.store)
        takers = [task for tasks in machine.takers.values() for task in tasks]
        needs = [self._of_taker(*task) for task in takers if not machine.store.is_possible(machine.pending(*task))]
        needs += map(self._of_member, self.members)
        self.needs = sorted(needs, key=lambda need: (*need.context.place, need.node.row))

    # What each node needs.

    def _of_taker(self, context: Context, node: Node) -> Need:
        program = self.program
        call = self.machine.pending(context, node)
        if node.type not in meetings.RECVS:
            givers = [op.index for op in program.ops if state.ENQUEUE.fullmatch(op.type.removeprefix("tf."))]
            return Need(context, node, f"a batch on embedding queue {state.ordinal(call)}", givers)
        givers = meetings.sends(program).get(meetings.transfer_key(program, node.op), [])
        need = Need(context, node, f"a Send of {node.attributes.get('tensor_name', '')!r}", givers)
        if not givers:
            name = node.attributes.get("tensor_name", "")
            namesakes = [ops[0] for key, ops in meetings.sends(program).items() if key[0] == name]
            hopeless = f"{Op(program, namesakes[0])} names other devices" if namesakes else ""
            return need._replace(hopeless=hopeless, may_be_elsewhere=not namesakes)
        for sent in self._sent.get(meetings.transfer_key(program, node.op), ()):
            if _frames(sent) != _frames(context.iteration):
                apart = f"{Op(program, givers[0])} sent it {_where(sent)}, and the Recv is {_where(context.iteration)}"
                return need._replace(hopeless=apart)
        return need

    @cached_property
    def _sent(self) -> dict[tuple[str, ...], list[Iteration]]:
        found: dict[tuple[str, ...], list[Iteration]] = {}
        for cell in self.machine.store.cells:
            if cell[0] == "tensor":
                found.setdefault(cell[1], []).append(cell[2])
        return found

    def _of_member(self, member: Member) -> Need:
        program = self.program
        instance = member.instance
        joined = [other for other in self.members if other.instance == instance]
        everywhere = meetings.collectives(program)
        in_group = [op for op, keys in everywhere.items() if keys.group_key in (None, instance.group)]
        alike = [op for op in in_group if everywhere[op].instance_key in (None, instance.key)]
        present = {other.node.op for other in joined}
        givers = [op for op in meetings.partners(program).get(member.node.op, alike) if op not in present]
        lacking = member.size - len({other.device for other in joined})
        who = listed(Op(program, op) for op in givers) if len(givers) == lacking else counted(lacking, "more device")
        is_short = not givers and len({meetings.device_of(program, op) for op in in_group}) < member.size
        hopeless = next(filter(None, (self._misfit(member, other, givers, is_short) for other in self.members)), "")
        return Need(member.context, member.node, f"{who} to join {instance}", givers, hopeless, is_short)

    def _misfit(self, member: Member, other: Member, givers: Sequence[int], is_short: bool) -> str:
        """Why another op that waits cannot be this one's partner, if it seems to be meant as that."""
        op = Op(self.program, other.node.op)
        own = member.instance
        if other is member or other.instance.group != own.group:
            return ""
        if other.instance.key != own.key:
            return "" if givers or is_short else f"{op} has joined {other.instance} instead"
        if _frames(other.instance.frames) != _frames(own.frames):
            return f"{op} is {_where(other.instance.frames)}, and this op {_where(own.frames)}"
        is_twin = other.device == member.device and other.instance == own
        return f"{op} is on the same device as this op" if is_twin and not givers else ""

    # What stands in the way.

    def stalls(self) -> list[Stall]:
        """Whether a wait is for good is told only once nothing can move."""
        is_stuck = not self.machine.agenda.moves
        found = []
        for need in self.needs:
            stall = Stall(need.node.device, need.node.op, need.context.trips, need.words, [], "", need.may_be_elsewhere)
            found.append(self._explained(stall, need) if is_stuck else stall)
        return found

    def _explained(self, stall: Stall, need: Need) -> Stall:
        if need.hopeless:
            return stall._replace(absent=need.hopeless)
        if not need.givers:
            return stall._replace(absent="there is none in the program")
        if path := self._blocked_path(need):
            return stall._replace(on=[self._places[path[0]]])
        return stall._replace(absent=f"{Op(self.program, need.givers[0])} does not run, or has run already")

    @cached_property
    def _places(self) -> dict[int, int]:
        """Of each node's earliest need."""
        return {need.node.row: place for place, need in reversed([*enumerate(self.needs)])}

    def _blocked_path(self, need: Need) -> list[int]:
        """A shortest path of nodes from one that waits to a giver."""
        structure = self.program.structure
        starts = [structure.node(op) for op in need.givers]
        next_on_path = dict.fromkeys(starts, -1)
        pending = list(next_on_path)
        for node in pending:
            if node in self._places:
                path = [node]
                while next_on_path[path[-1]] >= 0:
                    path.append(next_on_path[path[-1]])
                return path
            for other in self._before(node):
                if other not in next_on_path:
                    next_on_path[other] = node
                    pending.append(other)
        return []

    def _before(self, node: int) -> list[int]:
        """What a node waits for in its block or in the trip before, and what runs that block."""
        structure = self.program.structure
        found = list(self.setting.callers.get(int(structure.ops.block[node]), ()))
        if node in self.setting.nodes:
            found += self.setting.plans.predecessors(node)
            if structure.type_of(node) == SOURCE:
                found.append(int(self.program.graph.partner[node]))
        return found

    def changes(self, place: int) -> Iterator[Change]:
        """Edits that free the giver for one need from a node that it waits for, which may then wait for it."""
        path = self._blocked_path(self.needs[place])
        blocks = self.program.structure.ops.block
        for before, after in pairwise(path):
            first = op_at(self.program, before)
            if first not in op_at(self.program, after).control_inputs:
                continue
            giver = next(node for node in reversed(path) if blocks[node] == blocks[after])
            waiting = [op_at(self.program, node) for node in sorted(self._ancestors(giver))]
            cuts = [("without_control_edge", (first.name, op.name)) for op in waiting if first in op.control_inputs]
            yield *cuts, ("with_control_edge", (op_at(self.program, giver).name, first.name))
            yield tuple(cuts)

    def _ancestors(self, node: int) -> set[int]:
        """In its own block, itself included."""
        found = {node}
        pending = [node]
        while pending:
            new = set(self.setting.plans.predecessors(pending.pop())) - found
            found |= new
            pending += new
        return found


def _frames(iteration: Iteration) -> list[str | None]:
    return [frame for frame, _ in iteration]


def _where(iteration: Iteration) -> str:
    if not iteration:
        return "outside any loop"
    frame = iteration[-1][0]
    return "in a While" if frame is None else f"in the frame {frame!r}"
