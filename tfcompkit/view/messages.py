"""What it takes to get text and files between the page and the kernel whole."""

from collections.abc import Sequence
from typing import Any

from tfcompkit.ir.errors import printable


def sendable(value: Any) -> Any:
    """Text from a file may hold bytes that are not UTF-8, which a message cannot carry."""
    if isinstance(value, dict):
        return {key: sendable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [sendable(item) for item in value]
    return printable(value) if isinstance(value, str) and not value.isascii() else value


class Parts:
    """Joins what `sendInParts` in page/notebook.js has cut up: Jupyter hangs up on a message of over 10 MiB."""

    def __init__(self) -> None:
        self._so_far: dict[float, bytearray] = {}

    def joined(self, message: dict[str, Any], buffers: Sequence[memoryview]) -> bytes | None:
        """The whole, if this part is the last."""
        data = self._so_far.setdefault(message["id"], bytearray())
        data += b"".join(buffers)
        return bytes(self._so_far.pop(message["id"])) if len(data) == message["size"] else None
