// Moves the view over the drawing, by request and by gesture.

const SMALLEST_READABLE_SCALE = 0.3;
const SMALLEST_COMFORTABLE_SCALE = 0.6;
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

/** The box itself, or the topmost in an open scope, whose own corner may be far from any. */
function headOf(unit) {
  return unit.isOpen ? headOf(unit.children.reduce((a, b) => (b.top < a.top ? b : a))) : unit;
}

/** Puts `unit` in the middle, or as near to it as leaves no needless blank beside the drawing. */
function centreOn(unit) {
  const scale = view.scale < SMALLEST_COMFORTABLE_SCALE ? READING_SCALE : view.scale;
  const within = (wanted, size, screen) => {
    const half = (screen / 2 - MARGIN) / scale;
    return size < 2 * half ? size / 2 : Math.min(Math.max(wanted, half), size - half);
  };
  const head = headOf(unit);
  lookAt(
    within(middleOf(head), drawn.width, canvas.clientWidth),
    within(head.top + SCOPE_HEADER, drawn.height, canvas.clientHeight),
    scale,
  );
}

/** Everything if it can be read that way, and otherwise the slowest box, or the first input. */
function showBeginning() {
  if (fittingScale() >= SMALLEST_COMFORTABLE_SCALE || !drawn.units.length) return fitView();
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
