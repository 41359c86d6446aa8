// Places the ordered boxes of a layered graph across the page. Those joined by a link that can be
// straight form a column, which moves as one.

const GAP_BETWEEN_BOXES = 18;
const GAP_BETWEEN_LANES = 8;
const PLACING_SWEEPS = 12;

function placeAcross(layers) {
  const columns = fromLeftToRight(formColumns(layers));
  const backwards = columns.slice().reverse();
  // Midway between the tightest packings to the left and to the right, and then near its links.
  for (const column of columns) column.x = column.leftmost = Math.max(lowestPlace(column), 0);
  const end = columns.reduce((most, column) => Math.max(most, column.x), 0);
  for (const column of backwards) column.x = Math.min(highestPlace(column), end);
  for (const column of columns) column.x = (column.x + column.leftmost) / 2;
  for (let sweep = 0; sweep < PLACING_SWEEPS; sweep++) {
    for (const column of sweep % 2 ? backwards : columns) {
      column.x = Math.min(Math.max(wantedPlace(column), lowestPlace(column)), highestPlace(column));
    }
  }
  for (const box of layers.flat()) box.x = box.column.x + box.shift;
}

/** Each box gets a `column`, and a `shift` from that one's place. */
function formColumns(layers) {
  const columns = [];
  layers.forEach((layer, i) => {
    layer.forEach((box, index) => Object.assign(box, { index, column: null, shift: 0 }));
    for (const { box, tie } of i ? straightTies(layer, layers[i - 1].length) : []) {
      Object.assign(box, { column: tie.other.column, shift: tie.other.shift + tie.shift });
    }
    for (const box of layer) {
      if (!box.column) columns.push((box.column = { lefts: [], rights: [], ties: [] }));
      const left = layer[box.index - 1];
      if (!left) continue;
      const gap = left.width || box.width ? GAP_BETWEEN_BOXES : GAP_BETWEEN_LANES;
      const distance = left.shift + (left.width + box.width) / 2 + gap - box.shift;
      box.column.lefts.push([left.column, distance]);
      left.column.rights.push([box.column, distance]);
    }
  });
  for (const box of layers.flat()) {
    for (const { other, shift } of [...box.above, ...box.below]) {
      const offset = other.shift + shift - box.shift;
      if (other.column !== box.column) box.column.ties.push([other.column, offset]);
    }
  }
  return columns;
}

/** The heaviest set of ties from `layer` upwards in which none cross or meet. */
function straightTies(layer, countAbove) {
  const best = []; // a Fenwick tree of the heaviest chain that ends left of each box above
  const heavier = (a, b) => (b && (!a || b.total > a.total) ? b : a);
  const bestBefore = (i) => (i ? heavier(best[i], bestBefore(i & (i - 1))) : null);
  for (const box of layer) {
    const chains = box.above.map((tie) => {
      const previous = bestBefore(tie.other.index);
      return { box, tie, previous, total: (previous?.total ?? 0) + straightness(box, tie.other) };
    });
    for (const chain of chains) {
      for (let i = chain.tie.other.index + 1; i <= countAbove; i += i & -i) {
        best[i] = heavier(best[i], chain);
      }
    }
  }
  const found = [];
  for (let chain = bestBefore(countAbove); chain; chain = chain.previous) found.push(chain);
  return found;
}

/** Long edges come first, then the main chain, and among equals the middle one of a fan. */
function straightness(lower, upper) {
  const offCentre = (box, ties) => {
    ties.centre ??= ties.reduce((sum, tie) => sum + tie.other.slot, 0) / ties.length;
    return Math.abs(box.slot - ties.centre);
  };
  const waypoints = [lower, upper].filter((box) => box.isWaypoint).length;
  const isSource = !upper.above.length && !upper.pin;
  const weight = upper.isConstant ? 2 : [isSource ? 5 : 6, 4, 16][waypoints];
  return weight - (offCentre(upper, lower.above) + offCentre(lower, upper.below)) / 2;
}

function fromLeftToRight(columns) {
  for (const column of columns) column.waits = column.lefts.length;
  const order = columns.filter((column) => !column.waits);
  for (const { rights } of order) for (const [next] of rights) if (!--next.waits) order.push(next);
  return order;
}

const lowestPlace = ({ lefts }) =>
  lefts.reduce((x, [other, distance]) => Math.max(x, other.x + distance), -Infinity);
const highestPlace = ({ rights }) =>
  rights.reduce((x, [other, distance]) => Math.min(x, other.x - distance), Infinity);

function wantedPlace({ ties, x }) {
  const xs = ties.map(([other, offset]) => other.x + offset).sort((a, b) => a - b);
  return xs.length ? (xs[xs.length >> 1] + xs[(xs.length - 1) >> 1]) / 2 : x;
}
