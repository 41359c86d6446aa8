// Groups a body's nodes by the scopes in their names, and lays out the open scopes inside each other.

const DEEPEST_SCOPE = 16;
const COMFORTABLE_BOX_COUNT = 120;
const LONGEST_LABEL = 30;
const BOX_HEIGHT = 38;
const SCOPE_HEADER = 24;
const SCOPE_PADDING = 14;

/** A node that only brings a constant, or a function's weight, to others says little in the picture. */
function findConstants(body) {
  const hidden = new Set();
  for (const node of body.nodes.values()) {
    const passesOne = node.op === "Identity" && hidden.has(node.inputs[0]?.[0]);
    const isRead = body.consumers.has(node.name) && !body.outputs.has(node.name);
    const isWeight = node.op === "Placeholder" && node.types[0].startsWith("resource");
    if ((node.op === "Const" || isWeight || passesOne) && isRead) hidden.add(node.name);
  }
  return hidden;
}

/** The nodes of the main graph that its outputs do not need: savers, summaries, training. */
function findUnusedNodes(body) {
  if (body.name || !body.outputs.size) return [];
  const needed = new Set(body.outputs);
  for (const name of needed)
    for (const source of sourcesOf(body.nodes.get(name))) needed.add(source);
  return [...body.nodes.keys()].filter((name) => !needed.has(name));
}

function sourcesOf(node) {
  return [...node.inputs.map(([name]) => name), ...node.controls];
}

/** A tree whose leaves have a `node`, and whose scopes have `children`. */
function buildTree(body, hidden) {
  const root = { path: "", children: [], depth: 0 };
  const scopes = new Map();
  const leaves = new Map();
  for (const node of body.nodes.values()) {
    if (hidden.has(node.name)) continue;
    let parent = root;
    for (const part of node.name.split("/").slice(0, -1).slice(0, DEEPEST_SCOPE)) {
      const path = `${parent.path}${part}/`;
      if (!scopes.has(path)) {
        scopes.set(path, { path, children: [] });
        parent.children.push(scopes.get(path));
      }
      parent = scopes.get(path);
    }
    leaves.set(node.name, { path: node.name, node });
    parent.children.push(leaves.get(node.name));
  }
  finishScope(root);
  return { root, leaves };
}

/** Replaces each scope that has one child by that child, and counts and labels what is left. */
function finishScope(scope) {
  scope.size = 0;
  scope.children = scope.children.map((child) => {
    while (child.children?.length === 1) child = child.children[0];
    Object.assign(child, { parent: scope, depth: scope.depth + 1, size: 1 });
    child.label = child.path.slice(scope.path.length, child.children ? -1 : undefined);
    if (child.children) finishScope(child);
    scope.size += child.size;
    return child;
  });
}

function scopesIn(scope) {
  return scope.children.flatMap((child) => (child.children ? [child, ...scopesIn(child)] : []));
}

function enclosingScopes(unit) {
  return unit.parent?.parent ? [...enclosingScopes(unit.parent), unit.parent] : [];
}

/** Opens whole levels while the picture stays small, and any scope that is most of the graph. */
function comfortablyOpen(root) {
  const open = new Set();
  let shown = root.children;
  for (;;) {
    const folded = shown.filter((unit) => unit.children);
    const count = folded.reduce((sum, scope) => sum + scope.children.length - 1, shown.length);
    const isUncrowded = count <= COMFORTABLE_BOX_COUNT;
    const opening = folded.filter(
      (scope) => isUncrowded || (shown.length < 8 && scope.size > root.size / 2),
    );
    if (!opening.length) return open;
    for (const scope of opening) open.add(scope.path);
    shown = shown.flatMap((unit) =>
      unit.children && open.has(unit.path) ? unit.children : [unit],
    );
  }
}

/** The boxes to draw, with absolute places, and each edge as the links that make it up. */
function layOutTree(tree, open) {
  const units = [];
  const visit = (unit) => {
    unit.isOpen = Boolean(unit.children) && (!unit.parent || open.has(unit.path));
    Object.assign(unit, { id: units.push(unit), links: new Map(), ports: new Map() });
    if (unit.isOpen) unit.children.forEach(visit);
  };
  visit(tree.root);
  const edges = routeEdges(tree);
  for (const unit of units.slice().reverse()) (unit.isOpen ? layOutScope : sizeBox)(unit);
  for (const unit of units) {
    unit.left = unit.parent ? unit.parent.originX + unit.x - unit.width / 2 : 0;
    unit.top = unit.parent ? unit.parent.originY + unit.y : 0;
    if (unit.isOpen) {
      unit.originX = unit.left + unit.insetX;
      unit.originY = unit.top + unit.insetY;
    }
  }
  return { units: units.slice(1), edges, width: tree.root.width, height: tree.root.height };
}

