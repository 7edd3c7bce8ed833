import random
import re

import pytest

import tfcompkit as tk
from tests.programs import MODULES, entry, exchange, names, plain_text, random_module

FILES = sorted([*MODULES.glob("real/*.hlo.gz"), *MODULES.glob("random/*.hlo")])


def described(program):
    return [(op.name, op.type, op.results[0].type, names(op.operands), op.attrs) for op in program.ops]


@pytest.mark.parametrize("path", FILES[::3], ids=lambda path: path.name)
def test_a_reprint_reads_as_the_same_module(path):
    program = tk.load(path)
    again = tk.load(tk.to_hlo(program))
    assert described(again) == described(program)
    assert tk.to_hlo(again) == tk.to_hlo(program)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("  ", "\t").encode("utf-8-sig"),
        lambda text: text.replace("\n", " ").encode(),
        lambda text: ("// a note\n" + text.replace(", ", " /* } */ ,\n ")).encode(),
    ],
)
def test_spacing_and_encoding_do_not_matter(change):
    text = tk.to_hlo(random_module(1))
    squeezed = re.sub(r"\s", "", tk.to_hlo(tk.load(change(text))))
    assert squeezed == re.sub(r"\s", "", text)


def test_the_spelling_of_2018():
    program = tk.load("""HloModule old:
    ENTRY %main () -> pred[2,1] {
      %token = token[] generate-token()
      %a = f32[2,1]{1,0} constant(f32[2,1] { {1}, {2} })
      %pair = (f32[1], s32[]) constant((f32[1], s32[]) ( f32[1] {5}, 7 ))
      ROOT %less = pred[2,1] less-than(f32[2,1] %a, f32[2,1] %a), sharding={maximal device=-1}
    }""")
    assert [op.type for op in program.ops] == ["hlo.after-all", "hlo.constant", "hlo.constant", "hlo.compare"]
    assert (program["less"].attrs["direction"], program["a"].attrs["literal"]) == ("LT", [[1], [2]])
    assert tk.verify(program).valid
    assert "  token_ = token[] after-all()" in tk.to_hlo(program)


def test_shorthands_become_instructions():
    program = entry("""u = tuple(p, tuple(p, t))
        a = add(u#0, u#1#0)
        u_0 = negate(a)
        start = ((f32[2]), f32[2], u32[]) negate-start(u#0)
        done = f32[2] negate-done(start)""")
    assert names(program["a"].operands) == ["u_0.1", "u_1_0"]
    assert names(program["start"].operands) == ["u_0.1"]
    assert names(tk.dataflow(program).sources("done")) == ["wrapped_negate{}"]


def test_ops_know_their_line_of_python():
    assert tk.example("jax_ordered_effects.hlo")["add.3"].python_line == "make_real.py:71"
    assert tk.example("tf_send_recv.hlo")["XlaSend.4"].python_line == "ops.py:1278"


def test_shardings_of_newer_jax_equal_the_older():
    program = entry("""a = f32[2] negate(p), sharding={single_device[device_id=1]}
        b = f32[2] negate(a), sharding={maximal device=1 metadata={op_name="b"}}""")
    assert list(map(repr, tk.isolate_domains(program).edges)) == ["p -> a"]


def test_a_name_that_several_computations_use():
    program = entry("c = call(p), to_apply=f", "f { p = f32[2] parameter(0) }")
    assert program["p@f"] == program["f/%p"] != program["p@e"]
    assert program["c@e"] == program["%c"]
    with pytest.raises(tk.InputError, match="p@f, p@e"):
        program["p"]


def test_several_modules_are_a_group():
    group = tk.load(tk.to_hlo(exchange()) * 2)
    assert len(group.entries) == 2
    assert len(tk.load(tk.to_hlo(group)).ops) == 2 * len(exchange().ops)


@pytest.mark.parametrize(
    ("body", "column", "message"),
    [
        ("a = f32[2] negat(p)", 1, "Did you mean negate"),
        ("a = f33[2] negate(p)", 5, "element type"),
        ("a = f32[2]{1} negate(p)", 5, "layout"),
        ("a = f32[2] add(p, q)", 19, "q is not defined"),
        ("a = f32[2] add(p p)", 18, "',' or ')'"),
        ("a = f32[2] add(p)", 1, "expected 2"),
        ("a = f32[2] negate(f32[3] p)", 19, "p has the shape f32[2]"),
        ("a = f32[2] negate(p), metadata={op_name=", 32, "brackets and quotes closed"),
        ("a = f32[2] call(p), to_apply=nowhere", 1, "nowhere is not defined"),
        ("a = f32[2] constant({1, 2, 3})", 1, "does not fit its shape"),
        ("a = broadcast(p), dimensions={0}", 1, "cannot be inferred"),
        ("a = f32[2] negate(p), control-predecessors={z}", 23, "z is not defined"),
        ("p = f32[2] negate(p)", 1, "defined twice"),
        ("a f32[2] negate(p)", 3, "'='"),
        ("a = " + "(" * 70 + ")" * 70 + " tuple()", 30, "nested at most 24 deep"),
    ],
)
def test_an_error_has_its_place(body, column, message):
    with pytest.raises(tk.InputError, match=re.escape(message)) as caught:
        entry(body + "\n" * message.startswith("brackets") + '"' * message.startswith("brackets"))
    assert (caught.value.line, caught.value.column) == (5, column)


