"""Runs on Pyodide when the book is built. It opens every lesson's workbenches, and packs the Python that readers fetch.

The job is in /out/job.json. Bytecode, which only this Python can make, is packed too, for a quicker start.
"""

import compileall
import json
import py_compile
import shutil
import site
import sys
import zipfile
from contextlib import redirect_stdout
from fnmatch import fnmatch
from io import StringIO
from pathlib import Path

OUT = Path("/out")
PACKAGES = Path(site.getsitepackages()[0])
STDLIB = Path(zipfile.__loader__.archive).resolve()
UNCHECKED = py_compile.PycInvalidationMode.UNCHECKED_HASH  # an archive does not keep the times of files
NOT_NEEDED = ("*/tests/*", "numpy/f2py/*", "numpy/*.pyi", "*.a", "*.h", "*.pxd", "*/RECORD")


def install(wheels):
    for wheel in wheels:
        with zipfile.ZipFile(f"/parts/{wheel}") as archive:
            needed = [name for name in archive.namelist() if not any(fnmatch(name, other) for other in NOT_NEEDED)]
            archive.extractall(PACKAGES, needed)
    shutil.copytree("/repository/tfcompkit", PACKAGES / "tfcompkit", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("kernel.py", "stand_ins.py"):
        shutil.copy(Path(__file__).with_name(name), PACKAGES)
    compileall.compile_dir(PACKAGES / "tfcompkit", quiet=1, invalidation_mode=UNCHECKED)


def open_all(recipes):
    import stand_ins

    stand_ins.install()
    import kernel

    with redirect_stdout(StringIO()):
        return {key: json.loads(kernel.serve(json.dumps(["open_lesson", key, *code]))) for key, code in recipes.items()}


def imported_from(folder):
    files = {Path(getattr(module, "__file__", None) or "") for module in list(sys.modules.values())}
    return sorted(file for file in files if file.suffix == ".py" and file.is_relative_to(folder))


def pack_packages():
    for file in imported_from(PACKAGES):
        if not file.is_relative_to(PACKAGES / "tfcompkit"):
            py_compile.compile(file, invalidation_mode=UNCHECKED, doraise=True)
    shutil.make_archive(OUT / "site/packages", "zip", PACKAGES)


def pack_stdlib():
    with zipfile.ZipFile(shutil.copyfile(STDLIB, OUT / "site/python_stdlib.zip"), "a", zipfile.ZIP_DEFLATED) as archive:
        for file in imported_from(STDLIB):
            name = file.relative_to(STDLIB).as_posix()
            source = archive.extract(name, "/tmp/stdlib")
            archive.write(py_compile.compile(source, dfile=str(file), invalidation_mode=UNCHECKED), f"{name}c")


job = json.loads((OUT / "job.json").read_text())
install(job["wheels"])
(OUT / "opened.json").write_text(json.dumps(open_all(job["recipes"])))
pack_packages()
pack_stdlib()
