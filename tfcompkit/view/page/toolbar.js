// The two rows of controls above the graph.

function makeToolbar(bench, canvas) {
  const [views, history, settings] = [h(".group"), h(".group"), h(".bar")];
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

  function show(page) {
    sheet.hidden = true;
    refill(views, segments("view", "View", [
      ["graph", "Graph", "The whole program"],
      ["nearby", "Nearby", "Only what is near the selection"],
      ["lanes", "Lanes", "Only ops with effects, in a lane per resource"],
      ["partition", "Partition", "A lane per device, with the Sends and Recvs between them"],
      ["run", "Run", "Run it, step by step"],
      ["passes", "Passes", "What each pass changes, and whether the bridge takes the trip through MLIR"],
    ].filter(([view]) => page.views.includes(view)), page.view, (view) => bench.ask("set_view", view)));
    refill(history,
      h(".segments", {},
        button("undo", "Undo", () => bench.ask("undo"), { disabled: !page.can.undo, title: "Ctrl+Z" }),
        button("redo", "Redo", () => bench.ask("redo"), { disabled: !page.can.redo, title: "Ctrl+Shift+Z" }),
        button("reset", "Reset", () => bench.ask("reset"), { disabled: !page.can.undo })),
      button("code", "Copy as code", showCode),
      h(".segments.downloads", {},
        button("svg", "SVG", saveSvg, { title: "Save the picture" }),
        button("html", "HTML", saveHtml, { title: "Save one file whose toggles work without Python. This takes a few seconds" })));
    const analysis = ({ name, title, on }) =>
      h("label.check", {}, h("input", { type: "checkbox", "data-id": `show:${name}`, checked: on, onchange: () => bench.ask("show", name, !on) }), title);
    const steps = page.analyses.filter((analysis) => analysis.on && analysis.steps).map(({ name, title }) => [name, `Step: ${title.toLowerCase()}`]);
    const baselines = Object.entries(page.baselines).map(([name, words]) => [name, `Beside ${words}`]);
    settings.hidden = Boolean(page.partition);
    refill(settings,
      ...page.landmarks.map(({ name, options, when }) =>
        segments(name, "TensorFlow version", options, when, (next) => bench.ask("landmark", name, next))),
      !page.passes && page.analyses.map(analysis),
      !page.passes && page.analyses.length > 4 && button("more", "More", () => settings.classList.toggle("tfk-all"), { title: "Show or hide the other analyses" }),
      h(".spacer"),
      !page.run && !page.passes && steps.length > 0 && choice("step", "Step through an analysis", [["", "Step\u2026"], ...steps], page.stage?.analysis ?? "", (name) => bench.ask("step", name)),
      !page.run && !page.passes && choice("compare", "Compare", [["", page.baseline ? "Stop comparing" : "Compare\u2026"], ...baselines], page.baseline, (name) => bench.ask("compare", name)));
  }

  return { element: h(".toolbar", {}, h(".bar", {}, views, search, adder, history), settings), sheet, show };
}
