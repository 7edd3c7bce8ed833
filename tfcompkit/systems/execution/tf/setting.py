"""All that is fixed for the runs of one TensorFlow program with one set of options."""

from functools import cache, cached_property, partial

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import row
from tfcompkit.ir.draft import without_collection
from tfcompkit.ir.op_types import ENTER, MERGE, SOURCE
from tfcompkit.ir.program import Program
from tfcompkit.systems.effects import meetings
from tfcompkit.systems.execution.options import Options
from tfcompkit.systems.execution.plans import variables
from tfcompkit.systems.execution.plans.dependencies import (
    SWITCHES,
    Plan,
    Plans,
    blocks_run,
    data_operands,
    data_results,
)
from tfcompkit.systems.execution.plans.paths import Paths
from tfcompkit.systems.execution.races.accesses import visits
from tfcompkit.systems.execution.races.rule import contended
from tfcompkit.systems.execution.tf import state
from tfcompkit.systems.execution.tf.context import Context
from tfcompkit.systems.execution.tf.evaluator import Evaluator
from tfcompkit.systems.execution.tf.feeds import Feeds
from tfcompkit.systems.execution.tf.nodes import Code, Node, control_output

CONTROL_FLOW = (*SWITCHES, MERGE, ENTER)


class Setting:
    @without_collection()
    def __init__(self, program: Program, options: Options) -> None:
        self.program = program
        self.options = options
        self.plans = Plans(program, options.fetches)
        self._devices = queries.attribute_column(program, program.structure.rows, "device", "")
        self.callers = self._callers()
        self.lanes = self._lanes()
        self.feeds = Feeds(self.plans, options)
        self.evaluator = Evaluator(program, options, self.feeds)
        self.nodes: dict[int, Node] = {}  # of the blocks that have been run
        self.code = cache(self._code)
        self._paths = cache(partial(Paths, self.plans))

    @cached_property
    def contended(self) -> set[int]:
        return contended(visits(self.plans))

    def is_racy_merge(self, merge: Node) -> bool:
        """Whether two of its inputs may be live."""
        block = int(self.program.structure.ops.block[merge.row])
        return not merge.is_loop_head and not self._paths(block).has_one_live_input(merge.row)

    def _name(self, op: int) -> str:
        return self.program.structure.type_of(op).partition(".")[2]

    def device(self, context: Context, node: Node) -> str:
        """An op that names none is on that of the nearest call around it."""
        callers = [self.nodes[inner.node] for inner in context.nesting() if inner.frame is None]
        return next((str(self._devices[one.op]) for one in (node, *callers) if self._devices[one.op]), "")

    def _callers(self) -> dict[int, list[int]]:
        """For each block that may run, the nodes that run it."""
        callers: dict[int, list[int]] = {self.plans.top: []}
        pending = [self.plans.top]
        for block in pending:
            for node in self.plans.plan(block).nodes:
                for inner in blocks_run(self.program, self.plans.op_of(node)):
                    if inner not in callers:
                        pending.append(inner)
                    callers.setdefault(inner, []).append(node)
        return callers

    def _lanes(self) -> list[str]:
        """The devices of the stateful ops that may run, and then those on which there are only plain moves."""
        stateful: set[str] = set()
        plain: set[str] = set()
        for block in self.callers:
            ops = [*map(self.plans.op_of, self.plans.plan(block).nodes)]
            stateful.update(str(self._devices[op]) for op in ops if self._is_stateful(op))
            if any(self.program.structure.type_of(op) in CONTROL_FLOW for op in ops):
                plain.update(str(self._devices[op]) for op in ops)
        if min(stateful, default="").endswith("CPU:0"):
            plain.discard("")  # an op that names no device goes to the first lane
        return [*sorted(stateful), *sorted(plain - stateful)] or [""]

    def _is_stateful(self, op: int) -> bool:
        return state.is_stateful(self._name(op)) or self.program.structure.type_of(op) in meetings.COLLECTIVES

    def _enters(self, nodes: list[Node]) -> dict[int, list[int]]:
        """Once a graph is partitioned, each device has an executor, and so frames, of its own."""
        enters = [node for node in nodes if node.type == ENTER]
        is_partitioned = enters and all(
            self.nodes[other].device == node.device for node in nodes for other in self.plans.predecessors(node.row)
        )
        frames: dict[tuple[str, int], list[int]] = {}
        for node in enters:
            frame = node.attributes.get("frame_name", ""), node.device if is_partitioned else 0
            frames.setdefault(frame, []).append(node.row)
        return {enter: rows for rows in frames.values() for enter in rows}

    @without_collection()
    def _code(self, block: int) -> Code:
        plan = self.plans.plan(block)
        nodes = []
        users: dict[int, list[Node]] = {}
        for place in (*plan.nodes, plan.end):
            after = plan.after[place] if place != plan.end else []  # a block ends only once all its nodes have anyway
            awaited = dict.fromkeys([*plan.inputs[place], *map(control_output, after)])
            node = self.nodes[place] = self._node(plan, place, frozenset(awaited))
            nodes.append(node)
            for value in awaited:
                users.setdefault(value, []).append(node)
        return Code(
            arguments=row(self.program.structure.arguments, block).tolist(),
            outer=[value for value in users if value >= 0 and not self.plans.sources(plan.end, [value])],
            roots=[node for node in nodes if not node.awaited and node.type != SOURCE],
            users=users,
            enters=self._enters(nodes[:-1]),
            end=nodes[-1],
        )

    def _node(self, plan: Plan, place: int, awaited: frozenset[int]) -> Node:
        program = self.program
        structure = program.structure
        op = self.plans.op_of(place)
        name = self._name(op)
        is_end = place == plan.end
        operands = plan.returned if is_end else data_operands(program, op)
        results = data_results(program, place)
        texts = queries.attribute_texts(program, op) if name != "Const" else {}
        attributes = {key: structure.lineage.decode(text) for key, text in texts.items()}
        attributes |= {"results": len(results), "result_dtype": self.evaluator.dtype(results[0]) if results else None}
        blocks = [] if is_end or name in self.options.ops else blocks_run(program, op)
        handles = [value for value in operands if structure.is_resource[value] and not blocks]
        is_stateful = self._is_stateful(op)
        if handles and not is_stateful:
            is_stateful = any(value in handles for value, _ in variables.touched(program, op))
        device = str(self._devices[op])
        return Node(
            row=place,
            op=op,
            type=structure.type_of(op),
            name=name,
            operands=operands,
            results=results,
            awaited=awaited,
            attributes=attributes,
            dtypes=tuple(map(self.evaluator.dtype, operands)),
            blocks=blocks,
            device=self.lanes.index(device) if device in self.lanes else 0,
            is_stateful=is_stateful,
            is_end=is_end,
            is_loop_head=structure.type_of(op) == MERGE and self.plans.is_loop_head(place),
            runs_when_dead=name == "ControlTrigger" or structure.type_of(op) in meetings.SENDS | meetings.RECVS,
        )
