"""How device propagation shows itself: a colour for each TPU, and a control for the device of whatever is selected."""

from itertools import count

import numpy as np

from tfcompkit.explain.marks import HUES, Regions
from tfcompkit.ir import queries
from tfcompkit.ir.kernel import ints, where
from tfcompkit.ir.op_types import FUNCTION
from tfcompkit.ir.placement import argument_devices, short_name
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.devices.result import Devices, devices
from tfcompkit.view.editing import Control, Edit
from tfcompkit.view.lens import LEADS, Leads, Lens

USUAL = ("/device:TPU:0", "/device:TPU:1", "/device:TPU:2", "/device:CPU:0")
MOST_COMPARED = 500


def _regions(result: Devices) -> Regions:
    """A TPU's colour follows from its number, so that it outlasts edits. Any other device is grey."""
    kinds, names = list[int](), {0: ""}
    for name, is_tpu in zip(result._names, result._is_tpu):
        core = int(last) if (last := name.rpartition(":")[2][:6]).isdecimal() else 0
        first = 1 + core % (HUES - 1) if is_tpu else HUES
        kinds.append(next(kind for kind in count(first, HUES) if kind not in names))
        names[kinds[-1]] = ""
    kind = ints([*kinds, 0])[np.concatenate([result._final, result._given])]
    return Regions(
        kind, kind, [""] * (max(names) + 1), [(kind, short_name(name)) for kind, name in zip(kinds, result._names)]
    )


def _controls(thing: Op | Value) -> list[Control]:
    if isinstance(thing, Op):
        now, name = (
            thing.attrs.get("device", "") if "device" in queries.attribute_texts(thing.program, thing.index) else "",
            thing.name,
        )
    elif thing.structure.type_of(thing.structure.owner[thing.structure.home[thing.index]]) == FUNCTION:
        now, name = argument_devices(thing.program).get(thing.index, ""), thing.name
    else:
        return []
    known = [*USUAL, *argument_devices(thing.program).values(), *[str(now)] * bool(now)]
    options = {"none": ""} | {short_name(device): device for device in known}
    target = thing if isinstance(thing, Value) else name
    chosen = short_name(str(now)) if now else "none"
    return [
        Control(
            "device",
            "Device",
            "choice",
            chosen,
            lambda word: [Edit("with_device", (target, options[word] or None))],
            [*options],
        )
    ]


def _leads(result: Devices) -> Leads:
    rows = [*where(result._conflicts)[:LEADS].tolist(), *where(result._placed >= 0)[:LEADS].tolist()][:LEADS]
    return [(result.why(op).summary, [op]) for op in (Op(result.original, row) for row in rows)]


def _figures(result: Devices) -> dict[str, str]:
    ops = where(result._placed >= 0)[:MOST_COMPARED].tolist()
    found = {Op(result.original, op).name: short_name(result._name(result._placed[op])) for op in ops}
    return {"sweeps": str(result.sweeps), **found}


DEVICES = Lens(
    "devices",
    "Devices",
    Devices,
    devices,
    why=lambda result, things: result.why(things[0]) if len(things) == 1 else None,
    marks=lambda result: {"placed": result._placed >= 0, "conflict": result._conflicts},
    note=lambda result, op: short_name(result._name(result._final[op.index])),
    leads=_leads,
    controls=_controls,
    argument_controls=_controls,
    stages=Devices.stages,
    regions=_regions,
    figures=_figures,
    warnings=lambda result: result.warnings,
)
