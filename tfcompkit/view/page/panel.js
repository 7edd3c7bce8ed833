// The inspector: the answer, the selection's details, and its toggles.

const LEAST_REASONS = 64; // pixels; in less room than this a list is folded rather than scrolled

function makePanel(bench) {
  const why = h(".why");
  const controls = h(".controls");
  const strip = h(".strip"); // the toggles that a lesson is about, which stand above the graph
  const unfolded = new Map(); // by title: the sections that the user has opened or folded
  let subject = "";
  let shown = null; // the titles of the analyses that are on
  let newest = ""; // the one that was switched on last, which comes first

  function field(control) {
    const { id, label, kind, value, options } = control;
    const set = (next) => bench.ask("control", id, next);
    const input = (properties) => h("input.field", { "data-id": id, "aria-label": label, spellcheck: false, ...properties });
    const typed = typing(value, set);
    if (kind === "button") return button(id, label, () => set(null));
    if (kind === "switch") return input({ type: "checkbox", role: "switch", checked: value, onchange: (e) => set(e.target.checked) });
    if (kind === "choice") return choice(id, label, options.map((option) => [option, option]), value, set);
    if (kind === "number") {
      const by = (step, sign, word) => button(`${id}:${word}`, sign, () => set(value + step), { "aria-label": `${label}: ${word}` });
      return h(".stepper", {}, by(-1, "\u2212", "less"), input({ ...typed, inputMode: "numeric" }), by(1, "+", "more"));
    }
    if (kind !== "pair") return input({ ...typed, readOnly: kind === "fixed", placeholder: { route: "0->1", channel: "none" }[id], title: kind === "code" ? `${bench.language} text. Empty removes it.` : undefined });
    const list = `tfk-${Math.random().toString(36).slice(2)}`;
    const name = input({ "data-id": `${id}:name`, placeholder: "new attribute", "aria-label": "New attribute's name", list });
    const text = input({ "data-id": `${id}:value`, placeholder: "value", "aria-label": "New attribute's value" });
    const add = () => name.value && set([name.value.trim(), text.value]);
    text.addEventListener("keydown", (event) => event.key === "Enter" && add());
    return h(".pair", {}, name, text, button(id, "Set", add), h("datalist", { id: list }, options.map((value) => h("option", { value }))));
  }

  const row = (control) =>
    control.kind === "button" || control.kind === "pair"
      ? field(control)
      : h(`.row.${control.kind}`, {}, h("span", { title: control.label }, control.label), field(control));

  const step = ({ text, keys, act, place, python }) =>
    h("li", {}, !keys && !act ? text : h("button.link", { type: "button", "data-id": act?.join(":"), title: python || (act ? "" : "Select this op"),
      onclick: () => (act ? bench.ask("play", ...act) : bench.ask("select", keys, true)) },
      text, place && h("i", {}, ` ${place}`)));

  function unfold(element, open) {
    element.querySelector(".tfk-unfold")?.setAttribute("aria-expanded", open);
    element.lastChild.hidden = !open;
  }

  function section({ title, summary, steps, rule }) {
    const reasons = h(".reasons", {}, steps.length > 0 && h("ul", {}, steps.map(step)), rule && h("p.rule", {}, rule));
    const onclick = () => {
      unfolded.set(title, reasons.hidden);
      arrange();
    };
    const heading = reasons.hasChildNodes() ? h("button.unfold", { type: "button", onclick }, title) : title;
    return h("section.section", { "data-title": title }, h("h5", {}, heading), h("p.summary", {}, summary), reasons);
  }

  /** Every section shows its summary. They show their reasons too, the first ones first, as far as there is room. */
  function arrange() {
    const sections = [...why.querySelectorAll(".tfk-section")].filter(({ lastChild }) => lastChild.hasChildNodes());
    const overflow = () => why.scrollHeight - why.clientHeight;
    for (const element of sections) {
      element.lastChild.style.maxHeight = "";
      unfold(element, unfolded.get(element.dataset.title) ?? false);
    }
    for (const element of sections.filter(({ dataset }) => !unfolded.has(dataset.title))) {
      unfold(element, true);
      if (overflow() <= 0) continue;
      const room = element.lastChild.offsetHeight - overflow();
      if (room >= LEAST_REASONS || element === sections[0]) element.lastChild.style.maxHeight = `${Math.max(room, LEAST_REASONS)}px`;
      else unfold(element, false);
    }
  }

  function showStage({ analysis, title, number, count, text, table }) {
    const go = (to) => bench.ask("step", analysis, to);
    const slider = h("input.slider", { type: "range", min: 0, max: count - 1, value: number, "data-id": "stage", "aria-label": "Step" });
    slider.onchange = () => go(Number(slider.value));
    refill(why,
      h("h4", {}, `${title}, step by step`, h("small", {}, `${number + 1} of ${count}`)),
      h(".player", {},
        button("back", "Back", () => go(number - 1), { disabled: number === 0 }),
        button("next", "Next", () => go(number + 1), { disabled: number === count - 1 }),
        slider, button("stop", "Done", () => bench.ask("step", ""))),
      h("p.summary", {}, text));
    const cells = (tag, texts) => h("tr", {}, texts.map((cell) => h(tag, {}, cell || "\u2013")));
    refill(controls, table.length
      ? h("table.table", {}, cells("th", Object.keys(table[0])), table.map((entry) => cells("td", Object.values(entry))))
      : h("p.quiet", {}, "Nothing is waiting."));
  }

  function show({ panel, stage, selection, partition, analyses }) {
    const titles = analyses.filter(({ on }) => on).map(({ title }) => title);
    newest = titles.find((title) => shown && !shown.includes(title)) ?? newest;
    shown = titles;
    const { quick = [] } = stage ? {} : panel.controls;
    const toggle = (control) => h(control.kind === "switch" ? "label.toggle" : ".toggle", {}, h("span", {}, control.label), field(control));
    const { traits = [], attributes = [], buttons = [] } = stage ? {} : panel.controls;
    const swap = selection.length === 2 && button("swap", "Swap the two", () => bench.ask("select", selection.toReversed()));
    const prompt = partition ? "Drag an op to another lane, or select it and press Shift and the up or down arrow."
      : selection.length ? "" : "Click an op to see why. Shift-click a second to ask whether they are ordered.";
    if (swap) refill(strip, h(".buttons", {}, buttons.map(row), swap));
    else refill(strip, quick.length ? [h("b", {}, panel.title), ...quick.map(toggle)] : h("span.quiet", {}, prompt));
    if (stage) return showStage(stage);
    refill(why,
      h("h4", {}, h("span", {}, panel.title), h("small", {}, panel.subtitle)),
      panel.sections.toSorted((a, b) => (b.title === newest) - (a.title === newest)).map(section),
      panel.warnings.length > 0 && section({ title: "Warnings", summary: "", steps: panel.warnings }));
    refill(controls,
      panel.values?.length > 0 && h("dl.properties.values", {}, panel.values.flatMap(([name, text]) => [h("dt", {}, name), h("dd", {}, text)])),
      selection.length === 0 && !panel.values && h("ul.tips", {},
        [`Click an op, ${bench.language === "HLO" ? "an element of a tuple" : "an edge"} or a line of text to see why.`,
          "Shift-click a second op, or drag one op onto another, to ask whether they are ordered, or to connect them.",
          "Drag the background to pan. Hold Ctrl and scroll to zoom."].map((tip) => h("li", {}, tip))),
      traits.length > 0 && h(".traits", {}, traits.map(row)),
      panel.properties.length > 0 && h("dl.properties", {}, panel.properties.flatMap(([name, text]) => [h("dt", {}, name), h("dd", {}, text)])),
      attributes.length > 0 && [h("h5", {}, "Attributes"), ...attributes.map(row)]);
    if (subject !== String(selection)) why.scrollTop = controls.scrollTop = 0;
    subject = String(selection);
    arrange();
  }

  const watcher = new ResizeObserver(arrange);
  watcher.observe(why);
  return { why, controls, strip, show, close: () => watcher.disconnect() };
}
