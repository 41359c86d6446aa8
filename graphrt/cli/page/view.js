// Moves the view over the drawing, by request and by gesture.

const SMALLEST_READABLE_SCALE = 0.3;
const READING_SCALE = 0.9;
const SCALE_LIMITS = [0.0002, 3];
const MARGIN = 24;

const view = { x: 0, y: 0, scale: 1 };

/** The part of the drawing on the screen, and `margin` screens around it. */
function sight(margin = 0) {
  const [width, height] = [canvas.clientWidth / view.scale, canvas.clientHeight / view.scale];
  const left = -view.x / view.scale - margin * width;
  const top = -view.y / view.scale - margin * height;
  const span = 1 + 2 * margin;
  return { left, top, right: left + span * width, bottom: top + span * height };
}

const contains = (a, b) =>
  a.left <= b.left && b.right <= a.right && a.top <= b.top && b.bottom <= a.bottom;
const middleOf = (unit) => (unit.left + unit.right) / 2;

function boxesInSight() {
  const seen = sight();
  return drawn.units.filter((unit) => !unit.isOpen && overlaps(unit, seen));
}

function moveView(x, y, scale = view.scale) {
  Object.assign(view, { x, y, scale });
  byId("world").setAttribute("transform", `translate(${x},${y}) scale(${scale})`);
  const [seen, isFar, { painted }] = [sight(), scale < SMALLEST_READABLE_SCALE, drawn];
  const isPainted = painted?.isFar === isFar && contains(painted, seen);
  if (!isPainted || !contains(sight(4), painted)) paint(sight(0.5), isFar);
  keepTitlesInSight(seen.left);
  const percent = (part, whole) => `${100 * Math.min(Math.max(part / whole, 0), 1)}%`;
  Object.assign(byId("map-window").style, {
    left: percent(seen.left, drawn.width),
    right: percent(drawn.width - seen.right, drawn.width),
    top: percent(seen.top, drawn.height),
    bottom: percent(drawn.height - seen.bottom, drawn.height),
  });
  rememberPlaceSoon();
}

const panBy = (x, y) => moveView(view.x - x, view.y - y);

function zoomBy(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const scale = Math.min(Math.max(view.scale * factor, SCALE_LIMITS[0]), SCALE_LIMITS[1]);
  const ratio = scale / view.scale;
  moveView(x - (x - view.x) * ratio, y - (y - view.y) * ratio, scale);
}

function lookAt(x, y, scale) {
  moveView(canvas.clientWidth / 2 - x * scale, canvas.clientHeight / 2 - y * scale, scale);
}

function fittingScale() {
  const across = (canvas.clientWidth - 2 * MARGIN) / drawn.width;
  return Math.max(
    Math.min(across, (canvas.clientHeight - MARGIN) / drawn.height, 1.2),
    SCALE_LIMITS[0],
  );
}

const fitView = () => lookAt(drawn.width / 2, drawn.height / 2, fittingScale());

/** Puts `unit` in the middle, or as near to it as leaves no needless blank beside the drawing. */
function centreOn(unit) {
  const scale = view.scale < 0.6 ? READING_SCALE : view.scale;
  const within = (wanted, size, screen) => {
    const half = (screen / 2 - MARGIN) / scale;
    return size < 2 * half ? size / 2 : Math.min(Math.max(wanted, half), size - half);
  };
  const x = unit.isOpen ? unit.left + 100 : middleOf(unit);
  lookAt(
    within(x, drawn.width, canvas.clientWidth),
    within(unit.top + SCOPE_HEADER, drawn.height, canvas.clientHeight),
    scale,
  );
}

/** Everything if it can be read that way, and otherwise the slowest box, or the first input. */
function showBeginning() {
  if (fittingScale() >= 0.6 || !drawn.units.length) return fitView();
  const merit = (unit) => [
    unit.time?.seconds ?? 0,
    +!!(unit.argument && unit.after.length),
    -unit.top,
  ];
  const isBetter = (a, b) => (a.map((value, i) => value - b[i]).find(Boolean) ?? 0) > 0;
  const boxes = drawn.units.filter((unit) => !unit.isOpen);
  view.scale = READING_SCALE;
  centreOn(boxes.reduce((best, unit) => (isBetter(merit(unit), merit(best)) ? unit : best)));
}

/** Calls `onMove` with the press and the latest event, from a press on `target` to its release. */
function listenForDrags(target, onMove) {
  let press = null;
  target.addEventListener("pointerdown", (event) => {
    if (!event.button) onMove((press = event), event);
  });
  addEventListener("pointermove", (event) => press && onMove(press, event));
  for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => (press = null));
}

/** Dragging pans and the wheel zooms. `onOpen` gets the box of a double click. */
function listenForGestures(onClick, onOpen) {
  let [start, hasMoved, clicked] = [null, false, null];
  listenForDrags(canvas, (press, event) => {
    if (press === event) [start, hasMoved] = [{ ...view }, false];
    const [dx, dy] = [event.clientX - press.clientX, event.clientY - press.clientY];
    hasMoved ||= Math.hypot(dx, dy) > 4;
    if (hasMoved) moveView(start.x + dx, start.y + dy);
  });
  listenForDrags(byId("map"), (_, { clientX, clientY }) => {
    const { left, top, width, height } = byId("map-picture").getBoundingClientRect();
    const scale = view.scale < SMALLEST_READABLE_SCALE ? READING_SCALE : view.scale;
    const fitsAcross = drawn.width * scale < canvas.clientWidth;
    const x = fitsAcross ? 0.5 : (clientX - left) / width;
    lookAt(x * drawn.width, Math.min((clientY - top) / height, 1) * drawn.height, scale);
  });
  const onCanvas = ({ clientX, clientY }) => {
    const { left, top } = canvas.getBoundingClientRect();
    return [clientX - left, clientY - top];
  };
  // The first click may have put another box under the pointer, so the second goes by the first.
  canvas.addEventListener("click", (event) => {
    if (hasMoved) return;
    if (event.detail > 1) return event.detail === 2 && clicked && onOpen(clicked);
    clicked = event.target.closest(".box")?.unit;
    if (drawn.painted.isFar) zoomBy(READING_SCALE / view.scale, ...onCanvas(event));
    else onClick(clicked?.isOpen && !event.target.matches(".header") ? null : clicked);
  });
  const onWheel = (event) => {
    event.preventDefault();
    const speed = event.deltaMode ? 0.05 : event.ctrlKey ? 0.01 : 0.002; // ctrlKey marks a pinch
    zoomBy(Math.exp(-event.deltaY * speed), ...onCanvas(event));
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
  let size = [innerWidth, innerHeight];
  addEventListener("resize", () => {
    panBy((size[0] - innerWidth) / 2, (size[1] - innerHeight) / 2);
    size = [innerWidth, innerHeight];
  });
}
