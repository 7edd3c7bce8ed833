"""How device propagation shows itself: a control for the device of whatever is selected."""

from tfcompkit.ir import queries
from tfcompkit.ir.op_types import FUNCTION
from tfcompkit.ir.placement import argument_devices, short_name
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.devices.result import Devices
from tfcompkit.view.editing import Control, Edit
from tfcompkit.view.lens import CONTROLS, lens_of

USUAL = ("/device:TPU:0", "/device:TPU:1", "/device:TPU:2", "/device:CPU:0")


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


CONTROLS["devices"] = _controls
DEVICES = lens_of(Devices)
