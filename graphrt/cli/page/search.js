// Finds nodes and functions. A match has a `body`, and a `node` unless it is the function itself.

/** `tour` has the matches that Enter visits, and `others` those that the outputs do not need. */
const search = { query: "", tour: [], others: [], at: -1 };

/** Any part of a name, op or signature's key, in any case; or after "op:" or "name:", the whole of one. */
function findMatches(query) {
  const { stage, body: current } = state;
  const [, field, whole] = query.match(/^(op|name):(.+)$/s) ?? [];
  const part = query.trim().toLowerCase().replace(/:\d+$/, "");
  const found = [];
  const consider = (body, node, texts) => {
    const lower = texts.map((text) => text.toLowerCase());
    if (field ? node?.[field] !== whole : !lower.some((text) => text.includes(part))) return;
    const rank = !lower.includes(part) + 2 * (node?.role === "constant" && !lower.includes(part));
    found.push({ body, node, rank, isNeeded: node ? isNeeded(body, node) : body.isNeeded });
  };
  for (const body of part ? new Set([current, ...stage.bodies.values()]) : []) {
    consider(body, null, [body.name]);
    const keys = new Map();
    for (const { name, key } of [...body.inputs, ...body.outputs]) if (key) addTo(keys, name, key);
    for (const node of body.nodes.values()) {
      consider(body, node, [node.name, node.op, ...(keys.get(node.name) ?? [])]);
    }
  }
  found.sort((a, b) => b.isNeeded - a.isNeeded || a.rank - b.rank);
  const needed = found.filter(
    (match) => match.isNeeded || (match.body.name === current.name && !current.isNeeded),
  );
  const tour = byId("unused").checked || !needed.length ? found : needed;
  const toured = new Set(tour);
  Object.assign(search, { query, tour, others: found.filter((m) => !toured.has(m)), at: -1 });
}

function searchFor(query) {
  byId("search").value = query;
  findMatches(query);
  if (query) showList("Search");
  refresh();
}

/** A whole tour is one entry in the browser's history, so Back returns to where it began. */
function goToMatch(index) {
  const { length } = search.tour;
  if (!length) return;
  const isUnderWay = search.at >= 0;
  search.at = (index + length) % length;
  const { body, node } = search.tour[search.at];
  goTo(body, node, isUnderWay);
}

const nextMatch = () => goToMatch(search.at + 1);
const previousMatch = () => goToMatch(Math.max(search.at, 0) - 1);

function showMatchCount() {
  const { query, tour, at } = search;
  const count = figure(tour.length);
  byId("count").textContent = !query ? "" : at < 0 ? `${count} found` : `${at + 1} of ${count}`;
}
