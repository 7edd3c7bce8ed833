"""One execution of an op, with what it does to the variables and the queues."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfcompkit.ir.errors import InputError
from tfcompkit.ir.views import Op
from tfcompkit.systems.effects import meetings
from tfcompkit.systems.execution.machine import Machine
from tfcompkit.systems.execution.plans import sharing, variables
from tfcompkit.systems.execution.tf import buffers, state
from tfcompkit.systems.execution.tf.buffers import Shared, is_reference
from tfcompkit.systems.execution.tf.context import Context
from tfcompkit.systems.execution.tf.nodes import Node
from tfcompkit.systems.execution.tf.setting import Setting
from tfcompkit.systems.execution.tf.state import Handle, Store
from tfcompkit.systems.execution.values import DEAD, Dead, Skipped, Stop, is_array


@dataclass(slots=True)
class Launch:
    machine: Machine
    setting: Setting
    store: Store
    node: Node
    context: Context
    inputs: Mapping[int, Any]

    def operands(self) -> list[Any]:
        """An op that is given a reference where it wants a tensor gets the variable's buffer. Those whose elements it
        looks at are read now."""
        program = self.machine.program
        node = self.node
        found = [self.inputs.get(value, DEAD) for value in node.operands]
        if not any(map(buffers.in_a_buffer, found)):
            return found
        touched = variables.touched(program, node.op)
        for place, value in enumerate(node.operands):
            is_read = (value, False) in touched and place not in variables.written_references(node.type)
            if is_read and is_reference(found[place]):
                found[place] = buffers.share(self.store, found[place])
        for place in sharing.looked_at(program, node.op):
            if type(found[place]) is Shared:
                self.read(found[place])
        return found

    def read(self, shared: Shared) -> Any:
        value = buffers.contents(self.store, shared)
        self.machine.meet([value])
        self._note("read", value, shared.variable.name)
        return value

    def merge(self, live: Sequence[int], choice: int | None) -> list[Any]:
        """A Merge gives a live input, and its place."""
        operands = self.operands()
        if choice is None:
            choice = live[0]
        else:
            self._note("read", buffers.contents(self.store, operands[choice]), f"input {choice}")
        return [operands[choice], np.int32(choice)]

    def compute(self) -> Sequence[Any] | Dead:
        node = self.node
        has_dead_input = node.runs_when_dead and any(data is DEAD for data in self.inputs.values())
        if has_dead_input and node.type in meetings.RECVS:  # it takes what was sent, and drops it
            self._on_store([])
            return DEAD
        given = [DEAD] if has_dead_input else self.operands()
        operands = [buffers.contents(self.store, data) for data in given]
        if node.op in sharing.near_sends(self.machine.program):
            operands = given
        is_users_own = node.name in self.machine.options.ops
        updates = any(map(is_reference, operands)) and variables.touched(self.machine.program, node.op)
        if node.is_stateful or updates:
            is_built_in = state.is_stateful(node.name) and not is_users_own
            return self._on_store(operands) if is_built_in else self._on_values(operands)
        results = self.setting.evaluator.results(node, operands)
        if any(type(data) is Shared for data in given) and not is_users_own:
            return buffers.forwarded(self.machine.program, node, given, operands, results)
        return results

    def _on_store(self, operands: Sequence[Any]) -> Sequence[Any] | Dead:
        node = self.node
        try:
            old = self.store.peek(operands[0]) if node.name == "Assign" else None
            results, kind, value, link = self.store.do(node.call(operands, self.context), len(node.results))
        except IndexError:  # a GraphDef's main graph may leave inputs out
            raise Stop("fails", "it has too few operands") from None
        except InputError:
            raise
        except (ValueError, TypeError) as error:
            raise Stop("fails", f"its operands do not fit its variable: {error}") from None
        if node.name == "Assign":
            buffers.note_assign(self.store, operands[0], old, sharing.may_replace_buffer(self.machine.program, node.op))
        value = buffers.contents(self.store, value)
        self.machine.meet([*operands, value])
        self._note(kind, value, link)
        if kind == "send" and value is DEAD:  # its Recv gives a dead value, but is not dead itself
            return DEAD
        if kind == "received" and any(map(is_array, results)):
            return list(map(self.setting.evaluator.cast, results, node.results))
        return results

    def _on_values(self, operands: Sequence[Any]) -> Sequence[Any]:
        """An op with no semantics of ours gets its variables' values. What it may have written is no longer known."""
        program = self.machine.program
        node = self.node
        values = [self.store.read(data) if type(data) is Handle else data for data in operands]
        results = self.setting.evaluator.results(node, values)
        self.machine.meet([*values, *results])
        touched = variables.touched(program, node.op)
        written = []
        for value, handle in zip(node.operands, operands):
            if type(handle) is Handle:
                writes = (value, True) in touched
                if writes:
                    self.store.write(handle, Skipped(node.op, f"what {Op(program, node.op)} wrote"))
                    written.append(handle)
                self._note("write" if writes else "read", self.store.peek(handle), handle.name)
        references = list(filter(is_reference, written))
        if references and node.results and variables.is_reference(program, node.results[0]):
            return [references[0], *results[1:]]
        return results

    def _note(self, kind: str, value: Any, link: Hashable) -> None:
        self.machine.note(self.node.device, self.node.op, kind, self.context.trips, value, link)
