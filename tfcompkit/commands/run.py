"""The commands that run a program: once, in every order, or on any input."""

import io
import json
import math
import re
import sys
import zipfile
import zlib
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tfcompkit as tk
from tfcompkit.commands import reading
from tfcompkit.commands.command import AnalysisCommand, Answer, Command, in_options
from tfcompkit.explain.why import counted
from tfcompkit.formats import disk
from tfcompkit.formats.files import content_of
from tfcompkit.formats.snapshots import recorded_values
from tfcompkit.ir.errors import InputError
from tfcompkit.systems.execution.hangs.result import MAX_RUNS, OPTIONS
from tfcompkit.systems.execution.run import as_one

COUNTS = {
    "devices": "how many devices, if the module does not tell",
    "replicas": "how many replicas",
    "partitions": "how many partitions in each replica",
    "capacity": "how many sends a channel buffers (default: none, as in XLA)",
    "max_steps": "stop after so many ops",
    "max_bytes": "refuse a run that needs more memory",
}
SEARCH_KEYS = ("summary", "complete", "deadlock_free", "order_matters", "missing", "states")


class Run(Command):
    about = "run a program, and say whether it deadlocks"
    why = "show what an op did"

    def add_options(self, parser: ArgumentParser) -> None:
        parser.set_defaults(takes_main_module=True)
        order = parser.add_mutually_exclusive_group()
        order.add_argument("--seed", type=int, help="run in any order that the edges allow, at random")
        order.add_argument("--all", action="store_true", help="try every such order")
        add = parser.add_argument
        add("--max-states", type=int, default=100_000, metavar="N", help="with --all, stop after so many states")
        add("--trace", action="store_true", help="list every event")
        add("--inputs", metavar="JSON", help="a list, or a dict by name; or a file that holds one, or a .npz")
        add("--whole", action="store_true", help="put the result together from the devices' tiles")
        add("--result-sharding", metavar="TEXT", help="the same, where a compiled module does not say how")
        add("--variables", metavar="JSON", help="their first values: a dict by name, or a number for all")
        add("--peer", action="append", default=[], metavar="FILE", help="the next device's graph or HLO module")
        add("--partition", action="store_true", help="first place the graph, and cut it into one for each device")
        add("--host", action="append", default=[], metavar="CHANNEL[=JSON]", help="stand in for its other end")
        add("--compute", choices=("all", "control"), help="all values, or only what branches need")
        for name, about in COUNTS.items():
            add("--" + name.replace("_", "-"), type=int, metavar="N", help=about)

    def read(self, options: Namespace) -> tk.Program:
        program = reading.program_to_run(options)
        peers = [tk.load(content_of(*reading.source(peer))) for peer in options.peer]
        if peers:
            program = as_one([program, *peers])
        program = self.dated(program, options)
        return tk.partition(program).program if options.partition else program

    def answer(self, program: tk.Program, options: Namespace) -> Answer:
        given = _run_options(options)
        if "inputs" not in given and (recorded := recorded_values(program.file or "")):
            given["inputs"] = recorded[0]  # a snapshot brings its own
        if options.all:
            search = tk.search(program, max_states=options.max_states, **given)
            run = search.worst or tk.run(program, schedule=[], **given)
        else:
            search = None
            run = tk.run(program, seed=options.seed, **given)
        status = _status(run, search)
        if status == 2:
            print("tfcompkit: it cannot be told how this program ends", file=sys.stderr)
        lines = _lines(run, search, options.trace)
        for name in options.why:
            lines += ["", *_doings(run, program[name])]
        data = _data(run, search, options.trace) if options.json else {}
        if (options.whole or options.result_sharding) and run.verdict == "runs":
            data["whole"] = _plain(run.whole(options.result_sharding))
            lines.append(f"Whole: {json.dumps(data['whole'])}")
        return Answer(in_options("\n".join(lines)), data, status)


class Hangs(AnalysisCommand):
    why = "say which devices agree on an op, or on its condition"
    beside_why = ("verdict",)

    def add_options(self, parser: ArgumentParser) -> None:
        about = "stop after so many ways through the branches"
        parser.add_argument("--max-runs", type=int, default=MAX_RUNS, metavar="N", help=about)
        for name in OPTIONS:
            parser.add_argument("--" + name.replace("_", "-"), type=int, metavar="N", help=COUNTS[name])

    def read(self, options: Namespace) -> Any:
        return options.file if Path(options.file).is_dir() else super().read(options)

    def analyse(self, program: Any, options: Namespace) -> Any:
        module = None if isinstance(program, tk.Program) else options.module
        given = {name: getattr(options, name) for name in OPTIONS}
        return tk.hangs(program, module, max_runs=options.max_runs, **given)

    def text(self, result: Any) -> str:
        return in_options(super().text(result))

    def status(self, result: Any) -> int:
        if result.verdict in ("cannot hang", "can hang"):
            return int(result.verdict == "can hang")
        print("tfcompkit: it cannot be told whether this program hangs", file=sys.stderr)
        return 2

    def answer_from(self, result: Any, options: Namespace) -> Answer:
        answer = super().answer_from(result, options)
        if answer.data:
            answer.data["inputs"] = _plain(result.inputs)
        return answer


