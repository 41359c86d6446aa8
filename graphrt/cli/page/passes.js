// What a pass did, in the side panel: its list, and what each node was before it.

const CHANGE_KINDS = ["changed", "added", "removed"];

function passList() {
  const { index, title, rules, changes } = state.stage;
  if (!index) return [element("p", "The model as it was loaded. → shows the first step.")];
  const changeRow = ({ body: bodyName, name, kind }) => {
    const stage = stageAt(kind === "removed" ? index - 1 : index);
    const body = stage.bodies.get(bodyName);
    const node = body.nodes.get(name);
    const remark = kind === "changed" ? changeSummary(earlierNode(body, node), node) : node.op;
    const go = () => (kind === "removed" ? showRemoved(stage, body, node) : goTo(body, node));
    return row([name, dim(remark + inFunction(body))], go, kind);
  };
  const ofKind = (kind) => {
    const found = changes.filter((change) => change.kind === kind);
    return section(`${figure(found.length)} ${kind}`, found, changeRow);
  };
  return [
    element("h2", title),
    section("Rules fired", rules, ([name, count]) => row([name, dim(figure(count))])),
    ...CHANGE_KINDS.map(ofKind),
  ];
}

/** The bar under the graph. Each count leads to its part of the list. */
function showStageBar({ index, title, bodies, changes }) {
  const count = [...bodies.values()].reduce((sum, each) => sum + each.nodes.size, 0);
  const text = `${index} of ${LAST_STAGE}: ${title} · ${counted(count, "node")}`;
  const tallies = CHANGE_KINDS.flatMap((kind) => {
    const { length } = changes.filter((change) => change.kind === kind);
    const tally = element("button", `${figure(length)} ${kind}`, kind);
    tally.onclick = () => {
      openList("Pass");
      byId("pass-list").querySelector(`[data-title$="${kind}"]`).scrollIntoView();
    };
    return length ? tally : [];
  });
  byId("stage-title").replaceChildren(element("span", text), ...tallies);
  Object.assign(byId("stage"), { max: LAST_STAGE, value: index });
  byId("previous").disabled = index === 0;
  byId("next").disabled = index === LAST_STAGE;
}

/** The node of that name before the present pass. */
function earlierNode(body, node) {
  const { index } = state.stage;
  return index
    ? stageAt(index - 1)
        .bodies.get(body.name)
        ?.nodes.get(node.name)
    : undefined;
}

/** A text for each thing that a pass can change in a node. */
function fieldsOf(node) {
  return new Map([
    ["op", node.op],
    ...node.inputs.map((input, i) => [`input ${i}`, tensorName(...input)]),
    ["runs after", node.controls.join(", ")],
    ["device", node.device],
    ...node.attrs.map(([name, text]) => [`attribute ${name}`, text]),
  ]);
}

function differences(old, node) {
  const [before, after] = [old, node].map(fieldsOf);
  const names = [...new Set([...before.keys(), ...after.keys()])];
  const all = names.map((name) => [name, before.get(name), after.get(name)]);
  return all.filter(([, was, is]) => was !== is);
}

function changeSummary(old, node) {
  if (old.op !== node.op) return `was ${old.op}, now ${node.op}`;
  const names = differences(old, node).map(([name]) => name);
  return `${node.op}: ${shortened(names.join(", ") || "its values", 60)}`;
}

function changeDetails(body, node) {
  const { changes, title } = state.stage;
  const change = changes.find((each) => each.body === body.name && each.name === node.name);
  if (change?.kind !== "changed") return change ? [element("p", `Added by ${title}`, "added")] : [];
  const found = differences(earlierNode(body, node), node);
  const changeRow = ([name, was, is]) =>
    row([dim(name), [was ? `was ${was}` : "", "removed"], [is ? `now ${is}` : "", "added"]]);
  return section(`Changed by ${title}`, found.length ? found : [["its values"]], changeRow);
}

function removedDetails({ stage, body, node }) {
  const goBack = () => {
    showStage(stage.index);
    goTo(body, node);
  };
  const fields = [...fieldsOf(node)].slice(1).filter(([, text]) => text);
  return [
    heading(node.name, `${node.op}, removed by ${state.stage.title}`),
    row(["Show it in the step before"], goBack),
    section("It had", fields, ([name, text]) => row([dim(name), text])),
  ];
}
