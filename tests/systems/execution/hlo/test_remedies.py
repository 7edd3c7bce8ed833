"""A remedy's words, its code and its program are one edit."""

import random
import re

import pytest

import tfcompkit as tk
from tests.programs import swap
from tests.systems.execution.brute_force import random_transfers
from tests.systems.execution.hlo.test_runs import question_and_answer
from tfcompkit.systems.execution.remedy import changed, in_words


def chained_swap():
    b, route = tk.HloBuilder(), [(0, 1), (1, 0)]
    sent = b.send(b.replica_id(), route=route, name="out")
    return b.build(b.recv_with_token("u32[]", sent, route=route, name="back")[0])


def carried_out(text, program):
    """Do as a reader of the words would."""
    for clause in re.split(r", and |; then ", text.split(". ")[0]):
        if found := re.fullmatch(r"give (\S+) a fresh token", clause):
            program = program.with_token(found[1], None)
        elif found := re.fullmatch(r"give (\S+) the token of (\S+)", clause):
            program = program.with_token(found[1], found[2])
        else:
            wait, post = re.fullmatch(r"move the wait at (\S+) below (\S+), with a control edge", clause).groups()
            program = program.with_control_edge(post, wait)
            names = [op.name for op in program.ops]
            assert names.index(post) < names.index(wait)
    return program


def test_a_fresh_token_is_called_one():
    remedy = tk.run(chained_swap()).remedy
    assert remedy.text.startswith("give back_start a fresh token, and ")
    assert remedy.code.startswith("program.with_token('back_start', None).")


@pytest.mark.parametrize("program", [swap(), swap(3), chained_swap(), question_and_answer()])
def test_words_code_and_program_agree(program):
    remedy = tk.run(program).remedy
    assert tk.to_hlo(carried_out(remedy.text, program)) == tk.to_hlo(eval(remedy.code)) == tk.to_hlo(remedy.program)


def test_every_change_that_may_be_tried_says_what_it_does():
    compared = 0
    for seed in range(30):
        program = random_transfers(random.Random(seed), 3, 2)
        for change in tk.run(program, devices=2, seed=seed).machine.changes():
            try:
                edited = changed(program, change)
            except tk.InputError:
                continue
            assert tk.to_hlo(carried_out(in_words(change), program)) == tk.to_hlo(edited)
            compared += 1
    assert compared > 30
