// The Passes view: the bridge's settings, the list of steps, and the text diff of the chosen one.

const STATUS = { changed: "\u0394", unchanged: "=", "same-text": "=", skipped: "\u2013", failed: "!", first: "\u2022" };

function makePasses(bench) {
  const bar = h(".bar.transport", { hidden: true });
  const list = h(".steps", { role: "group", "aria-label": "Steps", hidden: true });
  const diff = h(".diff", { hidden: true, tabIndex: 0, "aria-label": "What the step changed" });
  const act = (...args) => bench.ask("staged", ...args);

  function setting({ name, label, title, value, three }) {
    const words = [["null", "unset"], ["true", "on"], ["false", "off"]];
    return three
      ? h("label.toggle", { title }, label, choice(`config:${name}`, label, words, String(value), (word) => act(name, JSON.parse(word))))
      : h("label.check", { title }, h("input", { type: "checkbox", "data-id": `config:${name}`, checked: value, onchange: () => act(name, !value) }), label);
  }

  function show({ passes }) {
    [bar.hidden, list.hidden, diff.hidden] = [!passes?.bridge, !passes, !passes];
    if (!passes) return;
    const { number, steps, bridge } = passes;
    if (bridge) {
      refill(bar,
        segments("devices", "Devices", bridge.sets, bridge.devices, (devices) => act("devices", devices)),
        segments("kind", "Kind of graph", [["function", "Function"], ["session", "Session"]], bridge.session ? "session" : "function", (kind) => act("session", kind === "session")),
        ...bridge.settings.map(setting));
    }
    const entry = ({ name, title, status, number: place }) =>
      h(`button.entry.${status}`, { type: "button", title: title ?? name, "data-id": `pass:${name}`, "aria-pressed": place === number, onclick: () => act("step", place) },
        h("i", { "aria-hidden": true }, STATUS[status]), h("span", {}, name, h("small", {}, title ? `${place} \u00b7 ${status}` : status)));
    refill(list, steps.map(entry));
    const line = (text) => h({ "+": ".came", "-": ".went" }[text[0]] ?? "", {}, text);
    diff.replaceChildren(...(passes.diff.length ? passes.diff.map(line) : [h(".quiet", {}, "No line differs.")]));
  }

  return { bar, list, diff, show };
}
