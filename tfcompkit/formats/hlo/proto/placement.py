"""The text of what says where an instruction runs and where it came from: shardings, groups and metadata."""

from collections.abc import Sequence
from typing import Any

from tfcompkit.formats.hlo.proto.messages import enum_name
from tfcompkit.formats.hlo.proto.values import braced, joined
from tfcompkit.ir.hlo import text

METADATA = (
    *("op_type", "op_name", "source_file", "source_line", "source_end_line", "source_column", "source_end_column"),
    *("deduplicated_name", "scheduling_name", "stack_frame_id"),
)


def as_text(string: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return string.decode(errors="surrogateescape") if isinstance(string, bytes) else string


def quoted(string: str | bytes) -> str:
    return text.quote(as_text(string)).replace("'", "\\'")


def metadata(proto: Any) -> str:
    values = {key: getattr(proto, key) for key in METADATA}
    written = [f"{key}={value if isinstance(value, int) else quoted(value)}" for key, value in values.items() if value]
    return braced(written, " ") if written else ""


def _iota(sizes: Sequence[int], order: Sequence[int]) -> str:
    return f"[{joined(sizes)}]T({joined(order)})" if len(sizes) > 1 else f"[{joined(sizes)}]"


def listed_groups(groups: Any) -> str:
    return braced(braced(group.replica_ids) for group in groups)


def iota_groups(proto: Any) -> str:
    devices = _iota(proto.iota_reshape_dims, proto.iota_transpose_perm)
    return f"[{proto.num_replica_groups},{proto.num_devices_per_group}]<={devices}"


def device_list(proto: Any) -> str:
    is_iota = proto.HasField("iota_replica_group_list")
    return iota_groups(proto.iota_replica_group_list) if is_iota else listed_groups(proto.replica_groups)


def mesh_groups(proto: Any) -> str:
    return f"{_mesh(proto.mesh)} {braced(_axes(proto.mesh, proto.axes))}"


def _mesh(mesh: Any) -> str:
    if not mesh.axes and len(mesh.device_ids) == 1:
        return f"single_device[device_id={mesh.device_ids[0]}]"
    axes = joined(f"'{axis.name}'={axis.size}" for axis in mesh.axes)
    iota = mesh.iota_transform
    is_in_order = list(mesh.device_ids) == sorted(mesh.device_ids) == list(range(len(mesh.device_ids)))
    if len(iota.reshape_dims) > 1:
        return f"mesh[{axes}], device_ids=({_iota(iota.reshape_dims, iota.transpose_perm)})"
    return f"mesh[{axes}]" if is_in_order else f"mesh[{axes}], device_ids=({joined(mesh.device_ids)})"


def _axes(mesh: Any, references: Any) -> list[str]:
    names = []
    for axis in references:
        part = f":({axis.sub_axis_info.pre_size}){axis.sub_axis_info.size}" if axis.HasField("sub_axis_info") else ""
        names.append(f"'{mesh.axes[axis.mesh_axis_index].name}'{part}")
    return names


def _named_sharding(proto: Any) -> str:
    mesh = proto.mesh
    parts = [_mesh(mesh)]
    dimensions = [_axes(mesh, one.axes) + ([] if one.is_closed else ["?"]) for one in proto.dim_shardings]
    kinds = {"replicated": proto.replicated_axes, "unreduced": proto.unreduced_axes, "manual": proto.manual_axes}
    if dimensions or any(kinds.values()):
        parts.append(f"[{joined((braced(axes, ', ') for axes in dimensions), ', ')}]")
    elif mesh.axes or not mesh.device_ids:
        parts.append("replicated")
    for kind, axes in kinds.items():
        reduction = enum_name(proto, "reduction_op").lower() if kind == "unreduced" and proto.reduction_op else ""
        if axes:
            parts.append(f"{kind}={reduction}{braced(_axes(mesh, axes), ', ')}")
    return braced(parts, ", ")


def sharding(proto: Any) -> str:
    if proto.HasField("named_sharding"):
        return _named_sharding(proto.named_sharding)
    kind = enum_name(proto, "type").lower()
    if kind == "tuple":
        return braced(map(sharding, proto.tuple_shardings), ", ")
    words = [kind]
    if kind == "maximal":
        words.append(f"device={joined(proto.tile_assignment_devices)}")
    elif kind == "other":
        iota = _iota(proto.iota_reshape_dims, proto.iota_transpose_perm)
        devices = joined(proto.tile_assignment_devices) or f"<={iota}"
        words = [f"devices=[{joined(proto.tile_assignment_dimensions)}]{devices}"]
    if proto.replicate_on_last_tile_dim:
        words.append("last_tile_dim_replicate")
    if proto.last_tile_dims:
        kinds = [enum_name(proto, "last_tile_dims", number).lower() for number in proto.last_tile_dims]
        words.append(f"last_tile_dims={braced(kinds, ', ')}")
    if proto.is_shard_group:
        words.append(f"shard_{enum_name(proto, 'shard_group_type').lower()} {proto.shard_group_id}")
    if sources := [metadata(source) or "{}" for source in proto.metadata]:
        words.append(f"metadata={sources[0] if len(sources) == 1 else braced(sources, ', ')}")
    return braced(words, " ")
