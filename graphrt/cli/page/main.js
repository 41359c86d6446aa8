// What is on show (stage, body, open scopes, selection, search), and the controls that change it.

const data = JSON.parse(byId("data").textContent);
const allNodes = data.nodes.map((values) =>
  Object.fromEntries(data.fields.map((f, i) => [f, values[i]])),
);

const state = { stage: null, body: null, tree: null, selected: null, matches: [], nextMatch: 0 };
const openScopes = new Map(); // for each body, the paths of those that are open

// Each checkbox, and the nodes that are left out unless it is ticked.
const FILTERS = new Map([
  ["constants", findConstants],
  ["unused", findUnusedNodes],
]);

function readStage(index) {
  const { title, rules, bodies, changes } = data.stages[index];
  return {
    index,
    title,
    rules,
    bodies: new Map(bodies.map((body) => [body.name, readBody(body)])),
    changes: changes.map(([body, name, kind]) => ({ body, name, kind })),
  };
}

function readBody({ name, nodes, outputs }) {
  const body = { name, nodes: new Map(), consumers: new Map(), outputs: new Set(outputs) };
  for (const node of nodes.map((number) => allNodes[number])) {
    body.nodes.set(node.name, node);
    for (const source of sourcesOf(node)) {
      if (!body.consumers.has(source)) body.consumers.set(source, new Set());
      body.consumers.get(source).add(node);
    }
  }
  return body;
}

function redraw() {
  const { body } = state;
  const hidden = [...FILTERS].flatMap(([id, find]) => (byId(id).checked ? [] : [...find(body)]));
  state.tree = buildTree(body, new Set(hidden));
  if (!openScopes.has(body.name)) openScopes.set(body.name, comfortablyOpen(state.tree.root));
  draw(layOutTree(state.tree, openScopes.get(body.name)), body.outputs);
  byId("bodies").selectedIndex = [...state.stage.bodies.keys()].indexOf(body.name);
  refresh();
}

/** Makes a change that needs a new layout, and keeps `anchor`, or some box in sight, in its place. */
function redrawInPlace(change, anchor = null) {
  const sight = canvas.getBoundingClientRect();
  const inSight = drawn.units.filter((unit) => !unit.isOpen && isInSight(unit, sight));
  const keyOf = (unit) => `${Boolean(unit.node)} ${unit.path}`;
  const topCentre = (unit) => ({ x: unit.left + unit.width / 2, y: unit.top });
  const before = (anchor ? [anchor] : inSight).map((unit) => [keyOf(unit), topCentre(unit)]);
  change();
  redraw();
  const after = new Map(drawn.units.map((unit) => [keyOf(unit), topCentre(unit)]));
  const kept = before.find(([key]) => after.has(key));
  if (!kept) return showBeginning();
  const [old, now] = [kept[1], after.get(kept[0])];
  moveView(view.x + (old.x - now.x) * view.scale, view.y + (old.y - now.y) * view.scale);
}

/** Brings the marks on the boxes, and the panel, up to date. */
function refresh() {
  const { stage, body, tree, matches } = state;
  const unitsOf = (names) =>
    names.filter((n) => tree.leaves.has(n)).map((n) => shownUnit(tree.leaves.get(n)));
  for (const kind of ["added", "changed"]) {
    const found = stage.changes.filter(
      (change) => change.body === body.name && change.kind === kind,
    );
    markBoxes(kind, unitsOf(found.map((change) => change.name)));
  }
  markBoxes(
    "found",
    unitsOf(matches.filter((match) => match.body === body).map(({ node }) => node.name)),
  );
  const selected = unitsOf([state.selected]);
  markBoxes("selected", selected);
  lightEdgesOf(selected[0]);
  const query = byId("search").value.trim();
  if (body.nodes.has(state.selected)) showDetails(stage, body, body.nodes.get(state.selected));
  else if (query) showMatches(query, matches);
  else showOverview(stage, body);
}

function enterStage(index) {
  const stage = (state.stage = readStage(index));
  state.body = stage.bodies.get(state.body?.name) ?? stage.bodies.get("");
  const bodies = [...stage.bodies.values()];
  const options = document.createDocumentFragment();
  for (const body of bodies)
    options.append(element("option", `${body.name || "main graph"} (${body.nodes.size})`));
  byId("bodies").replaceChildren(options);
  byId("bodies").hidden = bodies.length < 2;
  const last = data.stages.length - 1;
  const count = bodies.reduce((sum, body) => sum + body.nodes.size, 0);
  byId("stage-title").textContent = `${index} of ${last}: ${stage.title} · ${count} nodes`;
  Object.assign(byId("stage"), { max: last, value: index });
  byId("previous").disabled = index === 0;
  byId("next").disabled = index === last;
  findMatches();
}

