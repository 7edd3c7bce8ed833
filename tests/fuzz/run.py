"""Fuzz one reader, and the analyses behind it: `python -m tests.fuzz.run READER FOLDER [SECONDS]`. It needs atheris.

Coverage of the readers guides it, and every kernel runs compiled, with bounds checks. FOLDER keeps the inputs that
reached new code, and in `findings` one input for each place that raised or hung.
"""

import inspect
import os
import random
import signal
import sys
import traceback
from pathlib import Path

GUIDING = ("formats", "ir.hlo", "ir.syntax", "ir.verify", "ir.draft")
PATIENCE = 20  # seconds of processor time


def instrument(atheris, kernel):
    """A kernel's helpers are left as they are, since numba cannot compile instrumented code."""
    from tfcompkit.ir.compiling import helpers_of

    for name, module in list(sys.modules.items()):
        if name.removeprefix("tfcompkit.").startswith(GUIDING) and name.startswith("tfcompkit."):
            own = [thing for thing in vars(module).values() if getattr(thing, "__module__", "") == name]
            helpers = [thing.python for thing in own if isinstance(thing, kernel.kernel)]
            for function in helpers:  # the list grows as we go
                helpers += [helper for helper in helpers_of(function).values() if helper not in helpers]
            own = [thing for thing in own if not (inspect.isfunction(thing) and thing in helpers)]
            methods = [method for thing in own if inspect.isclass(thing) for method in vars(thing).values()]
            for function in {*map(inspect.unwrap, filter(inspect.isfunction, own + methods))}:
                if function.__code__.co_filename == module.__file__:
                    atheris.instrument_func(function)


def hang(*_):
    raise TimeoutError


def main(reader, folder, seconds="600"):
    corpus, findings = Path(folder, reader), Path(folder, "findings")
    os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(Path(folder, "numba")), TFCOMPKIT_QUIET="1")
    import atheris

    from tests.fuzz.damage import LARGEST, damaged, samples, survives
    from tfcompkit.ir import kernel

    kernel.COMPILE_FROM, clean = 0, samples(reader)
    for place in (corpus, findings):
        place.mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(clean):
        (corpus / f"sample{number}").write_bytes(data)
        survives(data)  # which also compiles the kernels
    instrument(atheris, kernel)
    signal.signal(signal.SIGVTALRM, hang)

    def mutate(data, most, seed):
        rng = random.Random(seed)
        return atheris.Mutate(data, most) if rng.random() < 0.25 else damaged(data, rng.choice(clean), rng)[:most]

    def attempt(data):
        signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
        try:
            survives(data)
        except Exception as error:
            ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "tfcompkit" in frame.filename]
            place = "".join(f"-{Path(frame.filename).stem}-{frame.lineno}" for frame in ours[-1:])
            if not (file := findings / f"{reader}-{type(error).__name__}{place}").exists():
                file.write_bytes(data)
                print("Found", file.name, flush=True)

    options = [f"-max_total_time={seconds}", f"-max_len={LARGEST}", f"-artifact_prefix={findings}/", "-verbosity=1"]
    atheris.Setup([sys.argv[0], str(corpus), *options], attempt, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
