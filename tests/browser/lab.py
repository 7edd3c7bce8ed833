"""Drives a real JupyterLab in Chromium, for the browser tests, the benchmark and the README's screenshot."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import nbformat
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).resolve().parents[2]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"},
}
KERNEL_IS_IDLE = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
FIRST_CELL = "jupyterapp.shell.currentWidget.content.model.cells.get(0)"
expect.set_options(timeout=15_000)


class Bench:
    """One workbench on the page."""

    def __init__(self, page, root):
        self.page, self.root = page, root

    def __call__(self, selector, **filters):
        return self.root.locator(selector, **filters)

    def control(self, name):
        return self(f'[data-id="{name}"]')

    def op(self, name):
        return self(f'.tfk-canvas .item[data-key="op:{name}"]')

    def edge(self, source, target, kind="effect"):
        return self(f'.tfk-canvas .link.{kind}:not(.lost)[data-from="op:{source}"][data-to="op:{target}"]')

    def settle(self):
        expect(self.root).not_to_have_attribute("aria-busy", "true")

    def press(self, name):
        """Through its menu, if it is in one."""
        opener = self(f'.tfk-menu:has(.tfk-options [data-id="{name}"]) > button:visible')
        if opener.count():
            opener.click()
        self.control(name).click()
        self.settle()

    def choose(self, name, value):
        self.control(name).select_option(value)
        self.settle()

    def click(self, name, **options):
        self.op(name).last.locator(".title, .label").click(**options)
        self.settle()

    def drag(self, source, target):
        self.op(source).locator(".title").drag_to(self.op(target).locator(".title"))
        self.settle()

    def pick(self, finder, name, text=""):
        self.control(finder).click()
        if text:
            self.control(finder).fill(text)
        self(f".tfk-{finder} li").filter(has=self.page.get_by_text(name, exact=True)).first.click()
        self.settle()

    def positions(self):
        script = """items => items.map(item =>
            [item.dataset.item, ...["x", "y"].map(key => item.querySelector(".shape").getAttribute(key))])"""
        return {key: place for key, *place in self(".tfk-canvas .item:not(.heading)").evaluate_all(script)}


class Lab:
    def __init__(self, browser, url, token, folder):
        self.browser, self.url, self.token, self.folder, self.numbers = browser, url, token, folder, count()
        self.page, self.faults, self.requests = None, [], []

    def open(self, name, width=1280, height=1000):
        self.close()
        self.page = self.browser.new_page(viewport={"width": width, "height": height}, device_scale_factor=self.scale)
        self.page.set_default_timeout(15_000)
        self.page.on("pageerror", lambda error: self.faults.append(error.stack or ""))
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.goto(
            f"{self.url}/lab/workspaces/w{next(self.numbers)}/tree/{name}?token={self.token}", timeout=120_000
        )
        self.page.wait_for_function(KERNEL_IS_IDLE, timeout=120_000)
        self.page.evaluate("jupyterapp.shell.collapseLeft()")

    scale = 1

    def scratch(self, *sources, **size):
        name = f"scratch{next(self.numbers)}.ipynb"
        notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, sources or [""])])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        nbformat.write(notebook, self.folder / name)
        self.open(name, **size)
        return name

    def command(self, name, **arguments):
        self.page.evaluate("([name, args]) => jupyterapp.commands.execute(name, args).then(() => 0)", [name, arguments])

    def explore(self, code, afresh=True):
        """Run code in the first cell, by default without that cell's edits, and return the workbench that it shows."""
        self.page.evaluate(f"code => {FIRST_CELL}.sharedModel.setSource(code)", f"import tfcompkit as tk\n{code}")
        if afresh:
            self.page.evaluate(f"{FIRST_CELL}.deleteMetadata('tfcompkit')")
        return self.run_all()

    def run_all(self):
        self.command("notebook:run-all-cells")
        bench = Bench(self.page, self.page.locator(".tfk").first)
        expect(bench(".tfk-why h4")).to_be_visible()
        bench.root.scroll_into_view_if_needed()
        return bench

    def python(self, code):
        """Run code in the notebook's kernel, and return what it prints."""
        script = """async code => {
            const future = jupyterapp.shell.currentWidget.sessionContext.session.kernel.requestExecute({code});
            let text = "";
            future.onIOPub = ({content}) => { text += content.text ?? content.evalue ?? ""; };
            await future.done;
            return text;
        }"""
        return self.page.evaluate(script, code).strip()

    def theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-light", str(name == "Light").lower())
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def close(self):
        if self.page:
            self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
            self.page.close()
            self.page = None


@contextmanager
def running(folder, **environment):
    """Start `tfcompkit lab` on a free loopback port, with all its state under `folder`."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    token, url, work = secrets.token_hex(16), f"http://127.0.0.1:{port}", folder / "work"
    places = (
        "JUPYTER_CONFIG_DIR",
        "JUPYTER_DATA_DIR",
        "JUPYTER_RUNTIME_DIR",
        "JUPYTERLAB_SETTINGS_DIR",
        "JUPYTERLAB_WORKSPACES_DIR",
    )
    environment = os.environ | {name: str(folder / name) for name in (*places, "IPYTHONDIR")} | environment
    environment["PYTHONPATH"] = str(ROOT)
    for plugin, settings in SETTINGS.items():
        path = folder / "JUPYTERLAB_SETTINGS_DIR" / f"{plugin.replace(':', '/')}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings))
    options = [f"--port={port}", "--ip=127.0.0.1", f"--IdentityProvider.token={token}", "--ServerApp.port_retries=0"]
    options += ["--no-browser", "--allow-root", "--expose-app-in-browser", "--LabApp.extension_manager=readonly"]
    log = folder / "lab.log"
    with log.open("w") as output:
        command = [sys.executable, "-m", "tfcompkit", "lab", str(work), *options]
        server = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
    try:
        _await(f"{url}/api/status?token={token}", server, log)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--no-sandbox"])
            yield Lab(browser, url, token, work)
            browser.close()
    finally:
        server.terminate()
        server.wait(30)


def _await(url, server, log):
    direct, deadline = urllib.request.build_opener(urllib.request.ProxyHandler({})), time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        try:
            return direct.open(url, timeout=5).close()
        except OSError:
            time.sleep(0.2)
    raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")
