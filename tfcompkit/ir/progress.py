"""A count on standard error, for work that has taken a while."""

import os
import sys
from typing import Any

QUIET = "TFCOMPKIT_QUIET"  # if this variable is set, nothing is shown
DELAY = 1.5  # seconds


def counter(what: str, unit: str, wanted: bool = True) -> Any:
    """A tqdm bar, to be used in a `with`."""
    from tqdm import tqdm

    if sys.platform == "emscripten":
        tqdm.monitor_interval = 0  # a browser has no threads
    return tqdm(desc=what, unit=f" {unit}", delay=DELAY, leave=False, disable=not wanted or bool(os.environ.get(QUIET)))
