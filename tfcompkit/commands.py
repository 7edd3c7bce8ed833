"""What each command says about a program: a text for people, and data for `--json`."""

import argparse
import json
import math
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import tfcompkit as tk
from tfcompkit.explain.why import Hazard, Why, counted
from tfcompkit.formats import disk
from tfcompkit.formats.text import language, to_text
from tfcompkit.ir.errors import InputError

# How the advice in a message is said on the command line.
AS_OPTIONS = {
    r"host=\{'?(\w+)'?: data[^}]*\}": r"--host \1=DATA",
    r"host=\{(\S+): None\}": r"--host \1",
    r"use to_graphdef\(program\)\.save\(path\)": "write MLIR and then use tfcompkit convert",
    r"as_tensorflow=True": "--as-tensorflow",
    r"module=N": "--module N",
    r"tfcompkit\.modules\(FILE\)": "tfcompkit modules FILE",
    r"with it, as a group": "with --peer FILE",
    r"Say so with ops=.*?, or skip it": "Skip it",
    r"compute='(\w+)'": r"--compute \1",
    r"(variables|inputs)=\{.*?\}": r"--\1",
    r"with (ops=\{.*?\})": r"with tfcompkit.search(program, \1)",
    r"raise max_(\w+)": r"raise --max-\1",
}

# The bridge's config: each setting's option, its help, and whether it can be off as well as unset.
SETTINGS = {
    "enable_mlir_bridge": ("--enable", "set enable_mlir_bridge", False),
    "mlir_bridge_rollout": ("--rollout", "set mlir_bridge_rollout", True),
    "flag": ("--flag", "set the process-wide tf_mlir_enable_mlir_bridge", True),
    "enable_mlir_graph_optimization": ("--optimize", "set enable_mlir_graph_optimization", False),
    "graph_analysis": ("--graph-analysis", "let the rollout policy find the graph fit", False),
    "tfr_library": ("--tfr-library", "as if TF_MLIR_TFR_LIB_DIR were set", False),
}


def in_options(text: str) -> str:
    for pattern, option in AS_OPTIONS.items():
        text = re.sub(pattern, option, text)
    return text


def explained(whys: Sequence[Why]) -> tuple[str, dict[str, Any]]:
    return "\n\n".join(map(repr, whys)), {"why": [why.to_dict() for why in whys]}


def warned(hazards: Sequence[Hazard], options: argparse.Namespace) -> list[dict[str, Any]]:
    for hazard in () if options.json else hazards:
        print(hazard, file=sys.stderr)
    return [{"kind": kind, "op": op.name, "line": op.line, "message": message} for kind, op, message in hazards]


