// The model as data. A stage is the model after one pass; its bodies are the graph and functions.

const data = JSON.parse(byId("data").textContent);
const allNodes = data.nodes.map((values) =>
  Object.fromEntries(data.fields.map((field, i) => [field, values[i]])),
);
const LAST_STAGE = data.stages.length - 1;
const stagesRead = [];

function stageAt(index) {
  if (stagesRead[index]) return stagesRead[index];
  const { title, rules, bodies, changes } = data.stages[index];
  const stage = {
    index,
    title,
    rules,
    bodies: new Map(bodies.map((body) => [body.name, readBody(body)])),
    changes: changes.map(([body, name, kind]) => ({ body, name, kind })),
  };
  stage.main = stage.bodies.get("");
  stage.model = modelOf(stage);
  linkCalls(stage);
  return (stagesRead[index] = stage);
}

/** Its `inputs` and `outputs` are ports: a node's `name`, an `index`, and a signature's `key`. */
function readBody({ name, nodes, inputs, outputs }) {
  const body = { name, nodes: new Map(), users: new Map(), callers: [], isNeeded: !name };
  for (const node of nodes.map((number) => allNodes[number])) {
    body.nodes.set(node.name, node);
    for (const source of new Set(sourcesOf(node))) addTo(body.users, source, node);
  }
  const isPresent = (port) => body.nodes.has(port.name);
  body.inputs = name ? inputs.map((name) => ({ name, index: 0 })) : data.inputs.filter(isPresent);
  body.outputs = name
    ? outputs.map(([name, index]) => ({ name, index }))
    : data.outputs.filter(isPresent);
  body.needed = name ? body.nodes : findNeeded(body);
  return body;
}

function sourcesOf(node) {
  return [...node.inputs.map(([name]) => name), ...node.controls];
}

/** What lies between the inputs and the outputs: no savers, summaries or training. */
function findNeeded(body) {
  const fed = new Set(body.inputs.map(({ name, index }) => tensorName(name, index)));
  const needed = new Set(data.targets.filter((name) => body.nodes.has(name)));
  const need = (name, index) => fed.has(tensorName(name, index)) || needed.add(name);
  for (const { name, index } of body.outputs) need(name, index);
  if (!body.outputs.length && !needed.size) return body.nodes;
  for (const name of needed) {
    const node = body.nodes.get(name);
    for (const input of node.inputs) need(...input);
    for (const control of node.controls) need(control, 0);
  }
  for (const { name } of body.inputs) needed.add(name);
  return needed;
}

const isNeeded = (body, node) => body.isNeeded && body.needed.has(node.name);

/** A function's first caller is on a shortest way from the outputs, if there is one. */
function linkCalls({ main, bodies }) {
  const link = (body, wanted, then) => {
    for (const node of body.nodes.values()) {
      if (isNeeded(body, node) !== wanted) continue;
      for (const callee of new Set(node.calls.map((name) => bodies.get(name)))) {
        callee.callers.push({ body, node });
        then?.(callee);
      }
    }
  };
  const reached = new Set([main]);
  for (const body of reached) {
    body.isNeeded = true;
    link(body, true, (callee) => reached.add(callee));
  }
  for (const body of reached) if (body.callers.length === 1) inheritPorts(body, body.callers[0]);
  for (const body of bodies.values()) link(body, false);
}

/** A SavedModel's graph only calls the model, whose ends should be known for what they are too. */
function inheritPorts(callee, { body, node }) {
  if (node.role !== "call") return;
  const ports = new Map(body.inputs.map((port) => [tensorName(port.name, port.index), port]));
  callee.inputs.slice(0, node.inputs.length).forEach((port, i) => {
    const [name, index] = originOf(body, ...node.inputs[i]);
    const outer = ports.get(tensorName(name, index));
    const isValue = ["constant", "read"].includes(body.nodes.get(name).role);
    Object.assign(port, { key: outer?.key, isFixed: outer ? outer.isFixed : isValue });
  });
  for (const port of body.outputs) {
    const [name, index] = originOf(body, port.name, port.index);
    if (name === node.name && callee.outputs[index]) callee.outputs[index].key = port.key;
  }
}

/** The tensor behind a few identities. One that is an input has no origin but itself. */
function originOf(body, name, index) {
  const isInput = () => body.inputs.some((port) => port.name === name);
  for (let left = 8; left-- && body.nodes.get(name).role === "identity" && !isInput();) {
    [name, index] = body.nodes.get(name).inputs[index] ?? [name, index];
  }
  return [name, index];
}

/** Of `nodes`, the names of those that only bring a constant or a weight to the others. */
function findConstants(body, nodes) {
  const present = new Set(nodes);
  const ends = new Set([...body.outputs, ...(body.name ? [] : body.inputs)].map((p) => p.name));
  const given = new Set(body.inputs.filter((port) => port.isFixed).map((port) => port.name));
  const found = new Set();
  for (const node of nodes) {
    const users = (body.users.get(node.name) ?? []).filter((user) => present.has(user));
    const isHandle = Boolean(body.name && node.types[0]?.startsWith("resource"));
    const isWeight = node.role === "variable" || (node.role === "input" && isHandle);
    const passesOne =
      ["identity", "read", "enter"].includes(node.role) &&
      node.inputs.length === 1 &&
      found.has(node.inputs[0][0]);
    const isWritten = users.some((u) => u.role === "write" && u.inputs[0]?.[0] === node.name);
    const isValue = node.role === "constant" || given.has(node.name);
    const isFixed = isValue || passesOne || (isWeight && !isWritten);
    const startsLoop = node.role === "enter" && users.some((user) => user.role === "merge");
    if (isFixed && !startsLoop && (isHandle || (users.length && !ends.has(node.name))))
      found.add(node.name);
  }
  return found.size < nodes.length ? found : new Set();
}

/** The model itself, past the calls that a SavedModel wraps it in. */
function modelOf(stage) {
  const bodies = new Set([stage.main]);
  for (const body of bodies) bodies.add(wrappedBy(stage, body) || body);
  return [...bodies].at(-1);
}

/** The function that is all there is to `body`, if it only calls one. */
function wrappedBy(stage, body) {
  const idle = ["input", "identity", "read"];
  const busy = [...body.nodes.values()].filter(
    ({ name, inputs, types, role }) =>
      body.needed.has(name) &&
      (inputs.length || role === "call") &&
      types.length &&
      !idle.includes(role),
  );
  return busy.length === 1 && busy[0].role === "call" && stage.bodies.get(busy[0].calls[0]);
}

function nodesOfOp(stage, op) {
  return [...stage.bodies.values()].flatMap((body) =>
    [...body.nodes.values()].filter((node) => node.op === op).map((node) => ({ body, node })),
  );
}

/** The summary names a node as a plan does: perhaps with callers before it, or a part after it. */
function nodesNamed(stage, name) {
  const parts = name.split("/");
  const ends = parts.map((_, i) => parts.slice(i).join("/"));
  const beginnings = parts.map((_, i) => parts.slice(0, -i).join("/"));
  const bodies = [...stage.bodies.values()];
  for (const each of [...ends, ...beginnings]) {
    const holders = bodies.filter((body) => body.nodes.has(each));
    if (holders.length) return holders.map((body) => ({ body, node: body.nodes.get(each) }));
  }
  return [];
}
