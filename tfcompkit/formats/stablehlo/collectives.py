"""The rules for collectives, and for the ops that tell a device which one it is."""

import re
from collections.abc import Sequence

from tfcompkit.formats.stablehlo.arrays import Attribute, braced, flag, instruction, numbers
from tfcompkit.formats.stablehlo.lowering import Rule, Scope
from tfcompkit.formats.stablehlo.ops import Op
from tfcompkit.ir.hlo.inference import require
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.hlo.text import Misfit

ALONG_AXES = re.compile(r"mesh\s*=\s*@([\w.$]+),\s*axes\s*=(.*)", re.DOTALL)


def channel(op: Op) -> str | None:
    """Without one, a collective is among replicas."""
    return str(op.number("handle")) if op.number("handle", 0) > 0 else None


def pairs(op: Op) -> str:
    ids = op.numbers("source_target_pairs")
    require(len(ids) % 2 == 0, "expected pairs of devices in the attribute source_target_pairs")
    return braced(map(braced, zip(ids[::2], ids[1::2])))


def groups(scope: Scope, op: Op) -> str:
    """From the axes of a mesh, or from a matrix in which -1 pads the smaller groups."""
    if along := ALONG_AXES.search(op.text("replica_groups")):
        try:
            rows = scope.lowering.meshes[along[1]].groups(re.sub(r",\s*sub_axis_info\s*=\s*", ":", along[2]))
        except (ValueError, LookupError):
            raise Misfit("expected replica_groups to name a mesh of this module, and axes of that mesh") from None
    else:
        matrix = op.tensor("replica_groups")
        if matrix is None or matrix.ndim != 2 or len(op.numbers("replica_groups")) < len(matrix):
            raise Misfit("expected a matrix with a row for each group in the attribute replica_groups")
        rows = matrix
    return braced(braced(int(device) for device in row if device >= 0) for row in rows)


def collective(opcode: str, has_reducer: bool = False, **attributes: Attribute) -> Rule:
    def rule(scope: Scope, op: Op, operands: list[int]) -> Sequence[int]:
        texts = {key: attribute(op) for key, attribute in attributes.items()}
        if has_reducer:
            texts["to_apply"] = scope.computation(op.region(0), "reducer")
        return scope.instruction(opcode, operands, channel_id=channel(op), replica_groups=groups(scope, op), **texts)

    return rule


def all_to_all(scope: Scope, op: Op, operands: list[int]) -> Sequence[int]:
    """HLO's joins the pieces along the dimension that it split. For another, they are moved afterwards."""
    split = op.number("split_dimension")
    concat = op.number("concat_dimension")
    count = op.number("split_count")
    texts = {"channel_id": channel(op), "replica_groups": groups(scope, op), "dimensions": braced([split])}
    results = []
    for operand in operands:
        shape = scope.shape(operand)
        sizes = list(shape.dimensions)
        require(0 <= split < shape.rank and 0 <= concat < shape.rank, f"expected dimensions of {shape} in {op.name}")
        require(count > 0 and sizes[split] % count == 0, f"expected dimension {split} to split in {count}")
        value = scope.emit("all-to-all", [operand], shape, "", **texts)
        if split != concat:
            sizes[split] //= count
            pieces = scope.emit("reshape", [value], Shape(shape.element, (*sizes[:split], count, *sizes[split:])))
            order = [axis for axis in range(shape.rank + 1) if axis != split]
            order.insert(concat, split)
            moved = scope.emit("transpose", [pieces], dimensions=braced(order))
            sizes[concat] *= count
            value = scope.emit("reshape", [moved], Shape(shape.element, tuple(sizes)))
        results.append(value)
    return results


GLOBAL_IDS = flag("use_global_device_ids")
STABLEHLO: dict[str, Rule] = {
    "all_gather": collective("all-gather", dimensions=numbers("all_gather_dim"), use_global_device_ids=GLOBAL_IDS),
    "all_reduce": collective("all-reduce", has_reducer=True, use_global_device_ids=GLOBAL_IDS),
    "all_to_all": all_to_all,
    "collective_broadcast": collective("collective-broadcast"),
    "collective_permute": instruction("collective-permute", channel_id=channel, source_target_pairs=pairs),
    "partition_id": instruction("partition-id"),
    "reduce_scatter": collective(
        "reduce-scatter", has_reducer=True, dimensions=numbers("scatter_dimension"), use_global_device_ids=GLOBAL_IDS
    ),
    "replica_id": instruction("replica-id"),
}
RULES = {f"stablehlo.{name}": rule for name, rule in STABLEHLO.items()}
