// A profile's times, by node. A step has the paths of its nodes, each through their callers.

const HEAT_LEVELS = [0.005, 0.015, 0.04, 0.1, 0.25]; // shares of the run
const steps = (data.profile?.steps ?? []).sort((a, b) => b.seconds - a.seconds);
const secondsOf = (list) => list.reduce((sum, step) => sum + step.seconds, 0);
const totalSeconds = secondsOf(steps);
const isScalar = (step) => step.kind === "scalar" || step.kind === "control";
const isInNumPy = (step) => step.kind === "reference";

const stepsByNode = new Map(); // by function and node: all that it is part of, slowest first
for (const step of steps) {
  const keysOf = (path) => path.map((place) => JSON.stringify(place));
  step.charged = new Set(keysOf(step.paths[0] ?? []));
  for (const key of new Set(step.paths.flatMap(keysOf))) addTo(stepsByNode, key, step);
}

/** What `nodes` took together. A step counts once, at its main node and that one's callers. */
function timeOf(body, nodes) {
  const [involved, charged] = [new Set(), new Set()];
  for (const node of data.profile ? nodes : []) {
    const key = JSON.stringify([body.name, node.name]);
    for (const step of stepsByNode.get(key) ?? []) {
      involved.add(step);
      if (step.charged.has(key)) charged.add(step);
    }
  }
  if (!involved.size) return null;
  const all = [...involved].sort((a, b) => b.seconds - a.seconds);
  const seconds = secondsOf([...charged]);
  const share = Math.max(seconds, all[0].seconds) / totalSeconds;
  return {
    steps: all,
    fused: new Set(all.filter((step) => step.paths.length > 1 && !isScalar(step))),
    seconds,
    text: charged.size ? timeText(seconds) : all.every(isScalar) ? "scalar" : "fused",
    heat: HEAT_LEVELS.filter((level) => share >= level).length,
    isInNumPy: all.some(isInNumPy),
  };
}

const timeOfBody = (body) => timeOf(body, body.nodes.values());

function shareText(seconds) {
  const percent = (100 * seconds) / (totalSeconds || 1);
  return `${percent.toFixed(percent < 10 ? 1 : 0)}%`;
}

const timeText = (seconds) => `${duration(seconds)} · ${shareText(seconds)}`;
