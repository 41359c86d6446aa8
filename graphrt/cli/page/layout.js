// Words and sizes the units of a tree, and lays out its open scopes inside each other.

const LONGEST_LINE = 36;
const LINE_HEIGHT = 13;
const LETTER_WIDTHS = { name: 7.3, note: 6.1, time: 6.1 };
const SCOPE_HEADER = 24;
const SCOPE_PADDING = 14;
const MOST_OUTLETS = 32;
const BACK_EDGE_INSET = 12;

/** The units to draw, with absolute places, and each edge as the links that make it up. */
function layOutTree(body, tree) {
  const units = [];
  const visit = (unit) => {
    Object.assign(unit, { id: units.push(unit), links: new Map(), ports: new Map() });
    if (unit.isOpen) unit.children.forEach(visit);
  };
  visit(tree.root);
  findOutlets(tree);
  for (const unit of units) unit.time = data.profile && timeOf(body, nodesIn(unit));
  for (const unit of units) if (!unit.isOpen) sizeBox(body, unit);
  const edges = routeEdges(tree);
  for (const unit of units.slice().reverse()) if (unit.isOpen) layOutScope(unit);
  for (const unit of units) {
    unit.left = unit.parent ? unit.parent.originX + unit.x - unit.width / 2 : 0;
    unit.top = unit.parent ? unit.parent.originY + unit.y : 0;
    Object.assign(unit, { right: unit.left + unit.width, bottom: unit.top + unit.height });
    if (unit.isOpen) {
      unit.originX = unit.left + unit.insetX;
      unit.originY = unit.top + unit.insetY;
    }
  }
  return { units: units.slice(1), edges, width: tree.root.width, height: tree.root.height };
}

function nodesIn(unit) {
  return (unit.leaves ?? [unit]).flatMap((leaf) => leaf.node ?? []);
}

/** Where it matters which output an edge takes, each output in use has an outlet of its own. */
function findOutlets(tree) {
  const used = new Map();
  for (const leaf of tree.leaves) {
    leaf.outlets = [];
    for (const { source, index } of leaf.edges) if (index >= 0) addTo(used, source, index);
  }
  for (const [leaf, list] of used) {
    const indexes = leaf.node.role === "switch" ? [0, 1] : [...new Set(list)];
    if (indexes.some(Boolean) && indexes.length <= MOST_OUTLETS) {
      leaf.outlets = indexes.sort((a, b) => a - b);
    }
  }
}

const outletName = (node, index) =>
  (node.role === "switch" && ["false", "true"][index]) || `:${index}`;

/** From the box's centre. */
function outletX({ outlets = [], width }, index) {
  const position = outlets.indexOf(index);
  return position < 0 ? 0 : ((position + 0.5) / outlets.length - 0.5) * width;
}

/** A box's name, and the note under it. */
function wordsOf(body, { node, result, argument, label, leaves, outlets }) {
  if (leaves) {
    const products = leaves.filter((leaf) => leaf.node.role === "product");
    const ops = [...new Set(products.map((leaf) => leaf.node.op))];
    return [`▸ ${label}`, [counted(leaves.length, "node"), ...ops.slice(0, 1)].join(", ")];
  }
  if (result) {
    const number = body.name ? `output ${result.number}` : "output";
    const type = result.source.node.types[result.index] ?? "";
    return result.key ? [result.key, `${number} · ${type}`] : [number, type];
  }
  const type = outlets.length && node.role !== "switch" ? "" : (node.types[0] ?? "");
  if (argument) {
    const number = body.name ? `input ${argument.number}` : "input";
    return [argument.key || label, `${number} · ${node.types[argument.index] ?? ""}`];
  }
  if (node.calls.length) return [`ƒ ${label}`, node.op];
  const isNamedAsOp = label.replace(/^.*\/|_\d+$/g, "") === node.op;
  const shape = type.replace(/^\w+<\w+|>$|^\w+|\s/g, "");
  return [
    label,
    isNamedAsOp
      ? type || (node.types.length ? counted(node.types.length, "output") : "")
      : `${node.op} ${shape}`,
  ];
}

