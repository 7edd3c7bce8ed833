// The files of this folder are joined into one module, in the order that static.py lists.
// Text from a program only ever becomes a text node. The one exception is the SVG, which svg.py has escaped.

const SVG = "http://www.w3.org/2000/svg";

/** Make an element from "tag.class.class", its properties and its children. */
function h(spec, properties = {}, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes.map((name) => `tfk-${name}`));
  for (const [name, value] of Object.entries(properties)) {
    if (value === undefined) continue;
    // As a property, a handler that happened to return false would cancel its event, such as a typed letter.
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.includes("-") || name === "role" || name === "list") element.setAttribute(name, value);
    else element[name] = value;
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

function picture(markup, properties = {}) {
  const element = document.createElementNS(SVG, "svg");
  for (const [name, value] of Object.entries({ class: "tfk-picture", ...properties })) element.setAttribute(name, value);
  element.innerHTML = markup;
  return element;
}

/** Give an element the children of another. Those that it has already stay, so the browser need not lay them out again. */
function adoptChildren(element, other) {
  const had = new Map([...element.children].map((child) => [child.outerHTML, child]));
  const children = new Set();
  for (const child of other.children) {
    const twin = had.get(child.outerHTML);
    children.add(twin && !children.has(twin) ? twin : child);
  }
  for (const child of [...element.children]) if (!children.has(child)) child.remove();
  let next = element.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else element.insertBefore(child, next);
  }
}

function button(id, label, onclick, properties = {}) {
  return h("button.button", { type: "button", "data-id": id, onclick, ...properties }, label);
}

/** The properties of a text field that reports a new value once. In a notebook, Enter alone fires no change event. */
function typing(value, set) {
  let sent = String(value);
  const onchange = ({ target }) => target.value !== sent && set((sent = target.value));
  return { value, onchange, onkeydown: (event) => event.key === "Enter" && onchange(event) };
}

/** One of several, shown as joined buttons. */
function segments(id, label, options, chosen, choose) {
  const one = ([value, text, title]) =>
    button(`${id}:${value}`, text, () => choose(value), { "aria-pressed": value === chosen, title });
  return h(".segments", { role: "group", "aria-label": label }, options.map(one));
}

function choice(id, label, options, chosen, choose) {
  const one = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  const onchange = (event) => choose(event.target.value);
  return h("select.field", { "data-id": id, "aria-label": label, onchange }, options.map(one));
}

/** A button that drops a list of controls. The list closes once one is used, so that it hides no answer. */
function menu(id, label, controls, properties = {}) {
  const setOpen = (open) => opener.setAttribute("aria-expanded", open);
  const isOpen = () => opener.getAttribute("aria-expanded") === "true";
  const close = () => {
    if (isOpen()) opener.focus({ preventScroll: true });
    setOpen(false);
  };
  const toggle = () => {
    opener.focus({ preventScroll: true });
    setOpen(!isOpen());
  };
  const onkeydown = (event) => {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") close();
    else if (move) {
      const all = [...list.querySelectorAll(":enabled")];
      setOpen(true);
      all.at((all.indexOf(document.activeElement) + move) % all.length).focus({ preventScroll: true });
    } else return;
    event.preventDefault();
    event.stopPropagation();
  };
  const opener = button(id, h("span", {}, label), toggle, { "aria-expanded": false, ...properties });
  const list = h(".options", { role: "group", onmousedown: (event) => event.preventDefault(), onclick: (event) => event.target.dataset.id && close() }, controls);
  const element = h(".menu", { onkeydown, onfocusout: (event) => element.contains(event.relatedTarget) || setOpen(false) }, opener, list);
  return element;
}

/** Refill an element, and give the keyboard focus back to whichever control had it. */
function refill(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement.dataset.id;
  element.replaceChildren(...children.flat().filter(Boolean));
  if (!focused) return;
  const again = [...element.querySelectorAll("[data-id]")].find((other) => other.dataset.id === focused);
  (again && !again.disabled ? again : element.closest(".tfk")).focus({ preventScroll: true });
}

/** A text field over a list of hits, for the mouse or the arrow keys. */
function finder(id, placeholder, find, pick) {
  let hits = [];
  let current = 0;
  let asked = Promise.resolve();
  const list = h("ul.hits", { role: "listbox", hidden: true, onpointerdown: (event) => event.preventDefault() });
  const field = h("input.field", { "data-id": id, placeholder, "aria-label": placeholder, role: "combobox" });
  const take = (hit) => {
    field.value = "";
    field.blur();
    pick(hit);
  };
  const paint = () => {
    const row = (hit, place) =>
      h("li", { role: "option", "aria-selected": place === current, onclick: () => take(hit) },
        h("b", {}, hit.name), h("span", {}, hit.about));
    list.replaceChildren(...(hits.length ? hits.map(row) : [h("li.quiet", {}, "Nothing matches.")]));
    list.hidden = document.activeElement !== field;
    field.setAttribute("aria-expanded", !list.hidden);
    const chosen = list.children[current];
    list.scrollTop = Math.max(0, chosen.offsetTop + chosen.offsetHeight - list.clientHeight + 4);
  };
  field.oninput = field.onfocus = () => {
    const text = field.value;
    asked = find(text).then((found) => {
      if (text !== field.value) return;
      [hits, current] = [found ?? [], 0];
      paint();
    });
  };
  field.onblur = () => (list.hidden = true);
  field.onkeydown = (event) => {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (move && hits.length) {
      event.preventDefault();
      current = (current + move + hits.length) % hits.length;
      paint();
    } else if (event.key === "Enter") asked.then(() => hits[current] && take(hits[current]));
  };
  return h(`.finder.${id}`, {}, field, list);
}
