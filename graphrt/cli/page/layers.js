// Layered layout of one flat graph, top to bottom: rank, thread long edges, order, place.
//
// A box has `width` and `height`, and may be pinned to the "top" or the "bottom"; it gets `x`, its
// centre, and `y`, its top. A link joins the boxes `from` and `to`, at `fromX` and `toX` from their
// centres; it gets `last`, the final waypoint of a chain that leads back through `previous`.

const GAP_BETWEEN_BOXES = 18;
const GAP_BETWEEN_LANES = 7;
const GAP_BETWEEN_LAYERS = 26;
const MOST_WAYPOINTS = 40000;
const ORDERING_SWEEPS = 4;
const PLACING_SWEEPS = 8;

/** `boxes` are in an order in which most links point forward. Gives the size of the whole. */
function layOutLayers(boxes, links) {
  const order = orderWithoutCycles(boxes, links);
  for (const link of links) link.isBack = link.from.position > link.to.position;
  const forward = links.filter((link) => !link.isBack);
  assignRanks(order, forward);
  const layers = makeLayers(order, threadLinks(order, forward));
  reduceCrossings(layers);
  placeAcross(layers);
  return measure(layers, placeDown(layers));
}

/** Each box after those that feed it; where a cycle leaves no such box, the earliest goes next. */
function orderWithoutCycles(boxes, links) {
  for (const box of boxes) Object.assign(box, { position: -1, waits: 0, outgoing: [] });
  for (const link of links) {
    link.from.outgoing.push(link.to);
    link.to.waits++;
  }
  const order = [];
  const append = (box) => (box.position = order.push(box) - 1);
  boxes.filter((box) => !box.waits).forEach(append);
  for (let done = 0, earliest = 0; done < boxes.length; done++) {
    if (done === order.length) {
      while (boxes[earliest].position >= 0) earliest++;
      append(boxes[earliest]);
    }
    for (const next of order[done].outgoing) if (!--next.waits && next.position < 0) append(next);
  }
  return order;
}

function assignRanks(order, links) {
  for (const box of order) {
    Object.assign(box, { rank: box.pin === "top" ? 0 : 1, successors: [], fedBy: 0 });
  }
  for (const link of links) {
    link.from.successors.push(link.to);
    link.to.fedBy += link.from.pin ? 0 : 1;
  }
  let deepest = 0;
  for (const box of order) {
    for (const next of box.successors) next.rank = Math.max(next.rank, box.rank + 1);
    if (!box.pin) deepest = Math.max(deepest, box.rank);
  }
  // Whatever can sink without stretching more links than it shortens lies just above its first use.
  for (const box of order.slice().reverse()) {
    if (box.pin === "bottom") box.rank = deepest + 1;
    else if (!box.pin && box.successors.length && box.successors.length >= box.fedBy) {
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
    const key = `${link.fromX} ${link.isControl}`;
    if (!link.from.trunks.has(key)) link.from.trunks.set(key, []);
    const trunk = link.from.trunks.get(key);
    const wanted = span(link) - 1;
    if (waypoints.length + wanted - trunk.length > MOST_WAYPOINTS) continue; // drawn as one curve
    while (trunk.length < wanted) {
      const previous = trunk.at(-1);
      const rank = link.from.rank + trunk.length + 1;
      const waypoint = {
        isWaypoint: true,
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
  const weight = upper.isWaypoint && lower.isWaypoint ? 8 : 1; // long edges want to be straight
  upper.below.push({ other: lower, offset: lowerX, shift: lowerX - upperX, weight });
  lower.above.push({ other: upper, offset: upperX, shift: upperX - lowerX, weight });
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

function reduceCrossings(layers) {
  const number = (layer) => layer.forEach((box, i) => (box.slot = (i + 0.5) / layer.length));
  const nudge = (tie) => (tie.offset / (tie.other.width + 1)) * 1e-3; // by where the link attaches
  layers.forEach(number);
  for (let sweep = 0; sweep < ORDERING_SWEEPS; sweep++) {
    const side = sweep % 2 ? "below" : "above";
    for (const layer of sweep % 2 ? layers.slice().reverse() : layers) {
      for (const box of layer) {
        const total = box[side].reduce((sum, tie) => sum + tie.other.slot + nudge(tie), 0);
        box.pull = box[side].length ? total / box[side].length : box.slot;
      }
      number(layer.sort((a, b) => a.pull - b.pull));
    }
  }
}

function placeAcross(layers) {
  for (const layer of layers) for (const box of layer) box.x = 0;
  for (let sweep = 0; sweep < PLACING_SWEEPS; sweep++) {
    const side = sweep % 2 ? "below" : "above";
    for (const layer of sweep % 2 ? layers.slice().reverse() : layers) settleLayer(layer, side);
  }
  for (const layer of layers) settleLayer(layer, "above");
}

/** Puts each box as near its neighbours as the order allows, by pooling those that collide. */
function settleLayer(layer, side) {
  const pools = [];
  let offset = 0;
  layer.forEach((box, i) => {
    if (i) offset += separation(layer[i - 1], box);
    box.offsetInLayer = offset;
    const { x, weight } = wantedPlace(box, side);
    const pool = { count: 1, weight, sum: (x - offset) * weight };
    while (pools.length && pools.at(-1).sum / pools.at(-1).weight > pool.sum / pool.weight) {
      const left = pools.pop();
      for (const field of ["count", "weight", "sum"]) pool[field] += left[field];
    }
    pools.push(pool);
  });
  let i = 0;
  for (const pool of pools) {
    for (const end = i + pool.count; i < end; i++) {
      layer[i].x = pool.sum / pool.weight + layer[i].offsetInLayer;
    }
  }
}

/** The median of the neighbours keeps a chain straight where their mean would bend it. */
function wantedPlace(box, side) {
  const ties = box[side].length ? box[side] : side === "above" ? box.below : box.above;
  if (!ties.length) return { x: box.x, weight: 0.01 };
  const weight = box[side].length ? (box.isWaypoint ? ties[0].weight / 4 : 4) : 0.1;
  if (ties.length === 1) return { x: ties[0].other.x + ties[0].shift, weight };
  // A long edge or a leaf, such as a constant, should not pull a box out of its chain.
  const inChain = ties.filter(({ other }) => !other.isWaypoint && other[side].length);
  const xs = (inChain.length ? inChain : ties).map((tie) => tie.other.x + tie.shift);
  xs.sort((a, b) => a - b);
  return { x: (xs[xs.length >> 1] + xs[(xs.length - 1) >> 1]) / 2, weight };
}

function separation(left, right) {
  const gap = left.width || right.width ? GAP_BETWEEN_BOXES : GAP_BETWEEN_LANES;
  return (left.width + right.width) / 2 + gap;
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
