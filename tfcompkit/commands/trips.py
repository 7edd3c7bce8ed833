"""The commands that take a graph between GraphDef and MLIR."""

import re
from argparse import ArgumentParser, Namespace
from typing import Any

import tfcompkit as tk
from tfcompkit.commands import reading
from tfcompkit.commands.command import AnalysisCommand, Answer, Command, add_output, headline, in_options, listing, warn
from tfcompkit.formats import disk
from tfcompkit.formats.stablehlo.original import is_from_stablehlo
from tfcompkit.formats.text import to_text
from tfcompkit.ir.errors import InputError

AS_TENSORFLOW = "functionalize as TensorFlow does, even if results may change"
# The bridge's config: each setting's option, its help, and whether it can be off as well as unset.
SETTINGS = {
    "enable_mlir_bridge": ("--enable", "set enable_mlir_bridge", False),
    "mlir_bridge_rollout": ("--rollout", "set mlir_bridge_rollout", True),
    "flag": ("--flag", "set the process-wide tf_mlir_enable_mlir_bridge", True),
    "enable_mlir_graph_optimization": ("--optimize", "set enable_mlir_graph_optimization", False),
    "graph_analysis": ("--graph-analysis", "let the rollout policy find the graph fit", False),
    "tfr_library": ("--tfr-library", "as if TF_MLIR_TFR_LIB_DIR were set", False),
}


class GraphCommand(Command):
    def read(self, options: Namespace) -> Any:
        """A GraphDef stays as it is, node for node, unless its ends are to be chosen."""
        content = reading.module(options)
        if content.format == "graphdef" and not (options.feed or options.fetch or options.signature):
            return tk.read_graphdef(content, tags=options.tags)
        return self.dated(reading.program(content, options, options.fetch), options)


class Bridge(GraphCommand):
    about = "say whether a graph goes through MLIR, and what that changes"
    landmark = "bridge"
    dialect = "tf"

    def add_options(self, parser: ArgumentParser) -> None:
        parser.add_argument("--why", action="append", default=[], metavar="PASS", help="explain one pass's state")
        parser.add_argument("--devices", default="CPU", metavar="TYPES", help="such as CPU,TPU, or none (default: CPU)")
        parser.add_argument("--session", action="store_true", help="as a v1 Session's graph, not a function's")
        for name, (option, about, can_be_off) in SETTINGS.items():
            if can_be_off:
                parser.add_argument(option, dest=name, help=about, choices=("on", "off"))
            else:
                parser.add_argument(option, dest=name, help=about, action="store_const", const="on")
        parser.add_argument("--as-tensorflow", action="store_true", help=AS_TENSORFLOW)
        add_output(parser, "write the graph that TensorFlow goes on with")

    def answer(self, graph: Any, options: Namespace) -> Answer:
        given: dict[str, Any] = {name: getattr(options, name) == "on" for name in SETTINGS if getattr(options, name)}
        given |= {name: getattr(options, name) for name in ("session", "landmark", "as_tensorflow")}
        result = tk.bridge(graph, None if options.devices == "none" else options.devices, **given)
        whys = [result.why(name) for name in options.why] or [result.why()]
        trip = result.attempt
        failure = next((step.error for step in result.steps if step.error), None) if result.failure else None
        data = {
            "takes_trip": result.takes_trip,
            "passes": result.rows(),
            "why": [why.to_dict() for why in whys],
            "steps": trip.rows(),
            "gauges": result.gauges,
            "failure": failure,
            **{key: getattr(trip, key) for key in ("lost", "new", "rewired", "functions", "renamed")},
            "warnings": [warning._asdict() for warning in trip.warnings],
        }
        lines = [re.sub(r"set (\w+)=(\w+)", _as_option, repr(why)) for why in whys]
        if result.takes_trip and not options.why:
            lines += ["", *map(repr, result.steps)]
            if not failure:
                lines += ["", listing(headline(trip), trip.changes())]
        if not options.json:
            warn(trip.warnings)
        if options.output and not failure:
            text = written(result.graph, options.output)
            if options.output == "-":
                return Answer(text, data | {"mlir": text})
        return Answer(in_options("\n".join(lines)), data, int(bool(failure)))


