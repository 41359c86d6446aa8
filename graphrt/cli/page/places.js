// Keeps the place in the browser's history, for Back and reloading, and in the address, for links.

const SETTLING_MILLISECONDS = 300; // browsers limit how often the history may be written
let settling = 0;

function writePlace(method) {
  clearTimeout(settling);
  const { stage, body, selected, folds, cameFrom, tree } = state;
  const [constants, unused] = ["constants", "unused"].map((id) => byId(id).checked);
  const address = new URLSearchParams();
  const node = tree.units.get(selected)?.node;
  if (stage.index !== LAST_STAGE) address.set("step", stage.index);
  if (body.name) address.set("function", body.name);
  if (node) address.set("node", node.name);
  const { width, height } = drawn;
  const place = { stage: stage.index, body: body.name, selected, folds, cameFrom, view };
  try {
    history[method]({ ...place, constants, unused, width, height }, "", `#${address}`);
  } catch {
    // A sandboxed frame has no history.
  }
}

const rememberPlace = () => writePlace("replaceState");

function rememberPlaceSoon() {
  clearTimeout(settling);
  settling = setTimeout(rememberPlace, SETTLING_MILLISECONDS);
}

function leavePlace() {
  rememberPlace();
  writePlace("pushState");
}

/** The file may have been written anew since, so nothing in a place is taken for granted. */
function restorePlace() {
  const address = new URLSearchParams(location.hash.slice(1));
  const place = history.state ?? { stage: address.get("step"), body: address.get("function") };
  enterStage(Object.hasOwn(data.stages, place.stage) ? Number(place.stage) || 0 : LAST_STAGE);
  const { stage } = state;
  const isLinked = address.has("node") || address.has("function");
  state.body = stage.bodies.get(place.body) ?? (isLinked ? stage.main : stage.model);
  const isSmall = stageAt(0).main.nodes.size <= COMFORTABLE_BOX_COUNT;
  byId("unused").checked = place.unused ?? (data.areOutputsGuessed && isSmall && !data.profile);
  byId("constants").checked = place.constants ?? false;
  const { selected = null, folds = new Map(), cameFrom = new Map() } = place;
  Object.assign(state, { selected, folds, cameFrom });
  findMatches(search.query);
  redraw();
  if (place.width === drawn.width && place.height === drawn.height) {
    return moveView(place.view.x, place.view.y, place.view.scale);
  }
  showBeginning();
  const node = state.body.nodes.get(address.get("node"));
  if (node) goTo(state.body, node, true);
}