/** The leaf itself, or the outermost folded scope around it. */
function shownUnit(leaf) {
  return enclosingScopes(leaf).find((scope) => !scope.isOpen) ?? leaf;
}

function routeEdges(tree) {
  const edges = new Map();
  for (const leaf of tree.leaves.values()) {
    const target = shownUnit(leaf);
    sourcesOf(leaf.node).forEach((name, position) => {
      const source = tree.leaves.has(name) ? shownUnit(tree.leaves.get(name)) : target;
      const key = `${source.id} ${target.id}`;
      const isControl = position >= leaf.node.inputs.length;
      if (source !== target && !(edges.has(key) && (isControl || !edges.get(key).isControl))) {
        edges.set(key, { source, target, isControl });
      }
    });
  }
  for (const edge of edges.values()) edge.links = route(edge);
  return [...edges.values()];
}

/** An edge leaves open scopes by a port at their bottom, and enters them by one at their top. */
function route({ source, target, isControl }) {
  const links = [];
  const add = (scope, from, to) => {
    const key = [from.box.id, from.port?.id, to.box.id, to.port?.id, isControl].join();
    if (!scope.links.has(key)) {
      const ends = { from: from.box, fromPort: from.port, to: to.box, toPort: to.port };
      scope.links.set(key, { scope, isControl, ...ends });
    }
    links.push(scope.links.get(key));
  };
  const portOf = (scope, pin) => {
    const id = `${pin} ${source.id}`;
    if (!scope.ports.has(id)) scope.ports.set(id, { id, pin, width: 0, height: 0 });
    return scope.ports.get(id);
  };
  let from = { box: source };
  let to = { box: target };
  while (from.box.parent !== to.box.parent) {
    const isLeaving = from.box.depth >= to.box.depth;
    const scope = (isLeaving ? from : to).box.parent;
    const port = portOf(scope, isLeaving ? "bottom" : "top");
    if (isLeaving) {
      add(scope, from, { box: port });
      from = { box: scope, port };
    } else {
      add(scope, { box: port }, to);
      to = { box: scope, port };
    }
  }
  add(from.box.parent, from, to);
  return links;
}

function shortened(text) {
  return text.length > LONGEST_LABEL ? `…${text.slice(1 - LONGEST_LABEL)}` : text;
}

function sizeBox(unit) {
  const { node, label, size } = unit;
  const shape = node?.types[0]?.replace(/^\w+|\s/g, "") ?? "";
  const kind =
    node && (label.replace(/_\d+$/, "") === node.op ? node.types[0] : `${node.op} ${shape}`);
  unit.lines = (node ? [label, kind ?? ""] : [`▸ ${label}`, `${size} nodes`]).map(shortened);
  unit.width = Math.max(unit.lines[0].length * 7.3, unit.lines[1].length * 6.1, 40) + 20;
  unit.height = node ? BOX_HEIGHT : BOX_HEIGHT + 8;
}

function layOutScope(scope) {
  const links = [...scope.links.values()];
  const offsetOf = (box, port) => (port ? box.insetX + port.x - box.width / 2 : 0);
  for (const link of links) {
    link.fromX = offsetOf(link.from, link.fromPort);
    link.toX = offsetOf(link.to, link.toPort);
  }
  const ports = [...scope.ports.values()];
  const pinned = (pin) => ports.filter((port) => port.pin === pin);
  const inner = layOutLayers([...pinned("top"), ...scope.children, ...pinned("bottom")], links);
  scope.lines = [`▾ ${shortened(scope.label ?? "")}`];
  scope.width = Math.max(inner.width, scope.lines[0].length * 7.3) + 2 * SCOPE_PADDING;
  scope.insetX = (scope.width - inner.width) / 2;
  scope.insetY = pinned("top").length ? SCOPE_HEADER / 2 : SCOPE_HEADER + SCOPE_PADDING;
  scope.height = scope.insetY + inner.height + (pinned("bottom").length ? 0 : SCOPE_PADDING);
  for (const port of pinned("top")) port.y = -scope.insetY;
}
