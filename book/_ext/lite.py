"""A Sphinx extension that adds JupyterLite, where a reader edits and runs the lessons. It uses live.py's Pyodide."""

import hashlib
import json
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import nbformat
import parts
from packaging.utils import canonicalize_name
from sphinx.errors import ExtensionError

BOOK = Path(__file__).resolve().parents[1]
WORK = BOOK / "_build" / "lite"
INSTALLED = Path(sys.prefix, "share/jupyter/labextensions")
KERNEL = "@jupyterlite/pyodide-kernel-extension"
EXTENSIONS = (KERNEL, "@jupyter-widgets/jupyterlab-manager", "anywidget")
WHEELS = (
    f"anywidget=={version('anywidget')}",  # these two must suit their installed extensions
    f"ipywidgets=={version('ipywidgets')}",
    "asttokens==3.0.2",
    "comm==0.2.3",
    "executing==2.3.0",
    "ipython==9.19.1",
    "ipython-pygments-lexers==1.2.0",
    "jedi==0.19.2",
    "micropip==0.11.1",
    "parso==0.8.8",
    "prompt-toolkit==3.0.53",
    "psygnal==0.17.0",
    "pure-eval==0.2.4",
    "pygments==2.21.1",
    "stack-data==0.6.3",
    "typing-extensions==4.16.0",
    "wcwidth==0.9.6",
)
SETTINGS = {
    "@jupyterlab/docmanager-extension:plugin": {"autosaveInterval": 2}
}  # seconds, so that a reload loses nothing
WIDGET = "application/vnd.jupyter.widget-view+json"
LINK = '<p><a href="../lite/lab/index.html?path={}.ipynb">Edit and run this lesson in your browser</a></p>'


def link(app, name, source):
    """Below a lesson's title."""
    if name.startswith("lessons/"):
        notebook = json.loads(source[0])
        first = notebook["cells"][0]
        title, _, rest = "".join(first["source"]).partition("\n")
        first["source"] = f"{title}\n\n{LINK.format(Path(name).name)}\n{rest}"
        source[0] = json.dumps(notebook)


def _copy_lessons():
    """JupyterLite wants an output's text in one string, as nbformat reads it, and not in lines as it is stored."""
    (WORK / "files").mkdir(parents=True)
    for path in (BOOK / "lessons").glob("*.ipynb"):
        notebook = nbformat.read(path, 4)
        for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
            output.get("data", {}).pop(WIDGET, None)  # its picture shows until the cell is run
        (WORK / "files" / path.name).write_text(json.dumps(notebook))


def _archives(site):
    """By name, all that the kernel loads as it starts. So no lesson installs anything, and no index is asked."""
    of_kernel = [wheel for wheel in (INSTALLED / KERNEL).rglob("*.whl") if "widgetsnbextension" not in wheel.name]
    wheels = {canonicalize_name(wheel.name.split("-")[0]): wheel for wheel in (*parts.wheels(WHEELS), *of_kernel)}
    return {"tfcompkit": site / "live" / "packages.zip", **wheels}


def _configure(site, packages):
    kernel = {
        "pyodideUrl": "./../live/pyodide.mjs",
        "disablePyPIFallback": True,
        "loadPyodideOptions": {"lockFileURL": "pyodide-lock.json", "packages": packages},
    }
    page = {"appName": "tfcompkit", "exposeAppInBrowser": True, "litePluginSettings": {f"{KERNEL}:kernel": kernel}}
    build = {
        "apps": ["lab"],
        "output_dir": str(site / "lite"),
        "federated_extensions": [str(INSTALLED / name) for name in EXTENSIONS],
        "ignore_sys_prefix": True,  # or whatever else is installed would come along
        "no_libarchive": True,
        "no_sourcemaps": True,
        "no_unused_shared_packages": True,
    }
    (WORK / "jupyter-lite.json").write_text(json.dumps({"jupyter-lite-schema-version": 0, "jupyter-config-data": page}))
    (WORK / "jupyter_lite_config.json").write_text(json.dumps({"LiteBuildConfig": build}))
    (WORK / "overrides.json").write_text(json.dumps(SETTINGS))


def _lock(site, archives):
    """Pyodide's list of packages. A file's address holds its hash, so a browser's cache cannot mix two builds."""
    lock = json.loads((site / "live" / "pyodide-lock.json").read_text()) | {"packages": {}}
    for name, archive in archives.items():
        digest = hashlib.sha256(archive.read_bytes()).hexdigest()
        file = f"packages/{digest[:12]}/{archive.name}"
        (site / "lite" / file).parent.mkdir(parents=True)
        shutil.copy(archive, site / "lite" / file)
        entry = {"name": name, "file_name": file, "sha256": digest, "install_dir": "site", "package_type": "package"}
        lock["packages"][name] = entry | {"version": "0", "imports": [], "depends": []}
    (site / "lite" / "pyodide-lock.json").write_text(json.dumps(lock))


def build(site):
    for folder in (WORK, site / "lite"):
        shutil.rmtree(folder, ignore_errors=True)
    archives = _archives(site)
    _copy_lessons()
    _configure(site, list(archives))
    made = subprocess.run([sys.executable, "-m", "jupyterlite_core", "build"], cwd=WORK, capture_output=True, text=True)
    if made.returncode:
        raise ExtensionError(f"JupyterLite could not be built:\n{made.stdout}{made.stderr}")
    _lock(site, archives)


def publish(app, error):
    if not error:
        build(Path(app.outdir))


def setup(app):
    app.connect("source-read", link)
    app.connect("build-finished", publish, priority=600)  # after live.py's
    return {"parallel_read_safe": True}
