// What part of a picture is in view. Two figures side by side have a camera each, and the canvas moves both.

const READABLE = 0.92; // the scale at which the smallest label, of 11 units, is 10 pixels high
const NATURAL = 1.15; // a small picture is enlarged no further
// What a picture that does not fit should open on. An element has the weight of the first selector that it matches.
const INTEREST = [
  [".selected, .current, :has(> .port.selected)", 100_000],
  [".ready, .stuck, .refused, .moved, .added, .removed", 1000],
  [".gained, .lost, .changed", 100],
  [".fault, .invalid, .conflict, .race", 50],
  [".lit, .source, .alias", 20],
  [".entry", 12],
  [".constant, .found, .suspect, .channel", 5],
  [".pruned, .faint", 0.1],
  [".effect, .order, .must-execute", 3],
  [".op, .folded, .chip, .end", 1],
  [".item", 0.3],
];
const NOTABLE = 50; // from this weight up, the map shows a box in colour

const weightOf = (element) => INTEREST.find(([selector]) => element.matches(selector))?.[1] ?? 0;
const clamped = (value, least, most) => Math.min(Math.max(value, least), most);

// A view is given by its centre and its size.
const sees = (box, { x, y }, [width, height]) =>
  box.left >= x - width / 2 - 1 && box.right <= x + width / 2 + 1 && box.top >= y - height / 2 - 1 && box.bottom <= y + height / 2 + 1;
const overlaps = (box, { x, y }, [width, height]) =>
  box.right > x - width / 2 && box.left < x + width / 2 && box.bottom > y - height / 2 && box.top < y + height / 2;

/** A copy of a lane's name on its top edge, where no chip is. It shows once the name itself has scrolled away. */
function pin(name) {
  const lane = name.parentNode;
  const copy = name.cloneNode(true);
  copy.classList.add("tfk-pinned");
  copy.setAttribute("aria-hidden", true);
  copy.setAttribute("y", Number(lane.querySelector(".shape").getAttribute("y")) + 4);
  lane.parentNode.append(copy);
}

