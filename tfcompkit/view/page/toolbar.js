// The row of controls above the graph, and the versions of TensorFlow below it.

const VIEWS = {
  graph: ["Graph", "The whole program"],
  nearby: ["Nearby", "Only what is near the selection"],
  lanes: ["Lanes", "Only ops with effects, in a lane per resource"],
  partition: ["Partition", "A lane per device, with the Sends and Recvs between them"],
  run: ["Run", "Run it, step by step"],
  passes: ["Passes", "What each pass changes, and whether the bridge takes the trip through MLIR"],
};

function makeToolbar(bench, canvas) {
  const [views, questions, history, versions] = [h(".group.views"), h(".group"), h(".group"), h(".versions")];
  const sheet = h(".sheet", { hidden: true });
  let opTypes = null;

  const search = finder("search", "Search ops", (text) => bench.ask("search", text), ({ key }) => {
    bench.ask("select", [key], true);
    canvas.element.focus({ preventScroll: true });
  });
  const findType = async (text) => {
    opTypes ??= await bench.ask("op_types");
    const words = text.toLowerCase().split(/\s+/);
    const hits = opTypes.filter(({ name, about }) => words.every((word) => `${name} ${about}`.toLowerCase().includes(word)));
    const rank = ({ name }) => (name.toLowerCase() === text.toLowerCase() ? 0 : 1);
    return hits.sort((a, b) => rank(a) - rank(b)).slice(0, 60);
  };
  const adder = finder("add", "+ Add an op", findType, ({ name }) => {
    bench.ask("add", name);
    canvas.element.focus({ preventScroll: true });
  });

  async function showCode() {
    const code = await bench.ask("code");
    const copied = await navigator.clipboard?.writeText(code).then(() => true, () => false);
    const close = button("close", "Close", () => (sheet.hidden = true));
    const head = h(".pane-head", {}, h("span", {}, copied ? "Copied to the clipboard" : "Your edits as Python"), close);
    sheet.replaceChildren(head, h("pre", {}, code));
    sheet.hidden = false;
    close.focus({ preventScroll: true });
  }

  async function download(file, type, ...question) {
    const text = await bench.ask(...question);
    if (!text) return;
    const href = URL.createObjectURL(new Blob([text], { type }));
    h("a", { href, download: file }).click();
    setTimeout(() => URL.revokeObjectURL(href), 10_000);
  }
  const saveSvg = () => download("graph.svg", "image/svg+xml", "svg", document.body.dataset.jpThemeLight === "false");
  const saveHtml = () => download("exploration.html", "text/html", "html");

  function questionMenus(page) {
    const analysis = ({ name, title, on }) =>
      h("label.check", {}, h("input", { type: "checkbox", "data-id": `show:${name}`, checked: on, onchange: () => bench.ask("show", name, !on) }), title);
    const shown = page.analyses.filter(({ on }) => on);
    const steps = shown.filter(({ steps }) => steps).map(({ name, title }) =>
      button(`step:${name}`, title, () => bench.ask("step", name), { "aria-pressed": name === page.stage?.analysis }));
    const baselines = Object.entries(page.baselines).map(([name, words]) =>
      button(`compare:${name}`, `Beside ${words}`, () => bench.ask("compare", name), { "aria-pressed": name === page.baseline }));
    const stop = page.baseline && button("compare:", "Stop comparing", () => bench.ask("compare", ""));
    const isOwnView = Boolean(page.passes || page.partition);
    const isStill = !isOwnView && !page.run;
    return [
      menu("show", "Analyses", page.analyses.map(analysis), { disabled: isOwnView, title: shown.map(({ title }) => title).join(", ") }),
      menu("step", "Step", steps, { disabled: !isStill || !steps.length, title: "Step through an analysis" }),
      menu("compare", "Compare", [...baselines, stop], { disabled: !isStill, "data-on": Boolean(page.baseline) }),
    ];
  }

  function show(page) {
    sheet.hidden = true;
    const view = (name) =>
      button(`view:${name}`, VIEWS[name][0], () => bench.ask("set_view", name), { "aria-pressed": name === page.view, title: VIEWS[name][1] });
    refill(views, menu("view", VIEWS[page.view][0], page.views.map(view), { title: "View", "data-on": true }));
    refill(questions, questionMenus(page));
    refill(history,
      h(".segments", {},
        button("undo", "Undo", () => bench.ask("undo"), { disabled: !page.can.undo, title: "Ctrl+Z" }),
        button("redo", "Redo", () => bench.ask("redo"), { disabled: !page.can.redo, title: "Ctrl+Shift+Z" }),
        button("reset", "Reset", () => bench.ask("reset"), { disabled: !page.can.undo })),
      menu("export", "Export", [
        button("code", "Copy as code", showCode),
        button("svg", "SVG", saveSvg, { title: "Save the picture" }),
        button("html", "HTML", saveHtml, { title: "Save what is shown as one file, which needs no Python" })]));
    refill(versions, page.landmarks.map(({ name, options, when }) =>
      segments(name, "TensorFlow version", options, when, (next) => bench.ask("landmark", name, next))));
  }

  return { element: h(".toolbar", {}, views, questions, search, adder, history), versions, sheet, show };
}
