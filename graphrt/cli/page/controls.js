// Connects the keys, buttons and gestures, and starts the page.

const PAN_STEP = 120;

function stepBy(direction) {
  showList("Pass");
  showStage(state.stage.index + direction);
}

/** The arrows across step through the passes, where there are any. */
const sideways = (sign) => () => (LAST_STAGE ? stepBy(sign) : panBy(sign * PAN_STEP, 0));

function clearSelection() {
  if (state.selected || state.removed) select(null);
  else searchFor("");
}

function onEnter({ shiftKey }) {
  if (!search.query) openSelected();
  else if (shiftKey) previousMatch();
  else nextMatch();
}

const KEYS = new Map(
  Object.entries({
    "/": () => (byId("search").focus(), byId("search").select()),
    "?": () => openList("Keys"),
    "+": () => zoomBy(1.4),
    "=": () => zoomBy(1.4),
    "-": () => zoomBy(1 / 1.4),
    "[": () => setAllScopes(false),
    "]": () => setAllScopes(true),
    " ": openSelected,
    f: fitView,
    w: () => panBy(0, -PAN_STEP),
    a: () => panBy(-PAN_STEP, 0),
    s: () => panBy(0, PAN_STEP),
    d: () => panBy(PAN_STEP, 0),
    j: () => selectNext(1),
    k: () => selectNext(-1),
    c: () => byId("constants").click(),
    u: () => byId("unused").click(),
    ArrowUp: () => panBy(0, -PAN_STEP),
    ArrowDown: () => panBy(0, PAN_STEP),
    ArrowLeft: sideways(-1),
    ArrowRight: sideways(1),
    Backspace: leaveFunction,
    Enter: onEnter,
    Escape: clearSelection,
  }),
);

/** The search box keeps all keys until Enter or Escape; a control keeps those that press it. */
function onKey(event) {
  const { key, target } = event;
  const isTyped = event.getModifierState("AltGraph") || (event.altKey && "[]".includes(key));
  if (((event.ctrlKey || event.metaKey || event.altKey) && !isTyped) || event.isComposing) return;
  if (target === byId("search")) {
    if (key !== "Enter" && key !== "Escape") return;
    canvas.focus();
    if (key === "Enter" && search.query) onEnter(event);
  } else {
    const presses = [" ", "Enter"].includes(key) && target.matches?.("button, input, summary");
    if (presses || !KEYS.has(key)) return;
    if (key === "Escape") canvas.focus();
    KEYS.get(key)(event);
  }
  event.preventDefault();
}

function onBoxClick(unit) {
  if (unit?.children) toggleScope(unit);
  else select((unit?.result?.source ?? unit)?.key ?? null);
}

function listenToControls() {
  listenForGestures(onBoxClick, enterCallee);
  const buttons = {
    "zoom-in": "+",
    "zoom-out": "-",
    fit: "f",
    fold: "[",
    unfold: "]",
    previous: "ArrowLeft",
    next: "ArrowRight",
  };
  for (const [id, key] of Object.entries(buttons)) byId(id).onclick = KEYS.get(key);
  byId("constants").onchange = () => redrawInPlace(() => {});
  byId("unused").onchange = () => redrawInPlace(() => findMatches(search.query));
  byId("stage").oninput = ({ target }) => stepBy(target.value - state.stage.index);
  byId("search").oninput = ({ target }) => searchFor(target.value);
  addEventListener("keydown", onKey);
  addEventListener("click", ({ target, detail }) => {
    if (detail && target !== byId("search") && getSelection().isCollapsed) canvas.focus();
    const chosen = target.closest?.(".list.shown button.row");
    if (chosen) markRow(chosen);
  });
  addEventListener("popstate", restorePlace);
}

byId("stages").hidden = !LAST_STAGE;
byId("legend").hidden = !data.profile;
HEAT_LEVELS.forEach((share, i) => {
  byId("heats").append(element("span", `${100 * share}%`, `swatch heat${i + 1}`));
});
listenToControls();
restorePlace();
