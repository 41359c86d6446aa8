// Draws a layout as SVG: boxes for the part in sight, and a sketch of it all, for afar and the map.

const canvas = byId("canvas");

const MOST_STROKES = 12000;
const ROLES_BY_FAMILY = Object.entries({
  unknown: ["unknown"],
  constant: ["constant"],
  product: ["product"],
  state: ["variable", "read", "write", "state"],
  flow: "while if case call switch merge enter exit next_iteration loop_cond trigger".split(" "),
});

let drawn = null; // the layout on the canvas

function svgElement(tag, attributes, text) {
  const made = document.createElementNS(canvas.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  if (text !== undefined) made.textContent = text;
  return made;
}

function fill(parent, children) {
  const fragment = document.createDocumentFragment();
  for (const child of children) fragment.append(child);
  parent.replaceChildren(fragment);
}

function draw(layout) {
  const ofKind = (kind) => strokesOf(layout.edges.filter((edge) => edge.kind === kind));
  const strokes = {
    "fused-edges": strokesOf(layout.edges.filter(isFused)),
    "data-edges": ofKind("data"),
    "constant-edges": ofKind("constant"),
    "control-edges": ofKind("control"),
    "back-edges": ofKind("back"),
    arrows: layout.edges.filter((edge) => edge.kind !== "back").map(arrowOf),
    "back-arrows": layout.edges.filter((edge) => edge.kind === "back").flatMap(backArrowsOf),
  };
  drawn = { ...layout, strokes, marks: new Map(), painted: null };
  const styles = new Map();
  for (const unit of layout.units) addTo(styles, styleOf(unit), unit);
  const height = ([, [unit]]) => (unit.isOpen ? -1 : (unit.time?.heat ?? 0));
  const sorted = [...styles].sort((a, b) => height(a) - height(b));
  for (const sketch of document.querySelectorAll(".sketch")) {
    fill(
      sketch,
      sorted.map(([style, units]) => svgElement("path", { class: style, d: outlineOf(units) })),
    );
  }
  byId("map").firstElementChild.style.maxHeight = `${layout.height / 5}px`;
  byId("map-picture").setAttribute("viewBox", `0 0 ${layout.width} ${layout.height}`);
}

const outlineOf = (units) =>
  units
    .map((u) => `M${u.left | 0},${u.top | 0}H${u.right | 0}V${u.bottom | 0}H${u.left | 0}z`)
    .join("");

function isFused({ source, target, kind }) {
  if (kind !== "data" || !source.time || !target.time) return false;
  return [...source.time.fused].some((step) => target.time.fused.has(step));
}

function styleOf(unit) {
  if (unit.isOpen) return "open";
  const ends = unit.result ? "output" : unit.argument && !unit.isConstant && "input";
  const shape = unit.children ? "scope" : "node";
  if (data.profile) return `${shape} ${ends || (unit.time ? `heat${unit.time.heat}` : "idle")}`;
  const [family] = ROLES_BY_FAMILY.find(([, roles]) => roles.includes(unit.node?.role)) ?? [""];
  return `${shape} ${ends || (unit.isConstant ? "constant" : family)}`;
}

function boxOf(unit) {
  const { width, height, time } = unit;
  const rx = unit.result ? height / 2 : unit.children ? 12 : 6;
  const group = svgElement("g", { transform: `translate(${unit.left},${unit.top})` });
  const add = (...parts) => group.appendChild(svgElement(...parts));
  add("title", {}, visible(unit.path));
  const isOneKernel = time?.steps.length === 1 || unit.node?.calls.length === 0;
  if (time?.fused.size && isOneKernel && !unit.isOpen) {
    add("rect", { class: "halo", x: -5, y: -5, width: width + 10, height: height + 10, rx: 10 });
  }
  add("rect", { class: "face", width, height, rx });
  if (unit.isOpen) add("rect", { class: "header", width, height: SCOPE_HEADER, rx });
  (unit.isOpen ? [] : unit.lines).forEach(([text, style], i) => {
    add(
      "text",
      { class: style, x: width / 2, y: (unit.children ? 21 : 17) + LINE_HEIGHT * i },
      text,
    );
  });
  for (const index of unit.outlets ?? []) {
    const x = width / 2 + outletX(unit, index);
    add("text", { class: "outlet", x, y: height - 5 }, outletName(unit.node, index));
  }
  if (time?.isInNumPy && !unit.isOpen) {
    add("rect", { class: "badge", x: width - 32, y: -9, width: 44, height: 15, rx: 7.5 });
    add("text", { class: "badge", x: width - 10, y: 2 }, "NumPy");
  }
  return Object.assign(group, { unit });
}

/** Puts on the canvas what reaches into `region`. From afar, the sketch stands for the boxes. */
function paint(region, isFar) {
  const isIn = (each) => overlaps(each, region);
  drawn.painted = { ...region, isFar };
  drawn.shown = isFar ? [] : drawn.units.filter(isIn);
  const [frames, boxes] = [true, false].map((open) =>
    drawn.shown.filter((u) => !u.isOpen !== open),
  );
  const elementOf = (unit) => (unit.element ??= boxOf(unit));
  const titleOf = (unit) =>
    Object.assign(svgElement("text", { y: unit.top + 16 }, unit.title), { unit });
  fill(byId("frames"), frames.map(elementOf));
  fill(byId("titles"), frames.map(titleOf));
  fill(byId("boxes"), boxes.map(elementOf));
  for (const [id, strokes] of Object.entries(drawn.strokes)) {
    const near = strokes.filter(isIn);
    byId(id).setAttribute("d", isFar && near.length > MOST_STROKES ? "" : pathOf(near));
  }
  canvas.classList.toggle("far", isFar);
  styleBoxes();
}

/** A wide scope's title slides along its bar, so that it is right of `left`. */
function keepTitlesInSight(left) {
  for (const title of byId("titles").children) {
    const { unit } = title;
    const last = unit.right - unit.titleWidth - 20;
    title.setAttribute("x", Math.max(unit.left, Math.min(left, last)) + 10);
  }
}

const overlaps = (a, b) =>
  a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

/** `marks` has the units of each kind. They show from afar and on the map too. */
function markUnits(marks) {
  drawn.marks = new Map(Object.entries(marks).map(([kind, units]) => [kind, new Set(units)]));
  for (const layer of document.querySelectorAll(".marks")) {
    const pathFor = ([kind, units]) =>
      svgElement("path", { class: kind, d: outlineOf([...units]) });
    fill(layer, [...drawn.marks].map(pathFor));
  }
  const [selected] = marks.selected;
  const lit = drawn.edges.filter((edge) => edge.source === selected || edge.target === selected);
  byId("lit-edges").setAttribute("d", pathOf(strokesOf(lit)));
  styleBoxes();
}

function styleBoxes() {
  for (const unit of drawn.shown ?? []) {
    const kinds = [...drawn.marks.keys()].filter((kind) => drawn.marks.get(kind).has(unit));
    unit.element.setAttribute("class", ["box", styleOf(unit), ...kinds].join(" "));
  }
}