def _as_option(setting: re.Match[str]) -> str:
    option, _, can_be_off = SETTINGS[setting[1]]
    if setting[2] == "True":
        return f"use {option} on" if can_be_off else f"add {option}"
    return f"use {option} off" if can_be_off else f"drop {option}"


class Cluster(AnalysisCommand):
    about = "gather the ops that are marked for a TPU into clusters"
    why = "explain what becomes of an op"

    def add_options(self, parser: ArgumentParser) -> None:
        parser.add_argument("--as-tensorflow", action="store_true", help="as TensorFlow does, even if results change")
        add_output(parser, "write the clustered program")

    def analyse(self, program: Any, options: Namespace) -> Any:
        return tk.cluster(program, as_tensorflow=options.as_tensorflow)

    def answer_from(self, result: Any, options: Namespace) -> Answer:
        answer = super().answer_from(result, options)
        return answer if result.refusal else with_output(answer, result, options.output)


class Convert(GraphCommand):
    about = "write MLIR as a GraphDef, a GraphDef as MLIR, or StableHLO as HLO"
    landmark = ""

    def add_options(self, parser: ArgumentParser) -> None:
        add_output(parser, "a name in .mlir, .pb, .pbtxt or .hlo, or '-'", required=True)
        parser.add_argument("--functionalize", action="store_true", help="first turn v1 control flow into If and While")
        parser.add_argument("--as-tensorflow", action="store_true", help=AS_TENSORFLOW)
        parser.add_argument("--to", choices=("mlir", "graphdef"), help="what to write, where OUT's name does not tell")

    def answer(self, graph: Any, options: Namespace) -> Answer:
        is_program = isinstance(graph, tk.Program)
        is_hlo = is_program and graph.dialect == "hlo"
        if is_hlo:
            _check_stablehlo_to_hlo(graph, options)
        elif disk.is_named(options.output, ".hlo"):
            problem = "this is a TensorFlow graph, and only StableHLO can be converted to HLO"
            raise InputError(f"{problem}: expected an output in .mlir, .pb or .pbtxt", options.file)
        result = tk.functionalize(graph, as_tensorflow=options.as_tensorflow) if options.functionalize else None
        warnings = result.warnings if result else []
        to_standard_output = options.output == "-"
        usual = "graphdef" if is_program and not is_hlo and to_standard_output else ""
        text = written(result.graph if result else graph, options.output, options.to or usual)
        if result and not to_standard_output:
            text = listing(text, [f"for {old}, fetch {new}" for old, new in result.renamed.items()])
        if not options.json:
            warn(warnings)
        output = text if to_standard_output else options.output
        return Answer(text, {"output": output, "warnings": [warning._asdict() for warning in warnings]})


def _check_stablehlo_to_hlo(program: tk.Program, options: Namespace) -> None:
    if not is_from_stablehlo(program):
        raise InputError("this is HLO, which cannot be converted: expected MLIR or a GraphDef", options.file)
    if options.to or options.functionalize or not (options.output == "-" or disk.is_named(options.output, ".hlo")):
        problem = "this is StableHLO, which can be converted only to HLO"
        raise InputError(f"{problem}: expected -o NAME.hlo or -o -, without --to or --functionalize", options.file)


def with_output(answer: Answer, result: Any, output: str | None) -> Answer:
    """Write the result's program, if that is asked for. On standard output it takes the answer's place."""
    text = written(result.program, output) if output else ""
    return Answer(text, {"mlir": text}) if output == "-" else answer


def written(graph: Any, output: str, to: str = "") -> str:
    """A GraphDef or a program goes to the output, in the format that its name or `to` asks for. Gives what to print."""
    is_program = isinstance(graph, tk.Program)
    if disk.is_named(output, ".pb", ".pbtxt") or to == "graphdef":
        if to == "mlir":
            raise InputError("this is a GraphDef's name: expected one such as model.mlir", output)
        if disk.is_named(output, ".mlir"):
            raise InputError("this is a name for MLIR: expected one such as model.pb", output)
        graphdef = tk.to_graphdef(graph) if is_program else graph
        if output == "-":
            return graphdef.to_text().rstrip("\n")
        graphdef.save(output)
    else:
        program = graph if is_program else graph.program()
        if output == "-":
            return to_text(program).rstrip("\n")
        tk.save(program, output)
    return f"Wrote {output}"
