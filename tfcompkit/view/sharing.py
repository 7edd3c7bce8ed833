"""An exploration packed for the fragment of a link, and back. It holds text and named edits, and never code."""

import base64
import json
import zlib

from tfcompkit.formats.content import Content
from tfcompkit.formats.files import load
from tfcompkit.formats.text import to_text
from tfcompkit.ir.errors import InputError
from tfcompkit.view import records
from tfcompkit.view.analyses import chosen, offered
from tfcompkit.view.exploration import Exploration
from tfcompkit.view.records import UNREADABLE, Record, Work

MOST_CHARACTERS = 60_000  # of the fragment
MOST_BYTES = 1_000_000  # once it is unpacked
MOST_ROWS = 5_000
MOST_EDITS = 200
TOO_LARGE = "this is too large for a link, which holds {}. Share the file, and the edits with Copy as code"
DAMAGED = "this link is damaged. Was all of it copied?"


def packed(exploration: Exploration) -> str:
    """The starting program, the edits that are in force, and what is shown. One's own analyses are left out."""
    start = exploration.history[0].program
    work = records.work_of(exploration)
    work = work._replace(steps=work.steps[: work.at], choices=work.choices[: work.at])
    _refuse_over(len(start.structure), MOST_ROWS, "ops")
    _refuse_over(_edits_in(work), MOST_EDITS, "edits")
    built_in = offered(exploration.program.dialect).values()
    shows_own_passes = exploration.view == "passes" and exploration.passes.functions is not None
    fields = {
        "program": to_text(start),
        "record": Record("", "", work).to_json(),
        "show": [analysis.name for analysis in exploration.analyses if analysis in built_in],
        "select": exploration.keys,
        "view": "graph" if shows_own_passes else exploration.view,
    }
    data = json.dumps(fields).encode()
    _refuse_over(len(data), MOST_BYTES, "bytes of text")
    fragment = base64.urlsafe_b64encode(zlib.compress(data, 9)).decode().rstrip("=")
    _refuse_over(len(fragment), MOST_CHARACTERS, "characters")
    return fragment


def unpacked(fragment: str) -> Exploration:
    try:
        fields = json.loads(_inflated(fragment))
        work = Record.from_json(fields["record"]).work
        _refuse_over(_edits_in(work), MOST_EDITS, "edits")
        start = load(Content(fields["program"], "link"))  # as content, so that it is never taken for a path
        _refuse_over(len(start.structure), MOST_ROWS, "ops")
        exploration = Exploration(start, [], None)
        records.restore(exploration, work)
        exploration.analyses = chosen(fields["show"], exploration.program)
        exploration.select([*map(str, fields["select"])])
        exploration.set_view(fields["view"])
    except InputError:
        raise
    except (*UNREADABLE, zlib.error):
        raise InputError(DAMAGED) from None
    return exploration


def _inflated(fragment: str) -> bytes:
    _refuse_over(len(fragment), MOST_CHARACTERS, "characters")
    stream = zlib.decompressobj()
    data = stream.decompress(base64.urlsafe_b64decode(f"{fragment}=="), MOST_BYTES + 1)
    _refuse_over(len(data), MOST_BYTES, "bytes of text")
    if not stream.eof:
        raise InputError(DAMAGED)
    return data


def _edits_in(work: Work) -> int:
    """A step that only sets up a run counts as one."""
    return sum(max(len(step), 1) for step in work.steps)


def _refuse_over(size: int, most: int, unit: str) -> None:
    if size > most:
        raise InputError(TOO_LARGE.format(f"{most:,} {unit}"))
