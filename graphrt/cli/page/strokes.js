// The shapes of edges and arrows, in pieces with bounds, so that only those in sight are drawn.

const CUT_LENGTH = 14;

/** An edge's piece goes down from `top`, across from `bend` to `end`, and down to `bottom`. */
function pathOf(strokes) {
  const drawing = ({ outline, x0, x1, top, bend, end, bottom }) => {
    const middle = (bend + end) / 2;
    const curve = x0 === x1 ? "" : `V${bend}C${x0},${middle} ${x1},${middle} ${x1},${end}`;
    return outline ?? `M${x0},${top}${curve}V${bottom}`;
  };
  return strokes.map(drawing).join("");
}

/** The pieces of `edges`, each with its bounds, in which what they share occurs once. */
function strokesOf(edges) {
  const strokes = [];
  const passed = new Set();
  for (const link of new Set(edges.flatMap((edge) => edge.links))) {
    const { from, to, scope } = link;
    const [across, down] = [
      (x) => Math.round(scope.originX + x),
      (y) => Math.round(scope.originY + y),
    ];
    const add = (startX, endX, top, bend, end, bottom) => {
      const [x0, x1] = [across(startX), across(endX)];
      strokes.push({
        x0,
        x1,
        left: Math.min(x0, x1) - 1,
        right: Math.max(x0, x1) + 1,
        top: down(top),
        bend: down(bend),
        end: down(end),
        bottom: down(bottom),
      });
    };
    const [startX, startY, endX] = [from.x + link.fromX, from.y + from.height, to.x + link.toX];
    if (link.isCut) {
      add(startX, startX, startY, startY, startY, startY + CUT_LENGTH);
      add(endX + CUT_LENGTH, endX, to.y - 20, to.y - 20, to.y - 5, to.y);
      continue;
    }
    const step = (above, x, layerTop, y) => {
      const [upperX, upperY] = above ? [above.x, above.layerEnd] : [startX, startY];
      add(upperX, x, upperY, (above ?? from).layerEnd, layerTop - 5, y);
    };
    step(link.last, endX, to.layerTop, to.y);
    for (let point = link.last; point && !passed.has(point); point = point.previous) {
      passed.add(point);
      step(point.previous, point.x, point.layerTop, point.layerEnd);
    }
  }
  return strokes;
}

function arrowAt(x, y, direction) {
  const outline = `M${Math.round(x)},${y}l-3.5,${-7 * direction}h7z`;
  return { outline, left: x - 4, right: x + 4, top: y - 7, bottom: y + 7 };
}

const arrowOf = ({ target }) => arrowAt(target.left + target.width / 2, target.top, 1);

/** One at the end, and one in each layer on the way. */
function backArrowsOf({ target, links }) {
  const arrows = [arrowAt(target.right - BACK_EDGE_INSET, target.bottom, -1)];
  for (const { last, scope } of links) {
    for (let point = last; point; point = point.previous) {
      arrows.push(arrowAt(scope.originX + point.x, scope.originY + point.y, -1));
    }
  }
  return arrows;
}
