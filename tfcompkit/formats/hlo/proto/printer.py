"""From an HloModuleProto to its text. A proto refers to things by number, and the text by name."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

from tfcompkit.formats.hlo.proto import messages
from tfcompkit.formats.hlo.proto.attributes import Texts, attributes_of, frontend_attributes, json_or_quoted
from tfcompkit.formats.hlo.proto.placement import as_text, quoted
from tfcompkit.formats.hlo.proto.values import braced, joined, shape_of, value_of, value_text
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo import opcodes
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.hlo.text import Misfit, unused_name

T = TypeVar("T")
LOCAL_IDS = 2**32  # above these bits, an instruction's id may have its computation's
LAST = ("sharding", "frontend_attributes", "control-predecessors", "origin", "metadata", "backend_config")


def printed(data: str | bytes, kind: str, file: str) -> str:
    printer = Printer(messages.module_in(messages.decoded(data, kind, file)))
    try:
        return "".join(f"{line}\n" for line in printer.lines())
    except Misfit as misfit:
        raise InputError(f"in {printer.place} of this {kind}: {misfit.message}", file) from None
    except IndexError:
        raise InputError(f"in {printer.place} of this {kind}: expected each index to be in its table", file) from None


def _name(written: str | bytes) -> str:
    return re.sub(r"[^\w.-]", "_", as_text(written), flags=re.ASCII) or "_"


def _names(items: Sequence[Any], ids: Sequence[int]) -> dict[int, str]:
    """By id. Unlike the text, a proto may use a name twice."""
    if len(set(ids)) < len(ids):
        raise Misfit("expected each id to be used once")
    written = [_name(item.name) for item in items]
    taken = set(written)
    unclaimed = set(written)
    names = {}
    for number, name in zip(ids, written):
        names[number] = name if name in unclaimed else unused_name(f"{name}.{number}", taken)
        unclaimed.discard(name)
        taken.add(names[number])
    return names


def _found(table: Mapping[int, T], number: int, what: str) -> T:
    if number not in table:
        raise Misfit(f"expected {what} with the id {number}, but there is none")
    return table[number]


def _listed(texts: Texts) -> str:
    keys = [key for key in texts if key not in LAST] + [key for key in LAST if key in texts]
    return "".join(f", {key}={texts[key]}" for key in keys if texts[key])


def _callees(instruction: Any, names: list[str], operands: Sequence[Shape]) -> Texts:
    opcode = instruction.opcode
    if not names or opcode in ("async-update", "async-done"):
        return {}
    if opcode == "conditional" and not (operands and operands[0].element == "pred"):
        return {"branch_computations": braced(names, ", ")}
    keys = opcodes.CALLS.get(opcode, [()])[0]
    return dict(zip(keys, names)) if len(keys) == len(names) else {"called_computations": braced(names, ", ")}


def _devices_in(sharding: Any) -> int:
    in_mesh = math.prod(axis.size for axis in sharding.named_sharding.mesh.axes)
    return max(math.prod(sharding.tile_assignment_dimensions), in_mesh, *map(_devices_in, sharding.tuple_shardings))


class Printer:
    def __init__(self, module: Any) -> None:
        self.module = module
        self.place = "the header"  # what an error is about
        self.is_newer = messages.has_unknown_fields(module)
        self.computations: dict[int, str] = {}
        self.schedule = {entry.key: entry.value.instruction_ids for entry in module.schedule.sequences}
        self._shapes: dict[bytes, Shape] = {}

    def lines(self) -> Iterator[str]:
        module = self.module
        self.computations = _names(module.computations, [computation.id for computation in module.computations])
        _found(self.computations, module.entry_computation_id, "an entry computation")
        yield f"HloModule {_name(module.name)}{_listed(self.header())}"
        yield from self.tables()
        for computation in module.computations:
            yield from self.computation(computation)

    def shape(self, proto: Any) -> Shape:
        key = proto.SerializeToString()
        if key not in self._shapes:
            self._shapes[key] = shape_of(proto)
        return self._shapes[key]

    def unknown(self, message: Any, parts: Sequence[Any]) -> Texts:
        """A newer XLA's fields become attributes. Deeper down they could change what a known attribute means."""
        for part in parts:
            if numbers := messages.unknown_fields(part):
                problem = f"field {numbers[0]} of {part.DESCRIPTOR.name} is unknown or has an unknown value"
                raise Misfit(f"{problem}: expected what XLA 2.22 has. Dump with --xla_dump_hlo_as_text instead")
        return {f"unknown_field_{number}": "true" for number in messages.unknown_fields(message)}

    def header(self) -> Texts:
        module = self.module
        aliases = [
            f"{braced(one.output_shape_index)}: ({one.parameter_number}, {braced(one.parameter_shape_index)}, "
            f"{messages.enum_name(one, 'kind').lower().replace('_', '-')})"
            for one in module.input_output_alias.entries
        ]
        donors = [
            f"({one.parameter_number}, {braced(one.parameter_shape_index)})" for one in module.buffer_donor.entries
        ]
        texts = {
            "is_scheduled": "true" if module.HasField("schedule") else "",
            "input_output_alias": f"{{ {joined(aliases, ', ')} }}" if aliases else "",
            "buffer_donor": f"{{ {joined(donors, ', ')} }}" if donors else "",
        }
        if module.HasField("host_program_shape"):
            parameters = joined((self.shape(one).text for one in module.host_program_shape.parameters), ", ")
            texts["entry_computation_layout"] = (
                f"{{({parameters})->{self.shape(module.host_program_shape.result).text}}}"
            )
        counts = {"replica_count": module.device_assignment.replica_count, "num_partitions": self.partitions()}
        texts |= {key: str(count) for key, count in counts.items() if count > 1}
        texts["frontend_attributes"] = frontend_attributes(module.frontend_attributes)
        return texts | self.unknown(module, module.computations)

    def partitions(self) -> int:
        """The count is an option of the compiler, which a proto does not have. Its shardings tell it, if any do."""
        module = self.module
        shardings = [module.spmd_output_sharding, *module.spmd_parameters_shardings]
        for computation in module.computations:
            shardings += [one.sharding for one in computation.instructions if one.HasField("sharding")]
        return int(module.device_assignment.computation_count or max(map(_devices_in, shardings)))

    def tables(self) -> Iterator[str]:
        index = self.module.stack_frame_index
        keys = ("file_name_id", "function_name_id", "line", "end_line", "column", "end_column")
        tables = {
            "FileNames": map(quoted, index.file_names),
            "FunctionNames": map(quoted, index.function_names),
            "FileLocations": [
                braced((f"{key}={getattr(one, key)}" for key in keys), " ") for one in index.file_locations
            ],
            "StackFrames": [  # XLA prints a parent's number plus one
                f"{{file_location_id={one.file_location_id} parent_frame_id={one.parent_frame_id + 1}}}"
                for one in index.stack_frames
            ],
        }
        for title, rows in tables.items() if index.stack_frames else ():
            yield f"\n{title}"
            yield from (f"{number} {row}" for number, row in enumerate(rows, 1))

    def computation(self, computation: Any) -> Iterator[str]:
        title = self.place = self.computations[computation.id]
        ids = [instruction.id % LOCAL_IDS for instruction in computation.instructions]
        names = _names(computation.instructions, ids)
        by_id = dict(zip(ids, computation.instructions))
        root = computation.root_id % LOCAL_IDS
        _found(names, root, "a root")
        order = [number % LOCAL_IDS for number in self.schedule.get(computation.id, ids)]
        if sorted(order) != sorted(ids):
            raise Misfit("expected its schedule to have each instruction once")
        yield f"\n{'ENTRY ' if computation.id == self.module.entry_computation_id else ''}%{title} {{"
        above: dict[int, tuple[str, Shape]] = {}
        for number in order:
            self.place = f"{names[number]} in {title}"
            shape = self.shape(by_id[number].shape)
            call = self.instruction(by_id[number], above)
            yield f"  {'ROOT ' if number == root else ''}%{names[number]} = {shape.text} {call}"
            above[number] = f"%{names[number]}", shape
        thread = computation.execution_thread
        yield "}" if thread in ("", "main") else f"}}, execution_thread={quoted(thread)}"

    def instruction(self, instruction: Any, above: Mapping[int, tuple[str, Shape]]) -> str:
        def earlier(ids: Sequence[int]) -> list[tuple[str, Shape]]:
            return [_found(above, number % LOCAL_IDS, "an earlier instruction") for number in ids]

        unknown = self.unknown(instruction, [*messages.messages_within(instruction)]) if self.is_newer else {}
        operands = earlier(instruction.operand_ids)
        shapes = [shape for _, shape in operands]
        called = [f"%{_found(self.computations, n, 'a computation')}" for n in instruction.called_computation_ids]
        texts = attributes_of(instruction, shapes) | _callees(instruction, called, shapes) | unknown
        if predecessors := earlier(instruction.control_predecessor_ids):
            texts["control-predecessors"] = braced((name for name, _ in predecessors), ", ")
        payload = instruction.backend_config_payload
        if config := (self.module.payloads[payload.id] if payload.HasField("id") else payload.value):
            texts["backend_config"] = json_or_quoted(config)
        if instruction.opcode == "parameter":
            inside = str(instruction.parameter_number)
        elif instruction.opcode == "constant":
            inside = value_text(value_of(instruction.literal)) if instruction.HasField("literal") else "{...}"
        else:
            inside = joined((name for name, _ in operands), ", ")
        return f"{_name(instruction.opcode)}({inside}){_listed(texts)}"