def _status(run: Any, search: Any) -> int:
    ends_badly = run.verdict in ("deadlocks", "invalid", "fails") and not run.is_open
    fetches_dead = any(repr(result) == "dead" for result in run.results)
    if ends_badly or fetches_dead or (search is not None and search.order_matters):
        return 1
    is_open = run.is_open if search is None else not search.complete
    return 2 if is_open or run.open_loops else 0


def _lines(run: Any, search: Any, trace: bool) -> list[str]:
    lines = [*map(repr, run.events), repr(run)] if trace else [repr(run)]
    if run.verdict != "deadlocks":
        return lines if search is None else [repr(search)]
    if search is not None:
        lines = [repr(search), *lines, f"Schedule: {run.schedule}"]
    return [*lines, run.why().summary]


def _doings(run: Any, op: tk.Op) -> list[str]:
    lines = [repr(event) for event in run.events if event.op == op]
    lines += [wait.text for wait in run.waits if wait.op == op]
    return lines or [f"{op} is no step of this run: it is plain arithmetic, or was not reached."]


def _data(run: Any, search: Any, trace: bool) -> dict[str, Any]:
    data = _ending(run)
    data["why"] = [run.why().to_dict()]
    data["remedy"] = run.remedy and {"text": run.remedy.text, "code": run.remedy.code}
    data["events"] = run.rows() if trace else []
    if search is not None:
        data |= {key: getattr(search, key) for key in SEARCH_KEYS}
        data["outcomes"] = [_ending(outcome) for outcome in search.outcomes]
    return data


def _ending(run: Any) -> dict[str, Any]:
    return {
        "verdict": run.verdict,
        "devices": len(run.devices),
        "results": _plain(run.results),
        "state": _plain(run.state),
        "waits": [_wait(wait) for wait in run.waits],
        "schedule": run.schedule,
    }


def _wait(wait: Any) -> dict[str, Any]:
    return {"device": wait.device, "op": wait.op.name, "line": wait.op.line, "trips": wait.trips, "text": wait.text}


def _plain(value: Any) -> Any:
    """As JSON can hold it. A token is null, and what was not computed "?"."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return _plain((value.astype(float) if "float" in value.dtype.name else value).tolist())
    if isinstance(value, tuple | list):
        return [*map(_plain, value)]
    is_json = value is None or isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value))
    return value if is_json else repr(value)


def _json(given: str, option: str) -> Any:
    """JSON itself, or the name of a file that holds it."""
    is_file = not re.match(r"\s*[\[{\d-]|true$|false$", given) or (len(given) < 256 and Path(given).is_file())
    place = given if is_file else option
    try:
        return json.loads(disk.read(Path(given).expanduser(), given) if is_file else given)
    except json.JSONDecodeError as error:
        raise InputError(f"expected JSON: {error.msg}", place, error.lineno, error.colno) from None
    except (UnicodeDecodeError, RecursionError):
        raise InputError("expected JSON", place) from None


def _arrays(file: str) -> list[Any] | dict[str, Any]:
    """What `numpy.savez` wrote: a list, unless it was given names."""
    data = io.BytesIO(disk.read(Path(file).expanduser(), file))
    try:
        disk.within_limit(sum(member.file_size for member in zipfile.ZipFile(data).infolist()), file)
        arrays = dict(np.lib.npyio.NpzFile(data))
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, MemoryError, RuntimeError) as error:
        raise InputError(f"expected arrays of numbers, as numpy.savez writes them: {error}", file) from None
    return list(arrays.values()) if list(arrays) == [f"arr_{n}" for n in range(len(arrays))] else arrays


def _run_options(options: Namespace) -> dict[str, Any]:
    """As `tk.run` takes them."""
    given = {name: getattr(options, name) for name in (*COUNTS, "compute")}
    for name in ("inputs", "variables"):
        if text := getattr(options, name):
            given[name] = _arrays(text) if text.endswith(".npz") else _json(text, f"--{name}")
    inputs = given.get("inputs")
    if isinstance(inputs, dict) and isinstance(inputs.get("inputs"), list):  # a list for each device
        given |= {name: given[name] or inputs.get(name) for name in ("replicas", "partitions")}
        given["inputs"] = partial(_inputs_of_device, inputs["inputs"])
    host = {}
    for text in options.host:
        channel, _, data = text.partition("=")
        host[int(channel) if channel.isdecimal() else channel] = _json(data, "--host") if data else None
    return given | {"host": host or None, "fetches": options.fetch}


def _inputs_of_device(inputs: list[Any], device: int) -> Any:
    if device >= len(inputs):
        raise InputError(f"there are inputs for {counted(len(inputs), 'device')}, but none for device {device}")
    return inputs[device]