function showStage(index) {
  if (index in data.stages) redrawInPlace(() => enterStage(index));
}

function showBody(name) {
  Object.assign(state, { body: state.stage.bodies.get(name), selected: null });
  redraw();
  showBeginning();
}

/** Selects a node, and does whatever it takes to bring it into sight. */
function reveal(bodyName, name) {
  if (bodyName !== state.body.name) showBody(bodyName);
  state.selected = name;
  if (!state.tree.leaves.has(name)) {
    for (const [id, find] of FILTERS) byId(id).checked ||= new Set(find(state.body)).has(name);
    redraw();
  }
  const folded = enclosingScopes(state.tree.leaves.get(name)).filter((scope) => !scope.isOpen);
  for (const scope of folded) openScopes.get(bodyName).add(scope.path);
  (folded.length ? redraw : refresh)();
  centreOn(state.tree.leaves.get(name));
}

function findMatches() {
  const query = byId("search").value.trim().toLowerCase().replace(/:\d+$/, "");
  const texts = (node) => [node.name.toLowerCase(), node.op.toLowerCase()];
  const bodies = query ? new Set([state.body, ...state.stage.bodies.values()]) : [];
  const matches = [...bodies].flatMap((body) =>
    [...body.nodes.values()]
      .filter((node) => texts(node).some((text) => text.includes(query)))
      .map((node) => ({ body, node, isExact: texts(node).includes(query) })),
  );
  Object.assign(state, { matches: matches.sort((a, b) => b.isExact - a.isExact), nextMatch: 0 });
}

function searchFor(text) {
  byId("search").value = text;
  state.selected = null;
  findMatches();
  refresh();
}

function onCanvasClick(target) {
  const unit = target.closest(".box")?.unit;
  if (unit?.children && (!unit.isOpen || target.classList.contains("header"))) {
    const open = openScopes.get(state.body.name);
    redrawInPlace(() => open.delete(unit.path) || open.add(unit.path), unit);
  } else {
    state.selected = unit?.node?.name ?? null;
    refresh();
  }
}

function setOpenScopes(scopes) {
  redrawInPlace(() => openScopes.set(state.body.name, new Set(scopes.map((scope) => scope.path))));
}

const KEYS = new Map([
  ["/", () => byId("search").focus()],
  ["f", fitView],
  ["+", () => zoomBy(1.4)],
  ["-", () => zoomBy(1 / 1.4)],
  ["ArrowLeft", () => showStage(state.stage.index - 1)],
  ["ArrowRight", () => showStage(state.stage.index + 1)],
  ["Escape", () => searchFor("")],
]);

function listenToControls() {
  listenForGestures(onCanvasClick);
  canvas.ondblclick = (event) => {
    const calls = event.target.closest(".box")?.unit.node?.calls;
    if (calls?.length) showBody(calls[0]);
  };
  const buttons = {
    "zoom-in": "+",
    "zoom-out": "-",
    fit: "f",
    previous: "ArrowLeft",
    next: "ArrowRight",
  };
  for (const [id, key] of Object.entries(buttons)) byId(id).onclick = KEYS.get(key);
  byId("fold").onclick = () => setOpenScopes([]);
  byId("unfold").onclick = () => setOpenScopes(scopesIn(state.tree.root));
  for (const id of FILTERS.keys()) byId(id).onchange = () => redrawInPlace(() => {});
  byId("stage").oninput = ({ target }) => showStage(Number(target.value));
  byId("bodies").onchange = ({ target }) =>
    showBody([...state.stage.bodies.keys()][target.selectedIndex]);
  byId("search").oninput = ({ target }) => searchFor(target.value);
  byId("search").onkeydown = ({ key }) => {
    if (key !== "Enter" || !state.matches.length) return;
    const { body, node } = state.matches[state.nextMatch++ % state.matches.length];
    reveal(body.name, node.name);
  };
  addEventListener("keydown", (event) => {
    const isTaken =
      event.ctrlKey || event.metaKey || event.altKey || event.target.matches?.("input, select");
    if (isTaken || !KEYS.has(event.key)) return;
    event.preventDefault();
    KEYS.get(event.key)();
  });
}

byId("stages").hidden = data.stages.length < 2;
listenToControls();
enterStage(data.stages.length - 1);
byId("unused").checked = data.stages[0].bodies[0].nodes.length <= COMFORTABLE_BOX_COUNT;
showBody("");