def consts(program: tk.Program, options: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    result, diagnosis = (
        tk.consts(program, options.function, intended=options.intended),
        tk.diagnose(program, options.function),
    )
    common = {"verdict": diagnosis.verdict, "warnings": warned(result.warnings, options)}
    if options.why:
        text, data = explained([result.why(name) for name in options.why])
        return text, data | common
    if options.json:
        faults = [row | {"why": fault.why().to_dict()} for row, fault in zip(diagnosis.rows(), diagnosis.faults)]
        return "", {
            "arguments": [value.name for value in result.arguments],
            "marked": result.rows(),
            "faults": faults,
        } | common
    lines = [
        repr(result).partition("\n")[0],
        *(f"  {result.why(value).summary}" for value in result.arguments),
        repr(diagnosis),
    ]
    return "\n".join([*lines, *(f"\n{fault.why()!r}" for fault in diagnosis.faults[:1])]), common


def one_or_two(options: argparse.Namespace) -> list[str]:
    if len(options.why) > 2:
        raise InputError(f"--why is given {len(options.why)} times: expected one op, or two")
    return options.why


def order_of(program: tk.Program) -> Any:
    return tk.ordering(program) if program.dialect == "hlo" else tk.effects(program)


def verify(program: tk.Program, options: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    result = tk.verify(program, order=options.order)
    data = {"valid": result.valid, "findings": result.rows()}
    if options.why:
        text, whys = explained([result.why(op) for op in options.why])
        return text, data | whys
    lines = [*(f"  {found}" for found in result.faults), *(f"  warning: {found}" for found in result.warnings)]
    return "\n".join([repr(result).partition("\n")[0], *lines]), data


def dataflow(program: tk.Program, options: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    if faults := tk.verify(program).faults:
        raise faults[0].op.error(f"{faults[0].message}. This module is invalid: see tfcompkit verify")
    result = tk.points_to(program) if options.buffers else tk.dataflow(program, ssa=options.ssa)
    data: dict[str, Any] = {"count": result.count, "warnings": warned(getattr(result, "warnings", []), options)}
    if one_or_two(options):
        text, whys = explained([result.why(*options.why)])
        return text, data | whys
    lists = {key: [found.name for found in getattr(result, key, [])] for key in ("live_out", "phis")}
    rows: list[dict[str, Any]] = result.rows()
    lines = [f"  {row['position']} holds {', '.join(row['sources']) or 'nothing'}" for row in rows]
    lines += [f"{key.replace('_', ' ').capitalize()}: {', '.join(names)}" for key, names in lists.items() if names]
    return "\n".join([repr(result).partition("\n")[0], *lines]), data | lists | {"positions": rows}


def effects(program: tk.Program, options: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    one_or_two(options)
    result = order_of(program)
    hazards = warned(getattr(result, "warnings", []), options)
    if options.why:
        text, data = explained([result.why(*options.why)])
        return text, data | ({"ordered": result.ordered(*options.why)} if len(options.why) == 2 else {}) | {
            "warnings": hazards
        }
    if options.json:
        sinks = {"sinks": [op.name for op in result.sinks()]} if program.dialect == "tf" else {}
        return "", {"edges": result.rows(), **sinks, "warnings": hazards}
    edges = result.edges
    return "\n".join([counted(len(edges), "effect edge"), *(f"  {edge}" for edge in edges)]), {}


def prune(program: tk.Program, options: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    result = tk.prune(program, preserve=options.preserve, method=options.method)
    whys = [result.why(op) for op in options.why]
    warnings = {"warnings": warned(result.warnings, options)}
    if options.output == "-":
        return to_text(result.program).rstrip("\n"), {language(program).lower(): to_text(result.program)}
    if options.output:
        tk.save(result.program, options.output)
    if whys:
        text, data = explained(whys)
        return text, data | warnings
    lines = [f"  {op} ({op.type})" + f", line {op.line}" * bool(op.line) for op in result.pruned]
    heading = f"{len(lines):,} of {counted(len(program.ops), 'op')} pruned"
    return "\n".join([heading, *lines]), {"ops": result.rows(), **warnings} if options.json else {}


def draw(program: tk.Program, options: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    thing = order_of(program).why(*options.why) if len(one_or_two(options)) == 2 else program
    around = options.why[0] if len(options.why) == 1 else None
    if options.output.lower().endswith((".html", ".htm")):
        tk.explore(program, select=options.why, show=options.show, view="lanes" if options.lanes else None).save(
            options.output
        )
        return f"Wrote {options.output}", {"output": options.output}
    picture = tk.draw(
        thing,
        show=options.show
        or (["verify", "ordering", "prune", "domains"] if program.dialect == "hlo" else ["effects", "prune"]),
        view="lanes" if options.lanes else "graph",
        around=around,
        dark=options.dark,
    )
    if options.output == "-":
        return picture.svg.rstrip("\n"), {"svg": picture.svg}
    picture.save(options.output)
    return f"Wrote {options.output}", {"output": options.output}


def report(program: tk.Program, options: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    found = tk.report(program)
    return in_options(repr(found)), {"analyses": found.rows(), "status": int(bool(found.faults))}


def modules(found: Any, _: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    return repr(found), {"modules": found.rows()}


def races(program: tk.Program, options: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    result = tk.races(program, options.fetch)
    status = 1 if result.races else 2 if result.doubtful else 0
    data = {"races": result.rows(), "warnings": warned(result.warnings, options), "status": status}
    if status == 2:
        print("tfcompkit: it cannot be told whether this program races", file=sys.stderr)
    if one_or_two(options):
        text, whys = explained([result.why(*options.why)])
        return text, data | whys
    lines = [f"  {finding.text}" for finding in result.findings]
    return "\n".join([repr(result).partition("\n")[0], *lines]), data


def _json(given: str, option: str) -> Any:
    """JSON itself, or the name of a file that holds it."""
    is_file = not re.match(r"\s*[\[{\d-]|true$|false$", given) or (len(given) < 256 and Path(given).is_file())
    try:
        return json.loads(disk.read(Path(given).expanduser(), given) if is_file else given)
    except json.JSONDecodeError as error:
        raise InputError(
            f"expected JSON: {error.msg}", given if is_file else option, error.lineno, error.colno
        ) from None
    except (UnicodeDecodeError, RecursionError):
        raise InputError("expected JSON", given if is_file else option) from None


def _run_options(options: argparse.Namespace) -> dict[str, Any]:
    names = ("devices", "replicas", "partitions", "capacity", "compute", "max_steps", "max_bytes")
    given = {name: getattr(options, name) for name in names}
    given |= {name: _json(text, f"--{name}") for name in ("inputs", "variables") if (text := getattr(options, name))}
    if isinstance(whole := given.get("inputs"), dict) and isinstance(each := whole.get("inputs"), list):

        def of_device(device: int) -> Any:
            if device >= len(each):
                raise InputError(f"there are inputs for {counted(len(each), 'device')}, but none for device {device}")
            return each[device]

        given |= {name: given[name] or whole.get(name) for name in ("replicas", "partitions")} | {"inputs": of_device}
    hosts = [text.partition("=") for text in options.host]
    host = {int(key) if key.isdecimal() else key: _json(data, "--host") if data else None for key, _, data in hosts}
    return given | {"host": host or None, "fetches": options.fetch}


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


def _run_data(found: Any) -> dict[str, Any]:
    waits = [
        {"device": w.device, "op": w.op.name, "line": w.op.line, "trips": w.trips, "text": w.text} for w in found.waits
    ]
    ending = {"results": _plain(found.results), "state": _plain(found.state), "waits": waits}
    return {"verdict": found.verdict, "devices": len(found.devices), **ending, "schedule": found.schedule}


def run(program: tk.Program, options: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    given, lines, data = _run_options(options), list[str](), dict[str, Any]()
    if options.all:
        searched = tk.search(program, max_states=options.max_states, **given)
        found, lines = searched.worst or tk.run(program, schedule=[], **given), [repr(searched)]
        outcomes = [*map(_run_data, searched.outcomes)] if options.json else []
        claims = ("summary", "complete", "deadlock_free", "order_matters", "missing", "states")
        data = {name: getattr(searched, name) for name in claims} | {"outcomes": outcomes}
        is_bad, is_open = bool(searched.order_matters), not searched.complete
    else:
        found = tk.run(program, seed=options.seed, **given)
        is_bad, is_open = False, found.is_open
    is_bad |= found.verdict in ("deadlocks", "invalid", "fails") and not found.is_open
    is_bad |= any(repr(result) == "dead" for result in found.results)
    if not options.all or found.verdict == "deadlocks":
        lines += [*map(repr, found.events)] * options.trace + [repr(found)]
        lines += [f"Schedule: {found.schedule}"] * options.all
    lines += [found.why().summary] * (found.verdict == "deadlocks")
    for op in map(program.__getitem__, options.why):
        said = [
            *(repr(event) for event in found.events if event.op == op),
            *(w.text for w in found.waits if w.op == op),
        ]
        lines += ["", *(said or [f"{op} is no step of this run: it is plain arithmetic, or was not reached."])]
    remedy = found.remedy and {"text": found.remedy.text, "code": found.remedy.code}
    status = 1 if is_bad else 2 if is_open else 0
    if status == 2:
        print("tfcompkit: it cannot be told how this program ends", file=sys.stderr)
    if options.json:
        data |= _run_data(found) | {
            "why": [found.why().to_dict()],
            "remedy": remedy,
            "events": found.rows() * options.trace,
        }
    return in_options("\n".join(lines)), data | {"status": status}


def _written(graph: Any, options: argparse.Namespace) -> str:
    """A GraphDef or a program goes to the output, in the format that its name asks for. Gives what to print."""
    is_graphdef = disk.is_named(options.output, ".pb", ".pbtxt") or getattr(options, "to", "") == "graphdef"
    if getattr(options, "to", "") == "mlir" and is_graphdef:
        raise InputError("this is a GraphDef's name: expected one such as model.mlir", options.output)
    if is_graphdef and disk.is_named(options.output, ".mlir"):
        raise InputError("this is a name for MLIR: expected one such as model.pb", options.output)
    if is_graphdef:
        graph = tk.to_graphdef(graph) if isinstance(graph, tk.Program) else graph
    if options.output == "-":
        return (graph.to_text() if is_graphdef else to_text(_program(graph))).rstrip("\n")
    graph.save(options.output) if is_graphdef else tk.save(_program(graph), options.output)
    return f"Wrote {options.output}"


def _program(graph: Any) -> tk.Program:
    return graph if isinstance(graph, tk.Program) else graph.program()


def devices(program: tk.Program, options: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    result = tk.devices(program)
    whys = [result.why(name) for name in options.why]
    warnings = warned(result.warnings, options)
    if options.output and (text := _written(result.program, options)) and options.output == "-":
        return text, {"mlir": text}
    if whys:
        return explained(whys)
    rows = result.rows()
    results = {str(function): result.results(function) for function in program.functions}
    lines = [f"  {row['op']} on {row['device']}, in sweep {row['sweep']}" for row in rows if row["sweep"]]
    lines += [
        f"  result {n} of {name} on {device}"
        for name, found in results.items()
        for n, device in enumerate(found)
        if device
    ]
    return "\n".join([repr(result).partition("\n")[0], *lines]), {
        "ops": rows,
        "results": results,
        "sweeps": result.sweeps,
        "warnings": warnings,
    }


def _notices(notices: Sequence[Any], options: argparse.Namespace) -> list[dict[str, str]]:
    for notice in () if options.json else notices:
        print(notice, file=sys.stderr)
    return [notice._asdict() for notice in notices]


def _as_option(setting: re.Match[str]) -> str:
    option, _, has_three = SETTINGS[setting[1]]
    is_on = setting[2] == "True"
    return f"use {option} {'on' if is_on else 'off'}" if has_three else f"{'add' if is_on else 'drop'} {option}"


def bridge(graph: Any, options: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    config: dict[str, Any] = {
        name: {"on": True, "off": False}.get(value, value) for name in SETTINGS if (value := getattr(options, name))
    }
    devices = None if options.devices == "none" else options.devices
    result = tk.bridge(
        graph,
        devices,
        session=options.session,
        landmark=options.landmark,
        as_tensorflow=options.as_tensorflow,
        **config,
    )
    whys, trip = [result.why(name) for name in options.why] or [result.why()], result.attempt
    failure = next((step.error for step in result.steps if step.error), None) if result.failure else None
    data = {"takes_trip": result.takes_trip, "passes": result.rows(), "why": [why.to_dict() for why in whys]}
    data |= {"steps": trip.rows(), "gauges": result.gauges, "failure": failure, "status": int(bool(failure))}
    data |= {key: getattr(trip, key) for key in ("lost", "new", "rewired", "functions", "renamed")}
    lines = [re.sub(r"set (\w+)=(\w+)", _as_option, repr(why)) for why in whys]
    if result.takes_trip and not options.why:
        lines += ["", *map(repr, result.steps)]
        lines += ["", repr(trip).partition("\n")[0], *(f"  {line}" for line in trip.changes())] * (not failure)
    data["warnings"] = _notices(trip.warnings, options)
    if options.output and not failure and (text := _written(result.graph, options)) and options.output == "-":
        return text, data | {"mlir": text}
    return in_options("\n".join(lines)), data


def convert(graph: Any, options: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    notices, renamed = [], {}
    if isinstance(graph, tk.Program) and graph.dialect == "hlo":
        raise InputError("this is HLO, which cannot be converted: expected MLIR or a GraphDef", options.file)
    if options.output == "-" and not options.to:
        options.to = "graphdef" if isinstance(graph, tk.Program) else "mlir"
    if options.functionalize:
        graph, notices = (result := tk.functionalize(graph, as_tensorflow=options.as_tensorflow)).graph, result.warnings
        renamed = result.renamed
    text = _written(graph, options)
    text += "".join(f"\n  for {old}, fetch {new}" for old, new in renamed.items() if options.output != "-")
    return text, {"output": text if options.output == "-" else options.output, "warnings": _notices(notices, options)}


COMMANDS = {
    command.__name__: command
    for command in (
        modules,
        report,
        effects,
        prune,
        races,
        consts,
        devices,
        bridge,
        verify,
        dataflow,
        run,
        draw,
        convert,
    )
}
