// The lower part of the side: the selection's details or the program's text, under two tabs.

function makeDrawer(details, source) {
  const tabs = h(".tabs", { role: "group", "aria-label": "Details or text" });
  const element = h(".drawer", {}, h(".pane-head", {}, tabs, source.buttons), details, source.element);
  let page = null;
  let wanted = null; // until the user picks a tab, it follows the selection

  function pick(tab) {
    wanted = tab;
    show(page);
  }

  function show(next) {
    if (next.stage && !page?.stage) wanted = null; // its table is among the details
    page = next;
    const hasDetails = page.selection.length === 1 || page.panel.values?.length > 0;
    const tab = wanted ?? (hasDetails ? "details" : "text");
    const one = (name, label) => h("button.tab", { type: "button", "data-id": `tab:${name}`, "aria-pressed": name === tab, onclick: () => pick(name) }, label);
    refill(tabs, one("details", "Details"), one("text", page.written_in));
    details.hidden = tab !== "details";
    source.element.hidden = tab !== "text";
    source.show(page);
  }

  source.element.addEventListener("click", () => (wanted = "text"));
  source.buttons.addEventListener("click", () => pick("text"));
  return { element, show };
}
