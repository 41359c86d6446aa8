// Groups a body's nodes by the scopes in their names, into a tree of units.
//
// A scope has `children`. A leaf has a `node`, or the `result` that it stands for. Nothing leaves a
// scope and comes back to it: one whose nodes would do so is shown in parts.

const DEEPEST_SCOPE = 16;
const COMFORTABLE_BOX_COUNT = 120;

const nodeKey = (name) => `node ${name}`;

/** `constants` names the nodes that go wherever their users are, and so split no scope. */
function buildTree(body, nodes, constants) {
  const leaves = makeLeaves(body, nodes, constants);
  const root = { key: "", path: "", depth: 0, children: [], leaves: [] };
  const tree = { root, leaves, units: new Map(), parts: new Map() };
  const ordinary = leaves.filter((leaf) => !leaf.isConstant);
  fillScope(tree, root, ordinary, 0);
  for (const leaf of leaves.filter((each) => each.isConstant).reverse()) {
    const homes = leaf.after.map((user) => user.parent);
    adopt(tree, homes.length ? homes.reduce(commonScope) : root, leaf);
  }
  for (const parts of tree.parts.values()) {
    if (parts.length > 1) parts.forEach((part, i) => (part.label += ` (${i + 1}/${parts.length})`));
  }
  return tree;
}

/** Each has its `edges`, and the leaves `before` and `after` it; a loop's way back is reversed. */
function makeLeaves(body, nodes, constants) {
  const leaves = new Map();
  const add = (key, fields) =>
    leaves.set(key, { key, position: leaves.size, scopes: [], before: [], after: [], ...fields });
  for (const node of nodes) {
    add(nodeKey(node.name), { node, path: node.name, isConstant: constants.has(node.name) });
  }
  body.inputs.forEach((port, number) => {
    const leaf = leaves.get(nodeKey(port.name));
    if (leaf) leaf.argument = { ...port, number };
  });
  nameScopes([...leaves.values()].filter((leaf) => !leaf.isConstant && !leaf.argument));
  body.outputs.forEach((port, number) => {
    const source = leaves.get(nodeKey(port.name));
    const path = tensorName(port.name, port.index);
    if (source) add(`result ${number}`, { result: { ...port, number, source }, path });
  });
  for (const leaf of leaves.values()) {
    const inputs = leaf.node?.inputs ?? [[leaf.result.name, leaf.result.index]];
    const controls = leaf.node && !leaf.isConstant ? leaf.node.controls : [];
    leaf.edges = [];
    for (const [name, index] of [...inputs, ...controls.map((name) => [name, -1])]) {
      const source = leaves.get(nodeKey(name));
      if (!source || source === leaf) continue;
      const isBack = source.position > leaf.position;
      const kind = index < 0 ? "control" : source.isConstant ? "constant" : "data";
      leaf.edges.push({ source, index, kind: isBack ? "back" : kind });
      const [upper, lower] = isBack ? [leaf, source] : [source, leaf];
      upper.after.push(lower);
      lower.before.push(upper);
    }
  }
  return [...leaves.values()];
}

/** A node that is named as a scope is, such as "while" beside "while/Exit", lies in that scope. */
function nameScopes(leaves) {
  const sizes = new Map();
  for (const leaf of leaves) {
    let path = "";
    const parts = leaf.path.split("/").slice(0, -1).slice(0, DEEPEST_SCOPE);
    leaf.scopes = parts.map((part) => (path += `${part}/`));
    for (const each of leaf.scopes) sizes.set(each, (sizes.get(each) ?? 0) + 1);
  }
  for (const leaf of leaves) if (sizes.get(`${leaf.path}/`) > 1) leaf.scopes.push(`${leaf.path}/`);
}

/** A scope with one child gives way to that child. */
function fillScope(tree, scope, leaves, level) {
  scope.leaves = leaves;
  const groups = new Map();
  for (const leaf of leaves) addTo(groups, leaf.scopes[level] ?? leaf, leaf);
  for (const part of withoutCycles([...groups.values()])) {
    if (part.length === 1) {
      adopt(tree, scope, part[0]);
      continue;
    }
    const { scopes } = part[0];
    let last = level;
    while (scopes[last + 1] && part.every((leaf) => leaf.scopes[last + 1] === scopes[last + 1])) {
      last++;
    }
    const child = { path: scopes[last], children: [] };
    addTo(tree.parts, child.path, child);
    child.key = `scope ${tree.parts.get(child.path).length} ${child.path}`;
    adopt(tree, scope, child);
    fillScope(tree, child, part, last + 1);
  }
}

