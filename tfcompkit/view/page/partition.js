// The Partition view: its bar, and moving an op to another lane.

function makePartitionBar(bench) {
  const element = h(".bar.split", { hidden: true });

  function show({ partition }) {
    element.hidden = !partition;
    if (!partition) return;
    refill(element,
      segments("mode", "Mode", [
        ["place", "Place", "Drag an op to another lane, or press Shift and the up or down arrow"],
        ["step", "Run the devices", "Step the devices, and watch the values cross"],
        ["timeline", "Timeline", "The same run, step after step"],
      ], partition.mode, (mode) => bench.ask("split", "mode", mode)),
      button("add-device", "+ Device", () => bench.ask("split", "add"), { title: "Add an empty lane" }),
      h(".spacer"),
      h("b.traffic", { role: "status" }, partition.traffic));
  }

  return { element, show };
}

function makeMover(bench, svg) {
  const lanes = () => [...svg.querySelectorAll(".lane")];
  const laneAt = (y) => lanes().find((lane) => y < lane.getBoundingClientRect().bottom + 8) ?? lanes().at(-1);
  const top = (item) => item.querySelector(".shape").y.baseVal.value; // where it belongs, though it may still be gliding
  const laneOf = (item) => lanes().findLast((lane) => top(lane) < top(item));
  const corners = () => new Map([...svg.querySelectorAll(".item:not(.lane) > .shape")].map((shape) =>
    [shape.parentNode.dataset.item, shape.getBoundingClientRect()]));

  /** False if that is no other lane. */
  function move(item, lane) {
    if (!lane || lane === laneOf(item)) return false;
    bench.ask("select", [item.dataset.key]);
    bench.ask("control", "lane", lane.dataset.item.replace("lane:", ""));
    return true;
  }

  /** A copy of the box follows the pointer, and the lane under it is lit. */
  function lift(item) {
    const ghost = item.parentNode.appendChild(item.cloneNode(true));
    ghost.classList.add("ghost");
    const light = (chosen) => lanes().forEach((lane) => lane.classList.toggle("target", lane === chosen));
    return {
      follow(dx, dy, y) {
        ghost.setAttribute("transform", `translate(${dx} ${dy})`);
        light(laneAt(y));
      },
      drop: (y) => move(item, laneAt(y)),
      remove() {
        ghost.remove();
        light(null);
      },
    };
  }

  /** Call this before a repaint, and what it returns afterwards: boxes glide from where they were. */
  function glide() {
    const before = matchMedia("(prefers-reduced-motion)").matches ? new Map() : corners();
    return (scale) => {
      const after = corners();
      for (const item of svg.querySelectorAll(".item:not(.lane)")) {
        const [was, now] = [before.get(item.dataset.item), after.get(item.dataset.item)];
        if (!was || !now || Math.hypot(was.x - now.x, was.y - now.y) < 2) continue;
        const from = `translate(${(was.x - now.x) / scale}px, ${(was.y - now.y) / scale}px)`;
        item.animate({ transform: [from, "none"] }, { duration: 220, easing: "ease-out" });
      }
    };
  }

  return { lift, glide, shift: (item, by) => move(item, lanes()[lanes().indexOf(laneOf(item)) + by]) };
}
