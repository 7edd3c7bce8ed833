"""What instructions and computations are called."""

import re
from collections import Counter
from collections.abc import Sequence

from tfcompkit.formats.stablehlo.ops import Value

NOT_IN_A_NAME = re.compile(r"[^\w.-]+", re.ASCII)


def hlo_name(name: str) -> str:
    return NOT_IN_A_NAME.sub("_", name.lstrip("%")).strip(".-").rstrip("_") or "_"


def name_for(opcode: str, values: Sequence[Value]) -> str:
    """After the first value: `add.3` for `%3 = stablehlo.add`. What does no work keeps a name such as `%cst`."""
    written = values[0].name[1:] if values else ""
    written = written.replace("#", ".") if opcode == "get-tuple-element" else written.partition("#")[0]
    if opcode in ("constant", "get-tuple-element", "parameter") and written[:1].isalpha():
        return hlo_name(written)
    return f"{opcode}.{hlo_name(written)}" if written else opcode


class Names:
    """Gives each name once: `add`, then `add.1`."""

    def __init__(self) -> None:
        self.taken = set[str]()
        self.serials = Counter[str]()

    def new(self, stem: str) -> str:
        name = stem
        while name in self.taken:
            self.serials[stem] += 1
            name = f"{stem}.{self.serials[stem]}"
        self.taken.add(name)
        return name
