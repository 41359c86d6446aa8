// The side panel: an overview, search results, or one node. Text is only ever set with textContent.

const MOST_ROWS = 200;

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: visible(text), className });
}

/** Control and direction characters would hide or reorder what is around them. */
function visible(text) {
  return String(text).replace(/[\p{Cc}\p{Cf}]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);
}

function row(name, remark = "", onclick = null, className = "") {
  const made = element(onclick ? "button" : "div", "", `row ${className}`);
  made.append(element("span", name), element("span", remark));
  return Object.assign(made, { onclick });
}

function section(title, items, makeRow) {
  if (!items.length) return [];
  const more = items.length - MOST_ROWS;
  const rest = more > 0 ? [element("p", `and ${more} more`)] : [];
  return [element("h3", title), ...items.slice(0, MOST_ROWS).map(makeRow), ...rest];
}

function fillPanel(title, remark, ...sections) {
  byId("panel").replaceChildren(element("h2", title), element("p", remark), ...sections.flat());
  byId("panel").scrollTop = 0;
}

const nodeRow = (body, node, remark = node.op) =>
  row(node.name, remark, () => reveal(body.name, node.name));
const bodyRow = (name, remark) => row(name || "main graph", remark, () => showBody(name));

function showOverview(stage, body) {
  const nodes = [...body.nodes.values()];
  const typedRow = (node) => nodeRow(body, node, node.types.join(", "));
  const counts = new Map();
  for (const node of nodes) counts.set(node.op, (counts.get(node.op) ?? 0) + 1);
  const callers = [...stage.bodies.values()].flatMap((other) =>
    [...other.nodes.values()]
      .filter((node) => node.calls.includes(body.name))
      .map((node) => [other, node]),
  );
  const changes = ["added", "changed", "removed"].map((kind) => {
    const found = stage.changes.filter((change) => change.kind === kind);
    return section(`${found.length} ${kind} by this step`, found, (change) => {
      const onclick = kind === "removed" ? null : () => reveal(change.body, change.name);
      return row(change.name, change.body, onclick, kind);
    });
  });
  fillPanel(
    body.name || data.format,
    `${nodes.length} nodes. Drag to pan, scroll to zoom, click a scope to fold or unfold it.`,
    section("Called by", callers, ([other, node]) =>
      nodeRow(other, node, other.name || "main graph"),
    ),
    section(
      "Inputs",
      nodes.filter((node) => node.op === "Placeholder"),
      typedRow,
    ),
    section(
      "Outputs",
      nodes.filter((node) => body.outputs.has(node.name)),
      typedRow,
    ),
    section(
      "Unsupported",
      nodes.filter((node) => !node.is_known),
      (node) => nodeRow(body, node),
    ),
    section("Rules fired", stage.rules, ([name, count]) => row(name, count)),
    changes.flat(),
    section(
      "Ops",
      [...counts].sort((a, b) => b[1] - a[1]),
      ([op, n]) => row(op, n, () => searchFor(op)),
    ),
  );
}

function showMatches(query, matches) {
  const matchRow = ({ body, node }) =>
    nodeRow(body, node, node.op + (body.name && ` in ${body.name}`));
  const remark = `${matches.length} found. Enter goes to the next.`;
  fillPanel(query, remark, section("Matches", matches, matchRow));
}

function showDetails(stage, body, node) {
  const inputRow = ([name, index]) => {
    const source = body.nodes.get(name);
    const value = source.op === "Const" ? ` = ${new Map(source.attrs).get("value")}` : "";
    return row(index ? `${name}:${index}` : name, source.types[index] + value, () =>
      reveal(body.name, name),
    );
  };
  const sizeOf = (name) => `${stage.bodies.get(name).nodes.size} nodes`;
  fillPanel(
    node.name,
    node.op + (node.is_known ? "" : " (unsupported)") + (node.device && ` on ${node.device}`),
    section("Functions", node.calls, (name) => bodyRow(name, sizeOf(name))),
    section("Attributes", node.attrs, ([name, text]) => row(name, text)),
    section("Inputs", node.inputs, inputRow),
    section("Runs after", node.controls, (name) => nodeRow(body, body.nodes.get(name))),
    section("Outputs", node.types, (type, index) => row(`:${index}`, type)),
    section("Used by", [...(body.consumers.get(node.name) ?? [])], (user) => nodeRow(body, user)),
  );
}
