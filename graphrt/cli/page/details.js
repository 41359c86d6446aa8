// The lower part of the side panel: the selected node or scope, or else the function on show.

function refreshDetails() {
  const { body, tree, selected, removed } = state;
  const unit = tree.units.get(selected);
  const pane = byId("details");
  const source = removed ?? unit?.node ?? unit ?? body;
  if (pane.madeFrom === source && pane.body === body) return;
  Object.assign(pane, { madeFrom: source, body });
  let parts = body.name ? functionDetails(body) : [];
  if (removed) parts = removedDetails(removed);
  else if (unit) parts = unit.node ? nodeDetails(body, unit.node) : scopeDetails(body, unit);
  pane.classList.toggle("brief", source === body);
  pane.replaceChildren(...parts.flat());
  Object.assign(pane, { hidden: !parts.length, scrollTop: 0 });
}

const heading = (title, remark) => [element("h2", title), element("p", remark)];

function functionDetails(body) {
  const portRow = ({ name, index, key }, number) => {
    const node = body.nodes.get(name);
    const cells = [`${number}: ${tensorName(name, index)}`, dim(key && key !== name ? key : "")];
    return row([...cells, [node.types[index] ?? "", "cyan"]], () => goTo(body, node));
  };
  const use = body.isNeeded ? "" : ", not needed for the outputs";
  return [
    heading(body.name, `A function of ${counted(body.nodes.size, "node")}${use}`),
    section("Outputs", body.outputs, portRow),
    section("Inputs", body.inputs, portRow),
    section("Called by", body.callers, (caller) => nodeRow(caller.body, caller.node)),
  ];
}

function scopeDetails(body, scope) {
  const byOp = new Map();
  for (const node of nodesIn(scope)) addTo(byOp, node.op, node);
  const counts = [...byOp].sort((a, b) => b[1].length - a[1].length);
  return [
    heading(scope.path, `A scope of ${counted(scope.leaves.length, "node")}`),
    timeDetails(timeOf(body, nodesIn(scope))),
    section("Ops", counts, ([op, nodes]) => row([figure(nodes.length), op])),
  ];
}

function nodeDetails(body, node) {
  const inputRow = ([name, index]) => {
    const source = body.nodes.get(name);
    const value = source.role === "constant" ? new Map(source.attrs).get("value") : "";
    const outlet = source.role === "switch" ? outletName(source, index) : "";
    const cells = [tensorName(name, index), [source.types[index] ?? "", "cyan"]];
    return row([...cells, dim(value || outlet)], () => goTo(body, source));
  };
  const users = body.users.get(node.name) ?? [];
  const readers = new Map();
  for (const user of users) {
    const taken = user.inputs.filter(([name]) => name === node.name).map(([, index]) => index);
    for (const index of new Set(taken)) addTo(readers, index, user);
  }
  const outputs = node.types.flatMap((type, index) => [
    () => row([outletName(node, index), [type, "cyan"]]),
    ...(readers.get(index) ?? []).map((user) => () => {
      const made = nodeRow(body, user);
      made.classList.add("user");
      return made;
    }),
  ]);
  const waiters = users.filter((user) => user.controls.includes(node.name));
  const callees = node.calls.map((name) => state.stage.bodies.get(name));
  const support = node.role === "unknown" ? " (unsupported)" : "";
  return [
    heading(node.name, node.op + support + (node.device && ` on ${node.device}`)),
    changeDetails(body, node),
    section("Functions", callees, (callee) => bodyRow(callee, node)),
    data.profile ? timeDetails(timeOf(body, [node]), node) : [],
    section("Attributes", node.attrs, ([name, text]) => row([name, dim(text)])),
    section("Inputs", node.inputs, inputRow),
    section("Runs after", node.controls, (name) => nodeRow(body, body.nodes.get(name))),
    section("Outputs and their users", outputs, (makeRow) => makeRow()),
    section("Runs before", waiters, (user) => nodeRow(body, user)),
  ];
}
