// What is on show (stage, body, open scopes, selection), and the ways to change that.

const state = {
  stage: null,
  body: null,
  tree: null,
  selected: null, // a unit's key
  removed: null, // a node of the stage before, in place of a selection
  folds: new Map(), // for each body, the scopes that the user has opened or folded; "" is all
  cameFrom: new Map(), // for each function, the names of the body and node that it was entered by
};

function foldsOf(body) {
  if (!state.folds.has(body.name)) state.folds.set(body.name, new Map());
  return state.folds.get(body.name);
}

/** A selected constant is drawn even while the others are hidden. */
function redraw() {
  const { body, selected } = state;
  const all = [...body.nodes.values()];
  const used = byId("unused").checked ? all : all.filter((node) => body.needed.has(node.name));
  const constants = findConstants(body, used);
  const wanted = new Set([...constants].filter((name) => nodeKey(name) === selected));
  for (const name of wanted) {
    for (const user of body.users.get(name) ?? [])
      if (constants.has(user.name)) wanted.add(user.name);
  }
  const isShown = ({ name }) =>
    byId("constants").checked || !constants.has(name) || wanted.has(name);
  const tree = (state.tree = buildTree(body, used.filter(isShown), constants));
  const [folds, usual] = [foldsOf(body), comfortablyOpen(tree.root)];
  tree.root.isOpen = true;
  for (const unit of tree.units.values()) {
    if (unit.children) unit.isOpen = folds.get(unit.key) ?? folds.get("") ?? usual.has(unit);
  }
  draw(layOutTree(body, tree));
  byId("constant-count").textContent = figure(constants.size);
  byId("unused-count").textContent = figure(all.length - body.needed.size);
  showTrail();
  refresh();
}

/** Makes a change that needs a new layout, and keeps `anchor`, or a box in sight, in place. */
function redrawInPlace(change, anchor = state.tree.units.get(state.selected)) {
  const seen = sight();
  const wasWhole = view.scale < SMALLEST_COMFORTABLE_SCALE && view.scale === fittingScale();
  const offCentre = (unit) =>
    Math.hypot(middleOf(unit) - middleOf(seen), unit.top - (seen.top + seen.bottom) / 2);
  const others = boxesInSight().sort((a, b) => offCentre(a) - offCentre(b));
  const before = anchor?.id && overlaps(anchor, seen) ? [anchor, ...others] : others;
  change();
  redraw();
  const heirOf = (unit) =>
    state.tree.units.get(unit.key) ?? state.tree.units.get(unit.leaves?.[0].key);
  const old = before.find(heirOf);
  if (wasWhole) return fitView();
  if (!old) return showBeginning();
  const now = shownUnit(heirOf(old));
  panBy((middleOf(now) - middleOf(old)) * view.scale, (now.top - old.top) * view.scale);
  if (!boxesInSight().length) centreOn(now);
}

/** Brings the marks on the boxes, and the panel, up to date. */
function refresh() {
  const { stage, body, tree } = state;
  const unitsOf = (keys) => keys.flatMap((key) => tree.units.get(key) ?? []).map(shownUnit);
  const changed = (kind) =>
    stage.changes
      .filter((c) => c.body === body.name && c.kind === kind)
      .map((c) => nodeKey(c.name));
  const matches = [...search.tour, ...search.others].filter((m) => m.body === body && m.node);
  markUnits({
    numpy: drawn.units.filter((unit) => !unit.isOpen && unit.time?.isInNumPy),
    added: unitsOf(changed("added")),
    changed: unitsOf(changed("changed")),
    found: unitsOf(matches.map(({ node }) => nodeKey(node.name))),
    selected: unitsOf([state.selected]),
  });
  showMatchCount();
  refreshDetails();
  refreshLists();
  rememberPlaceSoon();
}

function select(key) {
  Object.assign(state, { selected: key, removed: null });
  refresh();
}

function showRemoved(stage, body, node) {
  Object.assign(state, { selected: null, removed: { stage, body, node } });
  refresh();
}

/** The body on show stays, or else the one that it was copied from or to. */
function enterStage(index) {
  const stage = stageAt(index);
  const name = state.body?.name ?? "";
  const isKin = (body) => body.name && (body.name.startsWith(name) || name.startsWith(body.name));
  const body = stage.bodies.get(name) ?? [...stage.bodies.values()].find(isKin) ?? stage.main;
  Object.assign(state, { stage, body, removed: null });
  showStageBar(stage);
  findMatches(search.query);
}

