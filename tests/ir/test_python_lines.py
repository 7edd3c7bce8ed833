"""An op is said to be made at the innermost line of the user's own."""

import pytest

import tfcompkit as tk

TF, MAKING = "/env/lib/python3.11/site-packages/tensorflow/", "python/framework/ops.py"
THREADS = ["/usr/lib/python3.11/threading.py", r"C:\\Python311\\Lib\\threading.py", "<frozen runpy>"]


def made_at(*files):
    stack = f'"{files[-1]}":{len(files)}:0'
    for line, file in reversed([*enumerate(files[:-1], 1)]):
        stack = f'callsite("{file}":{line}:0 at {stack})'
    program = tk.load(f'func.func @f() {{ "tf.NoOp"() : () -> () loc("idle"({stack}))  return }}')
    return program["idle"].python_line


@pytest.mark.parametrize("thread", THREADS)
def test_a_replicas_thread_is_not_where_its_ops_are_made(thread):
    stack = [thread, TF + "python/distribute/mirrored_run.py", "train.py", TF + "dtensor/python/api.py", TF + MAKING]
    assert made_at(*stack) == made_at(*stack[::-1]) == "train.py:3"
    assert made_at(*stack[:2], TF + MAKING) == f"{TF}{MAKING}:3"


def test_the_innermost_line_counts_whichever_way_the_stack_is_written():
    assert made_at("main.py", "model.py", TF + MAKING) == made_at(TF + MAKING, "model.py", "main.py") == "model.py:2"
