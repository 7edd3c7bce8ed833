"""What the names of the files in XLA's dump folder say: which module each is of, and after which pass."""

import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tfcompkit.formats.files import content_of
from tfcompkit.ir.errors import InputError

FILE_NAME = re.compile(
    r"(?P<module>(?:\d+\.)?module_\d+(?:\.[^.]+)?)\.(?:.*?\.)??"
    r"(?:(?P<number>\d{4,9})\.(?P<pipeline>.+?)\.after_(?P<after>.+?)(?:\.before_(?P<before>.+?))?"
    r"|\w*?(?P<end>before|after)_optimizations)"
    r"\.(?P<format>txt|hlo\.pb|hlo\.pbtxt)(?:\.gz)?"
)
FIRST = -1
LAST = 10**9
A_COLLECTIVE = re.compile(r" (?:(?:ragged-)?all-|collective-|reduce-scatter)[a-z-]*\(")


class Stage(NamedTuple):
    """One file. All but the FIRST and the LAST were written in a pipeline, `after` one pass and `before` the next."""

    path: Path
    number: int
    pipeline: str
    after: str
    before: str

    def text(self) -> str:
        content = content_of(self.path)
        if content.format != "hlo" or not isinstance(content.data, str):
            raise InputError("this is named like one of XLA's dumps: expected HLO in it", str(self.path))
        return content.data


class Compilation:
    """The files of one module, in the order in which XLA wrote them."""

    def __init__(self, name: str, stages: list[Stage]) -> None:
        self.name = name
        self.stages = stages

    @cached_property
    def weight(self) -> tuple[bool, bool, int]:
        """Whether its last file is cut off, whether that has a collective, and how long it is.

        JAX also dumps each small op that it runs. A compiler that crashed was probably at work on the one that matters.
        """
        try:
            text = self.stages[-1].text()
        except InputError:
            text = ""
        is_cut_off = "\n}" not in text.partition("ENTRY ")[2]
        return is_cut_off, bool(A_COLLECTIVE.search(text)), len(text)


def compilations(folder: Path) -> list[Compilation]:
    try:
        files = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"cannot read this folder: {error.strerror}", str(folder)) from None
    found = defaultdict[str, dict[int, Stage]](dict)
    for path in files:
        if named := FILE_NAME.fullmatch(path.name):
            number = {"before": FIRST, "after": LAST}.get(named["end"]) or int(named["number"])
            parts = named.groupdict("")
            if number not in found[named["module"]] or named["format"] == "txt":
                found[named["module"]][number] = Stage(path, number, parts["pipeline"], parts["after"], parts["before"])
    return [Compilation(name, [stages[number] for number in sorted(stages)]) for name, stages in found.items()]


def up_to(file: Path) -> Compilation | None:
    """The compilation that a file belongs to, as far as that file."""
    named = FILE_NAME.fullmatch(file.name)
    if not named:
        return None
    stem = file.name[: named.start("format")]
    for one in compilations(file.parent):
        for place, stage in enumerate(one.stages):
            if stage.path.name.startswith(stem):
                return Compilation(one.name, one.stages[: place + 1])
    return None
