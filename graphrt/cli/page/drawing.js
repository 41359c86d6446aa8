// Draws a layout as SVG, and moves the view over it. Text is only ever set with textContent.

const byId = (id) => document.getElementById(id);
const canvas = byId("canvas");

const SMALLEST_READABLE_SCALE = 0.3;
const SCALE_LIMITS = [0.001, 3];
const OP_FAMILIES = [
  ["input", /^Placeholder/],
  ["constant", /^Const$/],
  ["weighted", /MatMul|Conv[23]|DepthwiseConv|Einsum/],
  ["state", /Variable|VarHandle|Assign|Resource|Apply[A-Z]|Table/],
  ["flow", /^(Ref)?(Switch|Merge|Enter|Exit|NextIteration|LoopCond)$/],
];

const view = { x: 0, y: 0, scale: 1 };
let drawn = null; // the layout on the canvas

function svgElement(tag, attributes, text) {
  const element = document.createElementNS(canvas.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text !== undefined) element.textContent = text;
  return element;
}

function draw(layout, outputs) {
  drawn = layout;
  const frames = document.createDocumentFragment();
  const boxes = document.createDocumentFragment();
  for (const unit of layout.units) (unit.isOpen ? frames : boxes).append(boxElement(unit, outputs));
  byId("frames").replaceChildren(frames);
  byId("boxes").replaceChildren(boxes);
  byId("data-edges").setAttribute("d", edgePath(layout.edges.filter((edge) => !edge.isControl)));
  byId("control-edges").setAttribute("d", edgePath(layout.edges.filter((edge) => edge.isControl)));
  const targets = [...new Set(layout.edges.map((edge) => edge.target))];
  const arrow = (unit) => `M${unit.left + unit.width / 2},${unit.top}l-3.5,-7h7z`;
  byId("arrows").setAttribute("d", targets.map(arrow).join(""));
}

function family(unit, outputs) {
  const { node } = unit;
  if (!node) return unit.isOpen ? "scope open" : "scope";
  if (!node.is_known) return "unknown";
  if (outputs.has(node.name)) return "output";
  if (node.calls.length) return "flow";
  return OP_FAMILIES.find(([, pattern]) => pattern.test(node.op))?.[0] ?? "";
}

function boxElement(unit, outputs) {
  const { width, height } = unit;
  const transform = `translate(${unit.left},${unit.top})`;
  const group = svgElement("g", { class: `box ${family(unit, outputs)}`, transform });
  group.append(svgElement("title", {}, unit.path));
  group.append(svgElement("rect", { width, height, rx: unit.node ? 6 : 12 }));
  if (unit.isOpen) {
    group.append(svgElement("rect", { class: "header", width, height: SCOPE_HEADER, rx: 12 }));
  }
  group.unit = unit;
  Object.assign(unit, { element: group, hasLabel: false });
  return group;
}

/** Text is the costly part of a large graph, so a box gets its own when it first comes into sight. */
function labelBoxesInSight() {
  canvas.classList.toggle("far", view.scale < SMALLEST_READABLE_SCALE);
  if (view.scale < SMALLEST_READABLE_SCALE) return;
  const sight = canvas.getBoundingClientRect();
  for (const unit of drawn.units) {
    if (unit.hasLabel || !isInSight(unit, sight)) continue;
    unit.hasLabel = true;
    unit.lines.forEach((line, i) => {
      const x = unit.isOpen ? 10 : unit.width / 2;
      const y = unit.isOpen ? 16 : unit.height / 2 - 2 + 13 * i;
      unit.element.append(svgElement("text", { x, y }, line));
    });
  }
}

function isInSight(unit, { width, height }) {
  const { x, y } = screenPlace(unit);
  return (
    x < width && y < height && x + unit.width * view.scale > 0 && y + unit.height * view.scale > 0
  );
}

function screenPlace(unit) {
  return { x: view.x + unit.left * view.scale, y: view.y + unit.top * view.scale };
}

