"""A subclass of Result needs no entry in the view, and one line in `systems` gives it all the rest."""

import json
import sys
from types import ModuleType
from xml.etree import ElementTree

import pytest

import tfcompkit as tk
from tfcompkit import systems
from tfcompkit.cli import main
from tfcompkit.ir.graph import Edges

HOSTILE = '"><script>alert(1)</script>'


class Logs(tk.Result):
    """Find each logarithm of a negation, which is NaN for 100% of positive inputs."""

    dialects = ("tf",)

    @property
    def findings(self):
        logs = [op for op in self.program.find("Log") if op.inputs[0].type == "tf.Neg"]
        return [tk.Finding(f"{op} takes {op.inputs[0]}", [op], {"op": op.name, "of": {"Neg"}}, "fault") for op in logs]


class Depth(tk.Result):
    """An op is one deeper than its first input."""

    def fact(self, op):
        return 1 + self.fact(op.inputs[0]) if isinstance(op, tk.Op) else 0


def program(first="Neg"):
    g = tk.Builder()
    return g.build(g.Log(getattr(g, first)(g.arg("x"), name="inner"), name="log"))


def marked(svg, style):
    groups = ElementTree.fromstring(svg).iterfind(".//{*}g[@class='figure']/*")
    return [group.get("data-key") or group.get("data-to") for group in groups if style in group.get("class").split()]


@pytest.fixture
def listed(monkeypatch, tmp_path):
    """As if systems/logs.py held the class, and the list had a line for it."""
    module = ModuleType("tfcompkit.systems.logs")
    module.Logs = Logs
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setattr(systems, "ANALYSES", (*systems.ANALYSES, "logs:Logs"))
    monkeypatch.chdir(tmp_path)
    tk.save(program(), "bad.mlir")
    tk.save(program("Abs"), "good.mlir")
    systems.analyses.cache_clear()
    yield
    systems.analyses.cache_clear()


def test_it_gets_a_command(listed, capsys):
    def run(*arguments):
        return main(["logs", *arguments]), capsys.readouterr().out

    assert run("bad.mlir") == (1, "Logs: 1 finding\n  log takes inner\n")
    assert run("good.mlir") == (0, "Logs: 0 findings\n")
    assert run("bad.mlir", "--why", "log")[1].startswith("log takes inner.")
    assert json.loads(run("bad.mlir", "--json")[1]) == {"rows": [{"op": "log", "of": "Neg"}], "warnings": []}
    whys = json.loads(run("bad.mlir", "--why", "log", "--why", "inner", "--json")[1])["why"]
    assert [why["summary"] for why in whys] == ["log takes inner.", "logs finds nothing at inner."]
    assert run("example:tf_send_recv.hlo") == (2, "")


def test_the_help_has_its_docstring(listed, capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    assert "logs find each logarithm of a negation" in " ".join(capsys.readouterr().out.split())


def test_it_gets_a_section_of_the_report(listed):
    assert tk.report(program()).rows()[-1] == {
        "analysis": "logs",
        "status": "fault",
        "summary": "Logs: 1 finding",
        "findings": ["log takes inner"],
    }
    assert (main(["report", "bad.mlir"]), main(["report", "good.mlir"])) == (1, 0)
    assert "logs" not in tk.report(tk.example("tf_send_recv.hlo")).results


def test_it_gets_a_toggle(listed):
    state = tk.explore(program(), select="log")._exploration
    assert state.model()["analyses"][-1] == {"name": "logs", "title": "Logs", "on": False, "steps": False}
    state.show("logs", True)
    assert state.model()["panel"]["sections"][-1]["summary"] == "log takes inner."
    assert marked(state.svg(), "found") == ["op:log"]


def test_it_gets_a_picture_by_its_name(listed, capsys):
    assert main(["draw", "bad.mlir", "--show", "logs", "-o", "-"]) == 0
    assert marked(capsys.readouterr().out, "found") == ["op:log"]


def test_a_class_that_is_not_listed_can_be_shown():
    for picture in (
        tk.draw(Logs(program())),
        tk.draw(Logs(program()).why("log")),
        tk.draw(program(), show=Logs),
        tk.explore(program(), show=["prune", Logs]).picture(),
    ):
        assert marked(picture.svg, "found") == ["op:log"]
    assert "now found: log" in repr(tk.compare(program("Abs"), program(), show=[Logs]))


def test_a_changed_fact_is_compared():
    shallow = program().with_operands("log", ["x"])
    assert "log: 2 -> 1" in repr(tk.compare(program(), shallow, show=[Depth]))


def test_facts_are_compared_to_the_end_of_a_long_program():
    @tk.rule("forward", start=0)
    def depth(op, before):
        return 1 + max(before.values(), default=0)

    g = tk.Builder()
    x = g.arg("x")
    for n in range(600):
        x = g.Neg(x, name=f"n{n}")
    long = g.build(x)
    text = repr(tk.compare(long, long.with_operands("n550", ["x"]), show=[depth]))
    assert "n550: 551 -> 1" in text
    assert text.endswith("... and 30 more")


def test_styles_of_its_own_are_drawn_named_and_stay_text():
    class Own(Logs):
        def marks(self):
            logs = [finding.things[0] for finding in self.findings]
            edges = Edges.of([(op.index, op.inputs[0].index) for op in logs])
            return tk.Marks({HOSTILE: tk.flags_of(self.program, logs)}, {"blames": edges}) if logs else tk.Marks()

    svg = tk.draw(Own(program())).svg
    assert (marked(svg, "found"), marked(svg, "related")) == (["op:log"], ["op:inner"])
    assert {HOSTILE, "blames"} <= {*ElementTree.fromstring(svg).itertext()}
    comparison = tk.compare(program(), program("Abs"), show=Own)
    assert [row["change"] for row in comparison.rows()][-2:] == ["blames edge lost", f"no longer {HOSTILE}"]
    assert "<script>" not in tk.draw(comparison).svg


def test_what_is_no_analysis_is_refused():
    for show in (int, [3], [["prune"]], Logs(program())):
        with pytest.raises(tk.InputError, match="an analysis"):
            tk.draw(program(), show=show)


def test_a_name_of_several_words():
    class UsedTypes(tk.Result):
        pass

    assert (UsedTypes.name, UsedTypes.title) == ("used_types", "Used types")


def test_the_neighbourhood_of_an_argument():
    svg = tk.draw(program(), show=[Depth], around="x").svg
    assert "op:inner" in svg
