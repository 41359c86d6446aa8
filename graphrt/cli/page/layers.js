// Layered layout of one flat graph, top to bottom: rank, thread long edges, order, place.
//
// A box has `width` and `height`, and may be pinned to the "top" or the "bottom"; it gets `x`, its
// centre, and `y`, its top. A link joins the boxes `from` and `to`, at `fromX` and `toX` from their
// centres; it gets `last`, the final waypoint of a chain that leads back through `previous`.
// When there are too many waypoints, the longest links get none, and are marked `isCut`.

const GAP_BETWEEN_LAYERS = 26;
const MOST_WAYPOINTS = 40000;
const ORDERING_SWEEPS = 4;
const MOST_PAIRS_COMPARED = 400;

/** The links must form no cycle. Gives the size of the whole. */
function layOutLayers(boxes, links) {
  const order = inFlowOrder(boxes, links);
  assignRanks(order);
  const layers = makeLayers(order, threadLinks(order, links));
  reduceCrossings(layers);
  placeAcross(layers);
  return measure(layers, placeDown(layers));
}

/** Each box after those that feed it. */
function inFlowOrder(boxes, links) {
  for (const box of boxes) Object.assign(box, { waits: 0, successors: [] });
  for (const link of links) {
    link.from.successors.push(link.to);
    link.to.waits++;
  }
  const order = boxes.filter((box) => !box.waits);
  for (const box of order) for (const next of box.successors) if (!--next.waits) order.push(next);
  return order;
}

/** A box lies as high as it can, unless it only supplies others: then just above the first. */
function assignRanks(order) {
  for (const box of order) Object.assign(box, { rank: box.pin === "top" ? 0 : 1, isSupply: true });
  let deepest = 0;
  for (const box of order) {
    const isFork = !box.isConstant && box.successors.some((next) => next !== box.successors[0]);
    for (const next of box.successors) {
      next.rank = Math.max(next.rank, box.rank + 1);
      next.isSupply &&= box.isSupply && !isFork;
    }
    if (!box.pin) deepest = Math.max(deepest, box.rank);
  }
  for (const box of order.slice().reverse()) {
    if (box.pin === "bottom") box.rank = deepest + 1;
    else if (!box.pin && box.isSupply && box.successors.length) {
      box.rank = box.successors.reduce((rank, next) => Math.min(rank, next.rank - 1), deepest);
    }
  }
}

/** Gives a waypoint to each layer that a link crosses. Links from one place share theirs. */
function threadLinks(order, links) {
  for (const box of order) Object.assign(box, { above: [], below: [], trunks: new Map() });
  const waypoints = [];
  const span = (link) => link.to.rank - link.from.rank;
  for (const link of links.slice().sort((a, b) => span(a) - span(b))) {
    const key = `${link.fromX} ${link.kind}`;
    if (!link.from.trunks.has(key)) link.from.trunks.set(key, []);
    const trunk = link.from.trunks.get(key);
    const wanted = span(link) - 1;
    link.isCut = waypoints.length + wanted - trunk.length > MOST_WAYPOINTS;
    if (link.isCut) continue;
    while (trunk.length < wanted) {
      const previous = trunk.at(-1);
      const rank = link.from.rank + trunk.length + 1;
      const waypoint = {
        isWaypoint: true,
        isConstant: link.kind === "constant",
        width: 0,
        height: 0,
        rank,
        previous,
        above: [],
        below: [],
      };
      join(previous ?? link.from, previous ? 0 : link.fromX, waypoint, 0);
      trunk.push(waypoint);
      waypoints.push(waypoint);
    }
    link.last = trunk[wanted - 1];
    join(link.last ?? link.from, link.last ? 0 : link.fromX, link.to, link.toX);
  }
  return waypoints;
}

function join(upper, upperX, lower, lowerX) {
  upper.below.push({ other: lower, offset: lowerX, shift: lowerX - upperX });
  lower.above.push({ other: upper, offset: upperX, shift: upperX - lowerX });
}

/** Fills the layers depth first from the bottom, which draws a tree without a crossing. */
function makeLayers(order, waypoints) {
  const layers = [];
  const seen = new Set();
  const stack = [...waypoints, ...order];
  while (stack.length) {
    const box = stack.pop();
    if (seen.has(box)) continue;
    seen.add(box);
    (layers[box.rank] ??= []).push(box);
    for (let i = box.above.length - 1; i >= 0; i--) stack.push(box.above[i].other);
  }
  return layers.filter(Boolean);
}

/** The place in its layer of a tie's far end, nudged by where on that box it is attached. */
const endOf = ({ other, offset }) => other.slot + (offset / (other.width + 1)) * 1e-5;

function reduceCrossings(all) {
  const number = (layer) => layer.forEach((box, i) => (box.slot = (i + 0.5) / layer.length));
  all.forEach(number);
  const layers = all.filter((layer) => layer.length > 1);
  for (let sweep = 0; sweep < ORDERING_SWEEPS; sweep++) {
    const side = sweep % 2 ? "below" : "above";
    for (const layer of sweep % 2 ? layers.slice().reverse() : layers) {
      for (const box of layer) {
        // A constant follows its users, and does not move them.
        const ties = box[side].filter((tie) => box.isConstant || !tie.other.isConstant);
        const total = ties.reduce((sum, tie) => sum + endOf(tie), 0);
        box.pull = ties.length ? total / ties.length : box.slot;
      }
      const isFree = (box) => side === "below" || !box.isConstant;
      const sorted = layer.filter(isFree).sort((a, b) => b.pull - a.pull || b.slot - a.slot);
      layer.forEach((box, i) => isFree(box) && (layer[i] = sorted.pop()));
      number(layer);
    }
  }
  for (let sweep = 0; sweep < ORDERING_SWEEPS; sweep++) layers.forEach(swapNeighbours);
}

/** Swaps neighbours wherever that leaves fewer crossings. */
function swapNeighbours(layer) {
  const crossings = (left, right) => {
    let count = 0;
    for (const side of ["above", "below"]) {
      if (left[side].length * right[side].length > MOST_PAIRS_COMPARED) continue;
      for (const a of left[side]) for (const b of right[side]) count += endOf(a) > endOf(b);
    }
    return count;
  };
  for (let i = 1; i < layer.length; i++) {
    const [left, right] = [layer[i - 1], layer[i]];
    if (crossings(left, right) <= crossings(right, left)) continue;
    [layer[i - 1], layer[i], left.slot, right.slot] = [right, left, right.slot, left.slot];
  }
}

function placeDown(layers) {
  let top = 0;
  layers.forEach((layer, i) => {
    const height = layer.reduce((most, box) => Math.max(most, box.height), 0);
    if (i) top += GAP_BETWEEN_LAYERS + Math.min(widestStep(layer) / 12, 120);
    for (const box of layer) {
      Object.assign(box, {
        y: top + (height - box.height) / 2,
        layerTop: top,
        layerEnd: top + height,
      });
    }
    top += height;
  });
  return top;
}

/** How far sideways the links into `layer` go; long ones need more room to be told apart. */
function widestStep(layer) {
  let widest = 0;
  for (const box of layer) {
    for (const tie of box.above)
      widest = Math.max(widest, Math.abs(tie.other.x + tie.shift - box.x));
  }
  return widest;
}

function measure(layers, height) {
  const left = layers.reduce((x, layer) => Math.min(x, layer[0].x - layer[0].width / 2), Infinity);
  let width = 0;
  for (const box of layers.flat()) {
    box.x -= left;
    width = Math.max(width, box.x + box.width / 2);
  }
  return { width, height };
}