def test_old_text_is_pointed_to_the_landmark():
    text = plain_text(exchange("before"))
    assert "landmark 'before'" in repr(tk.verify(tk.load(text)))
    with pytest.raises(tk.InputError, match="landmark 'before'"):
        tk.load(text.replace("main {", "main () -> f32[4] {").replace("ROOT ", "").replace("back =", "ROOT back ="))


def test_new_text_can_be_read_as_of_before():
    assert tk.to_hlo(tk.load(tk.to_hlo(exchange()), landmark="before")).count("token[])") == 0


def test_damaged_text_is_refused_or_analysed_but_never_crashes():
    rng, outcomes = random.Random(5), set()
    for _ in range(400):
        words = re.findall(r"[\w.-]+|\s+|.", tk.to_hlo(random_module(rng.randrange(10))))
        places = [n for n, word in enumerate(words) if not word.isspace()]
        words[rng.choice(places)] = rng.choice([words[rng.choice(places)], "", "7", "tuple"])
        try:
            program = tk.load("".join(words), format="hlo")
            outcomes.add(tk.verify(program, order=True).valid)
            for analysis in (tk.prune, tk.ordering, tk.isolate_domains, tk.dataflow, tk.points_to, tk.assign_layouts):
                repr(analysis(program))
        except tk.InputError:
            outcomes.add("refused")
    assert outcomes == {True, False, "refused"}


def test_objects_of_jax_give_their_text():
    def stand_in(**methods):
        return type("Stage", (), {"__module__": "jax.stages", **{k: staticmethod(v) for k, v in methods.items()}})()

    module = stand_in(to_string=lambda: tk.to_hlo(exchange()))
    lowered = stand_in(compiler_ir=lambda _: stand_in(get_hlo_module=lambda: module), as_text=lambda: "StableHLO")
    for thing in (lowered, stand_in(as_text=module.to_string), stand_in(lower=lambda: lowered)):
        assert described(tk.load(thing)) == described(exchange())


def test_each_dialect_is_refused_where_the_other_is_wanted():
    for function in (tk.effects, tk.consts, tk.diagnose, tk.aliases, tk.to_mlir, tk.break_up_islands):
        with pytest.raises(tk.InputError, match="this is HLO"):
            function(exchange())
    for function in (tk.verify, tk.dataflow, tk.ordering, tk.to_hlo, tk.remove_domains, tk.upgrade):
        with pytest.raises(tk.InputError, match="expected HLO"):
            function(tk.Builder().build())


def receiving(*attributes):
    recvs = [f" r{n} = (f32[], u32[], token[]) recv(t), {written}\n" for n, written in enumerate(attributes)]
    return "ENTRY e {\n t = token[] after-all()\n" + "".join(recvs) + " ROOT end = token[] after-all()\n}\n"


@pytest.mark.parametrize(
    ("good", "bad", "words"),
    [
        ("channel_id=1", "channel_id=1.5", "'1.5' is no channel"),
        ("is_host_transfer=true", "is_host_transfer=yes", "'yes' cannot be the value of is_host_transfer"),
    ],
)
def test_a_channel_or_a_flag_that_means_nothing_is_refused_even_on_a_repeated_line(good, bad, words):
    with pytest.raises(tk.InputError, match=words) as refusal:
        tk.load(receiving(good, good, bad, good))
    assert refusal.value.line == 5


def test_channels_and_flags_as_the_first_release_saved_them():
    saved = receiving('channel_id="3", is_host_transfer=1', 'channel_id=-1, is_host_transfer="false"')
    meant = receiving("channel_id=3, is_host_transfer=true", "channel_id=-1, is_host_transfer=false")
    assert tk.to_hlo(tk.load(saved)) == tk.to_hlo(tk.load(meant))


def test_an_instruction_whose_flag_is_respelled_keeps_its_computation():
    sorting = """less { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = pred[] compare(a, b), direction=LT }
    ENTRY e { x = f32[4] parameter(0)  ROOT s = f32[4] sort(x), dimensions={0}, is_stable=1, to_apply=less }"""
    program = tk.load(sorting)
    assert program.graph.calls[0].tolist() == [program["@less"].index]
    assert "is_stable=true, to_apply=less" in tk.to_hlo(program)


def test_an_edit_writes_a_channel_or_a_flag_as_xla_does():
    program = tk.load(receiving("channel_id=1"))
    for flag, word in ((1, "true"), ("true", "true"), (False, "false")):
        edited = program.with_channel("r0", "3").with_attr("r0", is_host_transfer=flag)
        assert f"channel_id=3, is_host_transfer={word}" in tk.to_hlo(edited)
    with pytest.raises(tk.InputError, match="expected True or False"):
        program.with_attr("r0", is_host_transfer="yes")


def test_a_transfer_with_two_channels_is_not_saved_over_a_good_file(tmp_path):
    program, file = tk.example("tf_send_recv.hlo"), tmp_path / "module.hlo"
    tk.save(program, file)
    with pytest.raises(tk.InputError, match="differ in their channel_id"):
        tk.save(program.with_attr(program.find("send")[0], channel_id=7), file)
    assert tk.to_hlo(tk.load(file)) == tk.to_hlo(program)


def test_a_text_that_stops_within_an_attribute_is_said_to_look_cut_off():
    whole = receiving("channel_id=1, frontend_attributes={a=1}")
    for end in ("frontend_attribu", "{a="):
        with pytest.raises(tk.InputError, match="Is it cut off"):
            tk.load(whole[: whole.index(end) + len(end)])