function adopt(tree, scope, child) {
  const path = child.children ? child.path.slice(0, -1) : child.path;
  const inner = path.startsWith(scope.path) && path.slice(scope.path.length);
  const label =
    inner ||
    path
      .split("/")
      .slice(`${path}/` === scope.path ? -1 : -2)
      .join("/");
  scope.children.push(Object.assign(child, { parent: scope, depth: scope.depth + 1, label }));
  tree.units.set(child.key, child);
}

function commonScope(a, b) {
  while (a !== b) [a, b] = a.depth >= b.depth ? [a.parent, b] : [a, b.parent];
  return a;
}

/** Lists of leaves, split where that is needed for all edges between them to point one way. */
function withoutCycles(lists) {
  const groups = lists.map((leaves) => ({ leaves, before: [], after: [] }));
  const groupOf = new Map(groups.flatMap((group) => group.leaves.map((leaf) => [leaf, group])));
  for (const [leaf, group] of groupOf) {
    for (const other of leaf.after.map((next) => groupOf.get(next))) {
      if (!other || other === group) continue;
      group.after.push(other);
      other.before.push(group);
    }
  }
  // The strongly connected components, by Kosaraju's two searches.
  const [seen, placed] = [new Set(), new Set()];
  return groups
    .flatMap((group) => postorder(group, "after", seen))
    .reverse()
    .map((group) => postorder(group, "before", placed))
    .flatMap((tangle) => (tangle.length > 1 ? untangle(tangle) : tangle.map((g) => g.leaves)));
}

function postorder(start, side, seen) {
  if (seen.has(start)) return [];
  const order = [];
  const stack = [[start, 0]];
  seen.add(start);
  while (stack.length) {
    const top = stack.at(-1);
    const next = top[0][side][top[1]++];
    if (!next) order.push(stack.pop()[0]);
    else if (!seen.has(next)) stack.push([next, 0]) && seen.add(next);
  }
  return order;
}

/** Takes whole groups while it can, and else what is ready of the first that others wait for. */
function untangle(groups) {
  const groupOf = new Map(groups.flatMap((group) => group.leaves.map((leaf) => [leaf, group])));
  const crosses = (leaf) => (other) =>
    groupOf.has(other) && groupOf.get(other) !== groupOf.get(leaf);
  for (const group of groups) {
    for (const leaf of group.leaves) leaf.waits = leaf.before.filter((l) => groupOf.has(l)).length;
    group.waits = group.leaves.flatMap((leaf) => leaf.before.filter(crosses(leaf))).length;
    group.ready = group.leaves.filter((leaf) => !leaf.waits);
  }
  const awaited = [...groupOf.keys()].filter((leaf) => leaf.after.some(crosses(leaf)));
  awaited.sort((a, b) => b.position - a.position);
  const [parts, whole] = [[], []];
  while (whole.length || awaited.length) {
    if (!whole.length && awaited.at(-1).waits < 0) {
      awaited.pop();
      continue;
    }
    const group = whole.pop() ?? groupOf.get(awaited.at(-1));
    for (const leaf of group.ready) {
      leaf.waits = -1;
      for (const next of leaf.after.filter((each) => groupOf.has(each))) {
        const other = groupOf.get(next);
        if (other !== group && !--other.waits) whole.push(other);
        if (!--next.waits) other.ready.push(next);
      }
    }
    parts.push(group.ready);
    group.ready = [];
  }
  return parts;
}

function enclosingScopes(unit) {
  return unit.parent?.parent ? [...enclosingScopes(unit.parent), unit.parent] : [];
}

/** The unit itself, or the outermost folded scope around it. */
function shownUnit(unit) {
  let shown = unit;
  for (let scope = unit.parent; scope; scope = scope.parent) if (!scope.isOpen) shown = scope;
  return shown;
}

/** Opens whole levels while the picture stays small, and any scope that is most of the graph. */
function comfortablyOpen(root) {
  const open = new Set();
  const inside = (scope) => scope.children.filter((child) => !child.isConstant);
  let shown = inside(root);
  for (;;) {
    const folded = shown.filter((unit) => unit.children);
    const count = folded.reduce((sum, scope) => sum + inside(scope).length - 1, shown.length);
    const isUncrowded = count <= COMFORTABLE_BOX_COUNT;
    const opening = folded.filter(
      (scope) => isUncrowded || scope.leaves.length > root.leaves.length / 2,
    );
    if (!opening.length) return open;
    for (const scope of opening) open.add(scope);
    shown = shown.flatMap((unit) => (open.has(unit) ? inside(unit) : [unit]));
  }
}
