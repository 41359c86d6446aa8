// The upper part of the side panel: a list on each tab. A list stays as it is while it is used.

const KEY_HELP = [
  ["Pan", "drag, or the arrows, or w a s d"],
  ["Zoom", "scroll, or + and -"],
  ["See it all", "f"],
  ["Select", "click, or j and k"],
  ["Fold or unfold a scope", "click, or Space"],
  ["Fold or unfold all", "[ and ]"],
  ["Enter a function", "double-click, or Space"],
  ["Leave it", "Backspace"],
  ["Return to the last place", "the browser's Back"],
  ["Search", "/"],
  ["Next or previous match", "Enter, Shift+Enter"],
  ["Step through the passes", "← and →"],
  ["Show constants, unused nodes", "c, u"],
  ["Clear the selection, the search", "Escape"],
];

/** For each tab: whether it is there, what it depends on, and its content. */
const LISTS = new Map([
  ["Profile", { isThere: () => data.profile, source: () => 0, make: profileList }],
  ["Summary", { isThere: () => true, source: () => 0, make: summaryList }],
  ["Pass", { isThere: () => LAST_STAGE, source: () => state.stage, make: passList }],
  [
    "Functions",
    { isThere: () => state.stage.bodies.size > 1, source: () => state.stage, make: functionList },
  ],
  ["Search", { isThere: () => search.query, source: () => search.tour, make: matchList }],
  ["Keys", { isThere: () => true, source: () => 0, make: keyList }],
]);
const listsChosen = []; // the last of these that is there is on show

for (const [title, list] of LISTS) {
  list.tab = byId("tabs").appendChild(element("button", title));
  list.tab.setAttribute("role", "tab");
  list.tab.onclick = () => openList(title);
  list.pane = byId("lists").appendChild(element("div", "", "list"));
  list.pane.id = `${title.toLowerCase()}-list`;
  listsChosen.unshift(title);
}

function showList(title) {
  listsChosen.push(...listsChosen.splice(listsChosen.indexOf(title), 1));
}

function openList(title) {
  showList(title);
  refreshLists();
}

function refreshLists() {
  const shown = LISTS.get(listsChosen.findLast((title) => LISTS.get(title).isThere()));
  for (const list of LISTS.values()) {
    list.tab.hidden = !list.isThere();
    list.tab.setAttribute("aria-selected", list === shown);
    list.pane.classList.toggle("shown", list === shown);
  }
  if (shown.madeFrom !== shown.source()) {
    shown.madeFrom = shown.source();
    shown.pane.replaceChildren(...shown.make().flat());
    shown.pane.scrollTop = 0;
  }
  if (shown === LISTS.get("Search") && search.at >= 0) {
    const current = shown.pane.firstChild.rowAt(search.at);
    if (!current.matches(".current")) markRow(current);
  }
}

function markRow(current) {
  byId("lists").querySelector(".current")?.classList.remove("current");
  current.classList.add("current");
  current.scrollIntoView({ block: "nearest" });
}

/** The sections that `graph-dump` prints. They are about the last stage. */
function summaryList() {
  const follow = ({ node, op }) => {
    if (state.stage.index !== LAST_STAGE) showStage(LAST_STAGE);
    const found = op ? nodesOfOp(state.stage, op) : nodesNamed(state.stage, node);
    if (found.length === 1 || (node && found[0]?.body === state.stage.main)) {
      return goTo(found[0].body, found[0].node);
    }
    searchFor(op ? `op:${op}` : `name:${found[0]?.node.name ?? node}`);
    nextMatch();
  };
  const makeRow = (item) => row(item.cells, item.node || item.op ? () => follow(item) : null);
  const urgency = ({ title, rows }) => (title ? +(rows[0]?.cells[0][1] === "red") : 2);
  const sections = data.summary.slice().sort((a, b) => urgency(b) - urgency(a));
  return sections.map(({ title, rows, remark }) => section(title, rows, makeRow, remark));
}

function functionList() {
  const bodies = [...state.stage.bodies.values()];
  const seconds = new Map(bodies.map((b) => [b, timeOfBody(b)?.seconds ?? 0]));
  bodies.sort((a, b) => seconds.get(b) - seconds.get(a));
  const listed = (title, isWanted) =>
    section(
      title,
      bodies.filter((body) => body.isNeeded === isWanted),
      (body) => bodyRow(body),
    );
  return [listed("Needed for the outputs", true), listed("Not needed", false)];
}

function matchList() {
  const matchRow = ({ body, node }, go) =>
    row(node ? [node.name, dim(node.op + inFunction(body))] : [body.name, dim("function")], go);
  const { tour, others } = search;
  if (!tour.length) return [element("p", "No name or op matches.")];
  return [
    section(
      "Matches",
      tour,
      (match, i) => matchRow(match, () => goToMatch(i)),
      figure(tour.length),
    ),
    section(
      "Not needed for the outputs",
      others,
      (match) => matchRow(match, () => goTo(match.body, match.node)),
      figure(others.length),
    ),
  ];
}

function keyList() {
  return [section("Keys", KEY_HELP, ([what, keys]) => row([what, dim(keys)]))];
}
