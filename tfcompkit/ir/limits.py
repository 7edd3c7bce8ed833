"""The limits on input. An environment variable raises each, if it is set before tfcompkit is imported."""

import os
import sys
from typing import NamedTuple


class Limit(NamedTuple):
    value: int
    variable: str

    @property
    def remedy(self) -> str:
        return f"Set the environment variable {self.variable} to raise this limit"


def _limit(name: str, default: int) -> Limit:
    variable = f"TFCOMPKIT_MAX_{name}"
    given = os.environ.get(variable, "").strip().replace(",", "")
    try:
        return Limit(max(int(float(given)), 1), variable)
    except (ValueError, OverflowError):
        if given:
            print(f"tfcompkit: {variable} is not a number, so the limit stays at {default:,}", file=sys.stderr)
        return Limit(default, variable)


FILE_BYTES = _limit("FILE_BYTES", 2**31)  # which is also the most that protobuf can hold
DEVICES = _limit("DEVICES", 4096)
NESTING = _limit("NESTING", 100)
HLO_NESTING = _limit("NESTING", 24)  # lower, since the reader's patterns are written out to this depth

if NESTING.variable in os.environ:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 20 * min(NESTING.value, 10**6)))
