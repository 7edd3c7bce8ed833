// What part of a picture is in view. Two figures side by side have a camera each, and the canvas moves both.

const READABLE = 0.92; // the scale at which the smallest label, of 11 units, is 10 pixels high
const NATURAL = 1.15; // a small picture is enlarged no further
// What a picture that does not fit should open on. An element has the weight of the first selector that it matches.
const INTEREST = [
  [".selected, .current, :has(> .port.selected)", 10_000],
  [".ready, .stuck, .refused, .moved", 300],
  [".gained, .lost, .added, .removed, .changed", 100],
  [".fault, .invalid, .conflict, .race", 50],
  [".lit, .source, .alias", 20],
  [".constant, .found, .suspect, .channel", 5],
  [".pruned, .faint", 0.1],
  [".effect, .order, .must-execute", 3],
  [".op, .folded, .chip, .end", 1],
  [".item", 0.3],
];

const clamped = (value, least, most) => Math.min(Math.max(value, least), most);

function makeCamera() {
  const svg = picture("", { width: "100%", height: "100%" });
  const map = picture("", { class: "tfk-map", "aria-hidden": true });
  const caption = h(".caption");
  const pane = h(".window", {}, svg, map);
  const camera = { element: h(".frame", {}, caption, pane), svg, x: 0, y: 0, scale: 1, width: 1, height: 1 };
  const room = () => [pane.clientWidth / camera.scale, pane.clientHeight / camera.scale];
  camera.pointAt = (x, y) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());

  /** In the picture's own units. Of a frame it is the title that counts. */
  function boxOf(element) {
    const part = element.querySelector(element.matches(".open") ? ".label" : ".shape, .line");
    const { e, f } = element.closest("[transform]")?.transform.baseVal.consolidate()?.matrix ?? { e: 0, f: 0 };
    const { x, y, width, height } = part.getBBox();
    return { left: x + e - 10, top: y + f - 10, right: x + e + width + 10, bottom: y + f + height + 10 };
  }

  function sees(box, { x, y }, [width, height]) {
    return box.left >= x - width / 2 - 1 && box.right <= x + width / 2 + 1 && box.top >= y - height / 2 - 1 && box.bottom <= y + height / 2 + 1;
  }

  /** The nearest centre from which no more margin shows than must. */
  function within(x, y, [width, height]) {
    const along = (at, seen, size) => (seen >= size ? size / 2 : clamped(at, seen / 2, size - seen / 2));
    return { x: along(x, width, camera.width), y: along(y, height, camera.height) };
  }

  camera.look = (change = {}) => {
    Object.assign(camera, change);
    const [width, height] = room();
    if (!width || !height) return;
    const view = { x: camera.x - width / 2, y: camera.y - height / 2, width, height };
    svg.setAttribute("viewBox", Object.values(view).join(" "));
    svg.style.setProperty("--left", `${Math.max(view.x - 18, 0)}px`); // lanes keep their names in view
    const whole = { left: 16, top: 16, right: camera.width - 16, bottom: camera.height - 16 };
    map.style.display = sees(whole, camera, room()) ? "none" : "";
    for (const [name, value] of Object.entries(view)) map.lastChild?.setAttribute(name, value);
  };

  /** The small map of the whole, which shows while a part is out of view. */
  camera.chart = () => {
    const block = (item) => {
      const { left, top, right, bottom } = boxOf(item);
      const style = weightOf(item) >= 50 ? "tfk-notable" : "";
      return `<rect class="${style}" x="${left + 8}" y="${top + 8}" width="${right - left - 16}" height="${bottom - top - 16}"/>`;
    };
    const scale = Math.min(110 / camera.width, 70 / camera.height);
    map.setAttribute("viewBox", `0 0 ${camera.width} ${camera.height}`);
    Object.assign(map.style, { width: `${camera.width * scale}px`, height: `${camera.height * scale}px` });
    map.innerHTML = `${[...svg.querySelectorAll(".item:not(.lane, .heading, .open)")].map(block).join("")}<rect class="tfk-seen"/>`;
  };

  camera.load = (figure) => {
    svg.innerHTML = figure.svg;
    caption.textContent = figure.caption ?? "";
    Object.assign(camera, { width: figure.width, height: figure.height });
  };

  const weightOf = (element) => INTEREST.find(([selector]) => element.matches(selector))?.[1] ?? 0;

  /** Turn to where the most of interest can be seen at once. `wanted` outweighs all else. */
  camera.aim = (wanted) => {
    const size = room();
    const sights = [...svg.querySelectorAll(".item:not(.lane, .heading), .link")]
      .map((element) => ({ element, weight: element === wanted ? 100_000 : weightOf(element) }))
      .filter(({ weight }) => weight)
      .map(({ element, weight }) => ({ ...boxOf(element), weight }))
      .sort((a, b) => b.weight - a.weight);
    const placings = (low, high, seen) => [(low + high) / 2, low + seen / 2 - 12, high - seen / 2 + 12];
    const centres = sights.slice(0, 60).flatMap(({ left, top, right, bottom }) =>
      placings(left, right, size[0]).flatMap((x) => placings(top, bottom, size[1]).map((y) => within(x, y, size))));
    let best = { centre: within(0, 0, size), worth: 0 };
    for (const centre of centres) {
      const worth = sights.reduce((sum, sight) => (sees(sight, centre, size) ? sum + sight.weight : sum), 0);
      if (worth > best.worth + 0.01) best = { centre, worth };
    }
    camera.look(best.centre);
  };

  camera.sees = (element) => sees(boxOf(element), camera, room());
  camera.fitting = () => Math.min(pane.clientWidth / camera.width, pane.clientHeight / camera.height);
  camera.overflows = () => room()[1] < camera.height;

  /** Move no further than it takes to see this. */
  camera.reach = (element) => {
    const { left, top, right, bottom } = boxOf(element);
    const [width, height] = room();
    if (camera.sees(element)) return;
    const x = clamped(camera.x, right - width / 2 + 30, left + width / 2 - 30);
    camera.look(within(x, clamped(camera.y, bottom - height / 2 + 30, top + height / 2 - 30), room()));
  };

  map.onpointerdown = map.onpointermove = (event) => {
    if (event.buttons !== 1) return;
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(map.getScreenCTM().inverse());
    camera.look(within(x, y, room()));
  };
  return camera;
}
