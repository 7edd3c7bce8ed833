"""Device names, which may leave parts open, and the set of devices that they choose from."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from tfcompkit.ir.errors import InputError
from tfcompkit.ir.placement import device_parts, short_name

MOST_DEVICES = 4096
XLA_TYPES = ("TPU", "XLA_CPU", "XLA_GPU")
NUMBERS = {
    "replica": re.compile(r"/replica:(\d{1,9})"),
    "task": re.compile(r"/task:(\d{1,9})"),
    "id": re.compile(r"/(?:device:[^/:]+|cpu|gpu|CPU|GPU):(\d{1,9})"),
}


class DeviceName(NamedTuple):
    """A part that is None is left open. A device itself has every part."""

    job: str | None = None
    replica: int | None = None
    task: int | None = None
    type: str | None = None
    id: int | None = None

    def agrees_with(self, other: "DeviceName") -> bool:
        return all(mine is None or theirs is None or mine == theirs for mine, theirs in zip(self, other))

    def filled_from(self, other: "DeviceName") -> "DeviceName":
        parts: list[Any] = [theirs if mine is None else mine for mine, theirs in zip(self, other)]
        return DeviceName(*parts)

    @property
    def host(self) -> "DeviceName":
        return self._replace(type=None, id=None)

    @property
    def short(self) -> str:
        """Such as "CPU:1", or "worker/0/GPU:1"."""
        return _short(self)

    def __str__(self) -> str:
        return _full(self)


ANYWHERE = DeviceName()
FIRST_CPU = DeviceName("localhost", 0, 0, "CPU", 0)
GivenDevices = int | Iterable[str] | None


@lru_cache(maxsize=MOST_DEVICES)
def _full(device: DeviceName) -> str:
    parts = [f"/{key}:{part}" for key, part in zip(device._fields[:3], device) if part is not None]
    if device.type or device.id is not None:
        parts.append(f"/device:{device.type or '*'}:{'*' if device.id is None else device.id}")
    return "".join(parts)


@lru_cache(maxsize=MOST_DEVICES)
def _short(device: DeviceName) -> str:
    return short_name(str(device))


@lru_cache(maxsize=MOST_DEVICES)
def parsed(text: str) -> DeviceName | None:
    """None if TensorFlow cannot read it."""
    words = device_parts("" if text == "/" else text)
    if words is None:
        return None
    parts: dict[str, Any] = {key: word for key, word in words.items() if word != "*"}
    for key, pattern in NUMBERS.items():
        if found := pattern.findall(text):
            parts[key] = int(found[-1])
    return DeviceName(**parts)


def _implied(requests: Iterable[DeviceName]) -> list[DeviceName]:
    """Every device that is asked for, and a CPU on each host. A name without a job is on each host that fits it."""
    names = sorted(set(requests), key=lambda name: (name.job is None, str(name)))
    hosts = {name.filled_from(FIRST_CPU).host for name in names if name.job}
    first_job = DeviceName(names[0].job) if names else ANYWHERE
    devices = []
    for name in [*names, ANYWHERE]:
        fitting = [host for host in hosts if host.agrees_with(name)] or [name.host.filled_from(first_job)]
        found = [name.filled_from(host).filled_from(FIRST_CPU) for host in fitting]
        hosts.update(device.host for device in found)
        devices += found
    return devices


def _given(text: object) -> DeviceName:
    name = None
    if isinstance(text, str) and text:
        name = parsed(text if text.startswith("/") else f"/device:{text.strip().upper()}")
    if name is None or name.type is None:
        raise InputError(f"{text!r} is not a device: expected a name such as 'CPU:1' or '/job:ps/task:0/device:CPU:0'")
    return name.filled_from(FIRST_CPU)


def device_set(given: GivenDevices, requests: Iterable[DeviceName]) -> list[DeviceName]:
    """From a number of CPUs or a list of names, or else from what the program asks for."""
    if given is None:
        devices = _implied(requests)
    elif isinstance(given, Iterable):
        devices = [_given(text) for text in (given.split(",") if isinstance(given, str) else given)]
    elif type(given) is int:
        devices = [FIRST_CPU._replace(id=number) for number in range(min(given, MOST_DEVICES + 1))]
    else:
        raise InputError(f"devices={given!r} gives no devices: expected a number of CPUs, or a list of names")
    if not 0 < len(set(devices)) <= MOST_DEVICES:
        raise InputError(f"expected from 1 to {MOST_DEVICES:,} devices")
    return sorted(set(devices))


def preference(device: DeviceName) -> tuple[bool, bool, str]:
    """The placer's order: a GPU before a CPU, XLA's devices only if nothing else fits, and then by name as text."""
    return device.type in XLA_TYPES, device.type == "CPU", str(device)
