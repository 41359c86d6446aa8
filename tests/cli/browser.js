// What test_page.py asks of a page, once it has loaded.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const textsOf = (selector, within) => all(selector, within).map((each) => each.textContent);
const pathsOf = (selector) => all(selector).map((each) => each.unit.path);
const box = (path) => all(".box").find((each) => each.unit.path === path && !each.unit.result);
const button = (start) =>
  all(
    "header button, footer button, #trail button, #tabs button, .shown button, #details button",
  ).find((each) => textsOf("span", each).concat(each.textContent).includes(start));
const cellsOf = (title, pane = ".shown") =>
  all(`${pane} [data-title="${title}"] .row`).map((each) => textsOf("span", each));
const chain = () =>
  drawn.units
    .filter((unit) => unit.node && !unit.isConstant)
    .sort((a, b) => a.top - b.top)
    .map((unit) => unit.path);

function pointOn(target) {
  if (!canvas.contains(target)) target.scrollIntoView({ block: "nearest" });
  const { left, top, width, height } = target.getBoundingClientRect();
  return [left + width / 2, top + Math.min(height / 2, 10)];
}

function isOnScreen(target) {
  return contains(canvas.getBoundingClientRect(), target.getBoundingClientRect());
}

/** The summary's sections, each with the cells of all its rows. */
function summaryShown() {
  button("Summary").click();
  for (const more of all(".shown .more")) more.click();
  return Object.fromEntries(
    all(".shown .section").map(({ dataset }) => [dataset.title, cellsOf(dataset.title)]),
  );
}

/** What would mislead in the present drawing. */
function faults() {
  const found = [];
  const boxes = drawn.units.filter((unit) => !unit.isOpen);
  const bands = new Map();
  const bandsOf = ({ top, bottom }) =>
    Array.from({ length: (bottom >> 8) - (top >> 8) + 1 }, (_, i) => (top >> 8) + i);
  const inner = (u) => ({ left: u.left, right: u.right, top: u.top + 1, bottom: u.bottom - 1 });
  const hit = (area) =>
    bandsOf(area)
      .flatMap((band) => bands.get(band) ?? [])
      .find((unit) => overlaps(inner(unit), area));
  for (const unit of boxes) {
    if (!Number.isFinite(unit.left + unit.top) || hit(unit)) found.push(`overlap at ${unit.path}`);
    for (const band of bandsOf(unit)) addTo(bands, band, unit);
  }
  for (const kind of ["data", "constant", "control", "back"]) {
    for (const { x0, x1, top, bend, end, bottom } of drawn.strokes[`${kind}-edges`]) {
      const upright = (x, top, bottom) => ({ left: x, right: x, top, bottom });
      const across = { left: Math.min(x0, x1), right: Math.max(x0, x1), top: bend, bottom: end };
      const behind = hit(upright(x0, top, bend)) ?? hit(across) ?? hit(upright(x1, end, bottom));
      if (behind) found.push(`an edge behind ${behind.path}`);
    }
  }
  for (const { source, target, kind } of drawn.edges) {
    const isLoop = kind === "back" && nodesIn(source).some((n) => n.role === "next_iteration");
    if (isLoop === source.top < target.top) found.push(`${source.path} to ${target.path}`);
  }
  if (boxes.length && !boxesInSight().length) found.push("nothing in sight");
  return found;
}

/** Those of functions as they first show, and of the main graph with more and more on show. */
function faultsEverywhere() {
  // Laying out the panel and writing the history would take most of the time.
  document.querySelector("aside").hidden = true;
  history.replaceState = () => {};
  const found = [];
  for (const body of [...state.stage.bodies.values()]
    .filter((b, i) => b.isNeeded || i < 15)
    .reverse()) {
    goTo(body, null, true);
    found.push(...faults(), ...(body.nodes.size && !drawn.units.length ? ["empty"] : []));
  }
  for (const id of ["constants", "unused", "unfold"]) {
    byId(id).click();
    found.push(...faults());
  }
  document.body.hidden = true; // and so would painting it all
  return found;
}

/** Of the nodes that the page can draw. */
function opCounts() {
  const counts = new Map();
  for (const body of state.stage.bodies.values()) {
    for (const { op } of body.nodes.values()) counts.set(op, (counts.get(op) ?? 0) + 1);
  }
  return Object.fromEntries(counts);
}

/** The names on the boxes of the main graph's inputs, and on those of its outputs. */
function endsDrawn() {
  goTo(state.stage.main, null, true);
  const names = (side) => drawn.units.filter((u) => u[side]).map((u) => wordsOf(state.body, u)[0]);
  return [names("argument").sort(), names("result").sort()];
}
