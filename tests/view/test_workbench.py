"""The workbench through its messages, with no browser."""

import json
import random

import pytest

import tfcompkit as tk
from tests.programs import edges, names, random_text, training_step
from tfcompkit.view.scene import key_of


class Page:
    def __init__(self, *arguments, **options):
        self.bench, self.replies = tk.explore(*arguments, **options), []
        self.bench.send = self.replies.append

    def ask(self, name, *arguments):
        self.bench._receive({"id": 1, "name": name, "arguments": arguments})
        json.dumps([self.bench._page, self.bench._source], ensure_ascii=False).encode()
        return self.replies[-1]

    def controls(self):
        return [control for group in self.bench._page["panel"]["controls"].values() for control in group]

    def replayed(self):
        scope = {"tk": tk}
        exec(self.bench.code, scope)
        return scope["edited"]


def test_a_toggle_reports_what_changed_and_undo_reports_the_reverse():
    page = Page(training_step(), select="second")
    page.ask("control", "attr:device_ordinal", "1")
    assert page.bench._page["news"] == ["Effect edge lost: first \u2192 second"]
    page.ask("control", "attr:device_ordinal", 2)
    assert page.bench._page["news"] == ["Nothing changed in ordering and pruning."]
    page.ask("undo"), page.ask("undo")
    assert page.bench._page["news"] == ["Effect edge gained: first \u2192 second"]
    assert names(page.bench.selection) == ["second"]


def test_a_refused_edit_changes_nothing():
    page = Page(training_step(), select="second")
    start = page.bench.program
    assert "not a whole number" in page.ask("control", "attr:device_ordinal", "one")["error"]["message"]
    assert page.ask("rewrite", "module {\n  oops\n}")["error"]["line"] == 2
    assert page.bench.program is start


def test_editing_the_text_keeps_facts_and_the_selection():
    start = training_step()
    page = Page(start, select="write")
    page.ask("control", "must_execute", True)
    page.ask("rewrite", page.ask("text")["answer"].replace("device_ordinal = 0", "device_ordinal = 5", 1))
    assert page.bench.selection[0].facts.must_execute
    assert edges(page.bench.program) == [("write", "read")]
    assert tk.compare(page.bench.program, page.replayed()).same


def test_deleting_a_used_op_leaves_placeholders_that_connecting_removes():
    page = Page(training_step(), select="one")
    page.ask("control", "delete")
    assert names(page.bench.program["write"].operands) == ["v", "input"]
    page.ask("select", [key_of(page.bench.program.value("table")), "op:write"])
    page.ask("control", "connect:1:1")
    assert names(page.bench.program["write"].operands) == ["v", "table"]
    assert "input" not in page.bench.program


def test_search_finds_by_name_resource_and_line():
    page = Page(tk.example("mlp_adam.flat"))
    assert [hit["name"] for hit in page.ask("search", "update arg5")["answer"]] == ["AssignSubVariableOp_1"]
    assert page.ask("search", "line 106")["answer"][0]["name"] == "AssignSubVariableOp_1"
    assert page.ask("search", "no such thing")["answer"] == []


@pytest.mark.parametrize("seed", range(10))
def test_any_series_of_clicks_gives_a_page_and_code_that_repeats_it(seed):
    rng = random.Random(seed)
    start = [
        tk.Builder().build(),
        training_step(),
        training_step("flat"),
        training_step("island"),
        tk.load(random_text(seed)),
    ][seed % 5]
    page = Page(start, show=["effects", "prune", "consts", "diagnose"][: 2 + seed % 3])

    def use_a_control():
        control = rng.choice(page.controls() or [{"id": "", "kind": "", "options": []}])
        values = {
            "switch": [True, False],
            "number": [0, 1],
            "text": ["", "a'\"\\<b>"],
            "code": ["", "[1, @f]", "{"],
            "pair": [["_n", "1 : i32"], ["a b.c", "x"]],
        }
        page.ask("control", control["id"], rng.choice(values.get(control["kind"]) or control["options"] or [None]))

    def select():
        ops = page.bench.program.module.walk()
        page.ask(
            "select",
            [key_of(rng.choice(page.bench.program.ops or ops)) for _ in range(rng.randint(0, 1))]
            + [key_of(rng.choice(ops))] * rng.randint(0, 1),
        )

    moves = [
        *[use_a_control] * 6,
        *[select] * 4,
        lambda: page.ask("add", rng.choice(["VarHandleOp", "AssignVariableOp", "AddN", "Const", "PrintV2"])),
        lambda: page.ask(rng.choice(["undo", "redo", "svg"])),
        lambda: page.ask("landmark", "effects", rng.choice(["before", "after", "today"])),
        lambda: page.ask("set_view", rng.choice(["graph", "nearby", "lanes"])),
        lambda: page.ask("compare", rng.choice(["", "start", "effects:before", "consts:before"])),
        lambda: page.ask("step", rng.choice(["effects", "prune", "consts", ""]), rng.randint(0, 5)),
    ]
    for _ in range(50):
        rng.choice(moves)()
    assert tk.compare(page.bench.program, page.replayed()).same
    assert tk.load(tk.to_mlir(page.bench.program)).functions