function sizeBox(body, unit) {
  const [name, note] = wordsOf(body, unit);
  const lines = Object.entries({ name, note, ...(unit.time && { time: unit.time.text }) });
  unit.lines = lines.map(([style, text]) => [shortened(visible(text), LONGEST_LINE), style]);
  const widths = unit.lines.map(([text, style]) => columnsOf(text) * LETTER_WIDTHS[style]);
  const outlets = unit.outlets?.length ?? 0;
  unit.width = Math.max(...widths, 50, outlets * 32) + 20;
  unit.height = (lines.length + Math.sign(outlets)) * LINE_HEIGHT + (unit.children ? 20 : 12);
}

/** A loop's way back is laid out as an edge from its `target` down to its `source`. */
function routeEdges(tree) {
  const edges = new Map();
  for (const leaf of tree.leaves) {
    const target = shownUnit(leaf);
    for (const { source: origin, index, kind } of leaf.edges) {
      const source = shownUnit(origin);
      const isImplied = kind === "control" && edges.has([source.id, 0, target.id, "data"].join());
      if (source === target || isImplied) continue;
      const fromX = outletX(source, index);
      edges.set([source.id, fromX, target.id, kind].join(), { source, target, fromX, kind });
    }
  }
  const side = (box) => ({ box, x: box.width / 2 - BACK_EDGE_INSET });
  for (const edge of edges.values()) {
    const { source, target, fromX, kind } = edge;
    edge.links =
      kind === "back"
        ? route(side(target), side(source), kind)
        : route({ box: source, x: fromX }, { box: target, x: 0 }, kind);
  }
  return [...edges.values()];
}

/** An edge leaves open scopes by a port at their bottom, and enters them by one at their top. */
function route(from, to, kind) {
  const links = [];
  const origin = [from.box.id, from.x, kind].join();
  const add = (scope, start, end) => {
    const key = [origin, start.box.id, end.box.id, end.x].join();
    if (!scope.links.has(key)) {
      scope.links.set(key, { scope, kind, start, end, from: start.box, to: end.box });
    }
    links.push(scope.links.get(key));
  };
  while (from.box.parent !== to.box.parent) {
    const isLeaving = from.box.depth >= to.box.depth;
    const scope = (isLeaving ? from : to).box.parent;
    const pin = isLeaving ? "bottom" : "top";
    const id = `${pin} ${origin}`;
    if (!scope.ports.has(id)) scope.ports.set(id, { id, pin, width: 0, height: 0 });
    const port = scope.ports.get(id);
    if (isLeaving) {
      add(scope, from, { box: port, x: 0 });
      from = { box: scope, port };
    } else {
      add(scope, { box: port, x: 0 }, to);
      to = { box: scope, port };
    }
  }
  add(from.box.parent, from, to);
  return links;
}

function layOutScope(scope) {
  const links = [...scope.links.values()];
  const offsetOf = ({ box, port, x }) => (port ? box.insetX + port.x - box.width / 2 : x);
  for (const link of links) [link.fromX, link.toX] = [link.start, link.end].map(offsetOf);
  const ports = [...scope.ports.values()];
  const pinned = (pin) => ports.filter((port) => port.pin === pin);
  const inner = layOutLayers([...pinned("top"), ...scope.children, ...pinned("bottom")], links);
  const time = scope.time?.seconds ? `  ${scope.time.text}` : "";
  const longest = Math.max(LONGEST_LINE, Math.floor(inner.width / LETTER_WIDTHS.name) - 24);
  scope.title = `▾ ${shortened(visible(scope.label ?? ""), longest)}${time}`;
  scope.titleWidth = columnsOf(scope.title) * LETTER_WIDTHS.name;
  scope.width = Math.max(inner.width, scope.titleWidth) + 2 * SCOPE_PADDING;
  scope.insetX = (scope.width - inner.width) / 2;
  scope.insetY = pinned("top").length ? SCOPE_HEADER / 2 : SCOPE_HEADER + SCOPE_PADDING;
  scope.height = scope.insetY + inner.height + (pinned("bottom").length ? 0 : SCOPE_PADDING);
  for (const port of pinned("top")) port.y = -scope.insetY;
}