function makeCamera() {
  const svg = picture("", { width: "100%", height: "100%" });
  const map = picture("", { class: "tfk-map", "aria-hidden": true });
  const caption = h(".caption");
  const pane = h(".window", {}, svg, map);
  const camera = { element: h(".frame", {}, caption, pane), svg, x: 0, y: 0, scale: 1, width: 1, height: 1 };
  camera.sights = []; // the boxes and edges, each with its place and weight
  const room = () => [pane.clientWidth / camera.scale, pane.clientHeight / camera.scale];
  camera.pointAt = (x, y) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());

  /** In the picture's own units. Of a frame it is the title that counts. */
  function boxOf(element) {
    const part = element.querySelector(element.matches(".open") ? ".label" : ".shape, .line");
    const { e, f } = element.closest("[transform]")?.transform.baseVal[0]?.matrix ?? { e: 0, f: 0 };
    const { x, y, width, height } = part.getBBox();
    return { left: x + e - 10, top: y + f - 10, right: x + e + width + 10, bottom: y + f + height + 10 };
  }

  /** The nearest centre from which no more margin shows than must. */
  function within(x, y, [width, height]) {
    const along = (at, seen, size) => (seen >= size - 28 ? size / 2 : clamped(at, seen / 2, size - seen / 2));
    return { x: along(x, width, camera.width), y: along(y, height, camera.height) };
  }

  camera.look = (change = {}) => {
    Object.assign(camera, change);
    const [width, height] = room();
    if (!width || !height) return;
    const view = { x: camera.x - width / 2, y: camera.y - height / 2, width, height };
    const viewBox = Object.values(view).join(" ");
    if (viewBox !== svg.getAttribute("viewBox")) svg.setAttribute("viewBox", viewBox); // which lays every text out again
    svg.style.setProperty("--left", `${Math.max(view.x - 18, 0)}px`); // lanes keep their names in view
    svg.classList.toggle("tfk-scrolled", view.x > 28);
    const whole = { left: 16, top: 16, right: camera.width - 16, bottom: camera.height - 16 };
    map.style.display = sees(whole, camera, room()) ? "none" : "";
    for (const [name, value] of Object.entries(view)) map.lastChild?.setAttribute(name, value);
  };

  /** Put the map in the corner where it hides the least. */
  camera.parkMap = () => {
    const [width, height] = room();
    const size = [(map.clientWidth + 8) / camera.scale, (map.clientHeight + 8) / camera.scale];
    const hidden = ([right, down]) => {
      const [x, y] = [camera.x + (right * (width - size[0])) / 2, camera.y + (down * (height - size[1])) / 2];
      return camera.sights.filter((sight) => sight.isBox && overlaps(sight, { x, y }, size)).reduce((sum, { weight }) => sum + weight, 0);
    };
    const [[right, down]] = [[1, 1], [1, -1], [-1, 1], [-1, -1]].sort((a, b) => hidden(a) - hidden(b));
    map.style.inset = [down < 0, right > 0, down > 0, right < 0].map((near) => (near ? "6px" : "auto")).join(" ");
  };

  /** Measure what is drawn, and draw the small map of it that shows while a part is out of view. */
  camera.survey = () => {
    camera.sights = [...svg.querySelectorAll(".item:not(.lane, .heading), .link")]
      .map((element) => ({ element, isBox: element.matches(".item"), weight: weightOf(element) }))
      .filter(({ weight }) => weight)
      .map((sight) => ({ ...sight, ...boxOf(sight.element) }));
    const block = ({ left, top, right, bottom, weight }) =>
      `<rect class="${weight >= NOTABLE ? "tfk-notable" : ""}" x="${left + 8}" y="${top + 8}" width="${right - left - 16}" height="${bottom - top - 16}"/>`;
    const scale = Math.min(96 / camera.width, 64 / camera.height, pane.clientHeight / 4 / camera.height);
    map.setAttribute("viewBox", `0 0 ${camera.width} ${camera.height}`);
    Object.assign(map.style, { width: `${camera.width * scale}px`, height: `${camera.height * scale}px` });
    map.innerHTML = `${camera.sights.filter(({ isBox }) => isBox).map(block).join("")}<rect class="tfk-seen"/>`;
  };

  camera.load = (figure) => {
    const fresh = picture(figure.svg);
    for (const name of fresh.querySelectorAll(".lane > .label")) pin(name);
    const [old, next] = [svg, fresh].map((one) => one.querySelector(":scope > .figure:only-child"));
    if (old && next && old.getAttribute("transform") === next.getAttribute("transform")) adoptChildren(old, next);
    else svg.replaceChildren(...fresh.children);
    caption.textContent = figure.caption ?? "";
    Object.assign(camera, { width: figure.width, height: figure.height });
  };

  /** A box that the edge of the view cuts through counts against that view. */
  function worthFrom(centre, sight, [width, height]) {
    if (sees(sight, centre, [width, height])) return sight.weight;
    const isCut = sight.isBox && overlaps(sight, centre, [width - 20, height - 20]);
    return isCut ? -Math.min(sight.weight, 1) : 0;
  }

  /** Turn to where the most of interest can be seen at once. A twin has the same layout, and turns with this one. */
  camera.aim = ({ wanted, twin } = {}) => {
    const size = room();
    const least = svg.querySelector(".lane") ? NOTABLE : 0; // lanes are read from their start
    const weighed = [...camera.sights, ...(twin?.sights ?? [])]
      .map((sight) => (sight.element === wanted ? { ...sight, weight: 1e6 } : sight))
      .filter(({ weight }) => weight >= least)
      .sort((a, b) => b.weight - a.weight);
    const placings = (low, high, seen) => [(low + high) / 2, low + seen / 2 - 12, high - seen / 2 + 12];
    const centres = weighed.slice(0, 60).flatMap(({ left, top, right, bottom }) =>
      placings(left, right, size[0]).flatMap((x) => placings(top, bottom, size[1]).map((y) => within(x, y, size))));
    let best = { worth: -Infinity };
    for (const centre of [within(0, 0, size), ...centres]) {
      const worth = weighed.reduce((sum, sight) => sum + worthFrom(centre, sight, size), 0);
      if (worth > best.worth + 0.01) best = { centre, worth };
    }
    for (const one of twin ? [camera, twin] : [camera]) {
      one.look(best.centre);
      one.parkMap();
    }
  };

  camera.sees = (element) => sees(boxOf(element), camera, room());
  camera.fitting = () => Math.min(pane.clientWidth / camera.width, pane.clientHeight / camera.height);
  camera.overflows = () => room()[1] < camera.height;

  /** Move no further than it takes to see this. */
  camera.reach = (element) => {
    const { left, top, right, bottom } = boxOf(element);
    const [width, height] = room();
    const x = clamped(camera.x, right - width / 2 + 30, left + width / 2 - 30);
    const y = clamped(camera.y, bottom - height / 2 + 30, top + height / 2 - 30);
    if (!camera.sees(element)) camera.look(within(x, y, room()));
    camera.parkMap();
  };

  map.onpointerdown = map.onpointermove = (event) => {
    if (event.buttons !== 1) return;
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(map.getScreenCTM().inverse());
    camera.look(within(x, y, room()));
  };
  return camera;
}