/** One path for all `edges`, in which what they share is drawn once. */
function edgePath(edges) {
  const pieces = [];
  const passed = new Set();
  for (const link of new Set(edges.flatMap((edge) => edge.links))) {
    const { from, to, scope } = link;
    const at = (x, y) => `${(scope.originX + x).toFixed(1)},${(scope.originY + y).toFixed(1)}`;
    const [startX, endX] = [from.x + link.fromX, to.x + link.toX];
    const start = `M${at(startX, from.y + from.height)}`;
    if (link.isBack) {
      const side = Math.max(from.x + from.width / 2, to.x + to.width / 2) + 30;
      const [below, above] = [from.layerEnd + 22, to.layerTop - 22];
      pieces.push(
        `${start}L${at(startX, from.layerEnd)}C${at(startX, below)} ${at(side, below)} ` +
          `${at(side, from.layerEnd)}L${at(side, to.layerTop)}C${at(side, above)} ` +
          `${at(endX, above)} ${at(endX, to.layerTop)}L${at(endX, to.y)}`,
      );
      continue;
    }
    const step = (waypoint, x, layerTop, y) => {
      const [upperX, upperY] = waypoint ? [waypoint.x, waypoint.layerEnd] : [startX, from.layerEnd];
      const middle = (upperY + layerTop) / 2;
      const head = waypoint ? `M${at(upperX, upperY)}` : `${start}L${at(upperX, upperY)}`;
      return `${head}C${at(upperX, middle)} ${at(x, middle - 4)} ${at(x, layerTop - 4)}L${at(x, y)}`;
    };
    pieces.push(step(link.last, endX, to.layerTop, to.y));
    for (let point = link.last; point && !passed.has(point); point = point.previous) {
      passed.add(point);
      pieces.push(step(point.previous, point.x, point.layerTop, point.layerEnd));
    }
  }
  return pieces.join("");
}

/** Gives the class `name` to just those boxes. */
function markBoxes(name, units) {
  const marked = new Set(units);
  for (const unit of drawn.units) unit.element.classList.toggle(name, marked.has(unit));
}

function lightEdgesOf(unit) {
  const edges = drawn.edges.filter((edge) => edge.source === unit || edge.target === unit);
  byId("lit-edges").setAttribute("d", edgePath(edges));
}

function moveView(x, y, scale = view.scale) {
  Object.assign(view, { x, y, scale });
  byId("world").setAttribute("transform", `translate(${x},${y}) scale(${scale})`);
  labelBoxesInSight();
}

function zoomBy(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const scale = Math.min(Math.max(view.scale * factor, SCALE_LIMITS[0]), SCALE_LIMITS[1]);
  const ratio = scale / view.scale;
  moveView(x - (x - view.x) * ratio, y - (y - view.y) * ratio, scale);
}

function fittingScale() {
  const available = [canvas.clientWidth - 40, canvas.clientHeight - 100];
  return Math.max(Math.min(available[0] / drawn.width, available[1] / drawn.height, 1.2), SCALE_LIMITS[0]);
}

function fitView() {
  const scale = fittingScale();
  moveView((canvas.clientWidth - drawn.width * scale) / 2, 20, scale);
}

/** Everything if it can be read that way, and otherwise the beginning. */
function showBeginning() {
  if (fittingScale() >= 0.55 || !drawn.units.length) return fitView();
  const scale = 0.8;
  const boxes = drawn.units.filter((unit) => !unit.isOpen);
  const inputs = boxes.filter((unit) => unit.node?.op === "Placeholder");
  const first = (inputs.length ? inputs : boxes).reduce((a, b) => (b.top < a.top ? b : a));
  const fitsAcross = drawn.width * scale < canvas.clientWidth;
  const middle = fitsAcross ? drawn.width / 2 : first.left + first.width / 2;
  moveView(canvas.clientWidth / 2 - middle * scale, 70 - first.top * scale, scale);
}

function centreOn(unit) {
  const scale = Math.max(view.scale, 0.8);
  const x = canvas.clientWidth / 2 - (unit.left + unit.width / 2) * scale;
  moveView(x, canvas.clientHeight / 2 - unit.top * scale, scale);
}

/** Dragging pans and the wheel zooms. A press that does not move calls `onClick`. */
function listenForGestures(onClick) {
  let press = null;
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    press = { x: event.clientX, y: event.clientY, from: { ...view }, target: event.target };
  });
  addEventListener("pointermove", (event) => {
    if (!press) return;
    const [dx, dy] = [event.clientX - press.x, event.clientY - press.y];
    press.hasMoved ||= Math.hypot(dx, dy) > 4;
    if (press.hasMoved) moveView(press.from.x + dx, press.from.y + dy);
  });
  addEventListener("pointerup", () => {
    if (press && !press.hasMoved) onClick(press.target);
    press = null;
  });
  addEventListener("pointercancel", () => (press = null));
  addEventListener("resize", labelBoxesInSight);
  const onWheel = (event) => {
    event.preventDefault();
    const { left, top } = canvas.getBoundingClientRect();
    const speed = event.deltaMode ? 0.05 : event.ctrlKey ? 0.01 : 0.002; // ctrlKey marks a pinch
    zoomBy(Math.exp(-event.deltaY * speed), event.clientX - left, event.clientY - top);
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
}
