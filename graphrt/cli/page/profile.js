// A profile in the side panel: its list of steps, and those of the selection.

function profileList() {
  const { feeds, threads } = data.profile;
  const slow = steps.filter(isInNumPy);
  const facts = [
    ["Time", `${duration(totalSeconds)} on ${counted(threads, "thread")}`],
    ["In NumPy", slow.length ? timeText(secondsOf(slow)) : "nothing"],
    ...feeds.map(([name, dims]) => ["Input", `${name} [${dims.join(", ")}]`]),
  ];
  const telling = steps.filter(
    (step) => (step.paths.length && !isScalar(step)) || step.seconds >= totalSeconds / 100,
  );
  return [
    section("", facts, ([name, text]) => row([dim(name), text])),
    section("In NumPy", slow, (step) => stepRow(step), "slower, and holding the GIL"),
    section("Steps", telling, (step) => stepRow(step), "slowest first"),
  ];
}

function timeDetails(time, node) {
  if (!time) {
    const why = "No step of its own: it was folded or merged while planning, or did not run.";
    return node?.inputs.length ? [element("p", why)] : [];
  }
  const [{ paths }] = time.steps;
  const together = time.steps.length === 1 && paths.length > 1 ? paths : [];
  const title = time.fused.size ? "One kernel ran" : "Timed together";
  return [
    ...section(
      "Time",
      time.steps,
      (step) => stepRow(step, node),
      time.steps.length > 1 ? time.text : "",
    ),
    ...section(title, together, (path) => nodeRow(...placeOf(path))),
  ];
}

/** One of a step's nodes, by its path. */
function placeOf(path) {
  const body = state.stage.bodies.get(path.at(-1)[0]);
  return [body, body.nodes.get(path.at(-1)[1])];
}

/** A node's name, after those of its callers that it does not begin with, but for the wrappers'. */
function pathText(path) {
  const start = path.findIndex(([body]) => body === state.stage.model.name);
  const names = path.slice(Math.max(start, 0)).map(([, name]) => name);
  return names.filter((name, i) => !names[i + 1]?.startsWith(`${name}/`)).join(" › ");
}

/** It names the step's main node, unless that is the `known` one. */
function stepRow(step, known) {
  const [main] = step.paths;
  const calls = step.calls > 1 ? ` ×${figure(step.calls)}` : "";
  const cells = [
    [!main ? "(no node)" : placeOf(main)[1] === known ? "" : pathText(main), "wide"],
    [step.label + calls, isInNumPy(step) ? "numpy" : "dim"],
    [timeText(step.seconds), "time"],
  ];
  const made = row(cells, main && (() => goTo(...placeOf(main))), "step");
  made.style.setProperty("--share", `${(100 * step.seconds) / steps[0].seconds}%`);
  return made;
}