function showStage(index) {
  if (index in data.stages) redrawInPlace(() => enterStage(index));
}

/** Brings a body, or a node in it, into sight: as a new place, unless it `replaces` the last. */
function goTo(body, node = null, replaces = false) {
  if (!replaces) leavePlace();
  const isElsewhere = body !== state.body;
  const key = node && nodeKey(node.name);
  Object.assign(state, { body, selected: key, removed: null });
  if (node && !body.needed.has(node.name)) byId("unused").checked = true;
  if (isElsewhere || (node && !state.tree.units.has(key))) redraw();
  if (isElsewhere || !node) showBeginning();
  const folded = node ? enclosingScopes(state.tree.units.get(key)).filter((s) => !s.isOpen) : [];
  for (const scope of folded) foldsOf(body).set(scope.key, true);
  (folded.length ? redraw : refresh)();
  if (node) centreOn(state.tree.units.get(key));
  rememberPlace();
}

/** Goes into a function, perhaps `via` a node on show that calls it. */
function enter(body, via) {
  if (via) state.cameFrom.set(body.name, [state.body.name, via.name]);
  goTo(body);
}

/** The calls that lead to the body on show, outermost first. */
function trail() {
  const calls = [];
  const seen = new Set([state.body]);
  for (let { body } = state; body.name; body = calls[0].body) {
    const [name, node] = state.cameFrom.get(body.name) ?? [];
    const callers = body.callers.filter((caller) => !seen.has(caller.body));
    const taken = callers.find((caller) => caller.body.name === name && caller.node.name === node);
    calls.unshift(taken ?? callers[0] ?? { body: state.stage.main, node: null });
    seen.add(calls[0].body);
  }
  return calls;
}

function showTrail() {
  const crumb = (body, tag) =>
    Object.assign(element(tag, shortened(bodyTitle(body), 44)), { title: visible(body.name) });
  const outer = trail().map(({ body, node }) =>
    Object.assign(crumb(body, "button"), { onclick: () => goTo(body, node) }),
  );
  byId("trail").replaceChildren(...outer, crumb(state.body, "strong"));
}

function leaveFunction() {
  const caller = trail().at(-1);
  if (caller) goTo(caller.body, caller.node);
}

function toggleScope(scope) {
  redrawInPlace(() => foldsOf(state.body).set(scope.key, !scope.isOpen), scope);
}

function setAllScopes(isOpen) {
  redrawInPlace(() => state.folds.set(state.body.name, new Map([["", isOpen]])));
}

/** A loop is entered by its body, and a branch by its slowest or largest function. */
function enterCallee({ node }) {
  const callees = (node?.calls ?? []).map((name) => state.stage.bodies.get(name));
  const isBody = ({ name }) => node.attrs.some((attr) => attr.join() === `body,@${name}`);
  const weight = (body) => timeOfBody(body)?.seconds || body.nodes.size * 1e-12;
  callees.sort((a, b) => isBody(b) - isBody(a) || weight(b) - weight(a));
  if (callees.length) enter(callees[0], node);
}

/** Enters the selected call, or folds or unfolds the selected scope, or that around the node. */
function openSelected() {
  const selected = state.tree.units.get(state.selected);
  const unit = selected && shownUnit(selected);
  if (unit?.node?.calls.length) return enterCallee(unit);
  const scope = unit?.children ? unit : unit?.parent;
  if (!scope?.parent) return;
  state.selected = scope.key;
  toggleScope(scope);
  bringIntoSight(state.tree.units.get(scope.key));
}

/** Selects the next box down, or up; at first, one of those in sight. */
function selectNext(direction) {
  const units = drawn.units.filter((unit) => !unit.result);
  units.sort((a, b) => direction * (a.top - b.top || a.left - b.left));
  const selected = state.tree.units.get(state.selected);
  const seen = sight();
  const next = selected
    ? units[units.indexOf(shownUnit(selected)) + 1]
    : (units.find((unit) => contains(seen, unit)) ?? units[0]);
  if (!next) return;
  select(next.key);
  bringIntoSight(next);
}

function bringIntoSight(unit) {
  if (drawn.painted.isFar || !contains(sight(), headOf(unit))) centreOn(unit);
}
