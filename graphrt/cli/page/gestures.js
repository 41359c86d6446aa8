// Turns the pointer's drags, clicks and wheel into moves of the view.

/** Calls `onMove` with the press and the latest event, from a press on `target` to its release. */
function listenForDrags(target, onMove) {
  let press = null;
  target.addEventListener("pointerdown", (event) => {
    if (!event.button) onMove((press = event), event);
  });
  addEventListener("pointermove", (event) => press && onMove(press, event));
  for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => (press = null));
}

/** Dragging pans and the wheel zooms. `onOpen` gets the box of a double click. */
function listenForGestures(onClick, onOpen) {
  let [start, hasMoved, clicked] = [null, false, null];
  listenForDrags(canvas, (press, event) => {
    if (press === event) [start, hasMoved] = [{ ...view }, false];
    const [dx, dy] = [event.clientX - press.clientX, event.clientY - press.clientY];
    hasMoved ||= Math.hypot(dx, dy) > 4;
    if (hasMoved) moveView(start.x + dx, start.y + dy);
  });
  listenForDrags(byId("map"), (_, { clientX, clientY }) => {
    const { left, top, width, height } = byId("map-picture").getBoundingClientRect();
    const scale = view.scale < SMALLEST_READABLE_SCALE ? READING_SCALE : view.scale;
    const fitsAcross = drawn.width * scale < canvas.clientWidth;
    const x = fitsAcross ? 0.5 : (clientX - left) / width;
    lookAt(x * drawn.width, Math.min((clientY - top) / height, 1) * drawn.height, scale);
  });
  const onCanvas = ({ clientX, clientY }) => {
    const { left, top } = canvas.getBoundingClientRect();
    return [clientX - left, clientY - top];
  };
  // The first click may have put another box under the pointer, so the second goes by the first.
  canvas.addEventListener("click", (event) => {
    if (hasMoved) return;
    if (event.detail > 1) return event.detail === 2 && clicked && onOpen(clicked);
    clicked = event.target.closest(".box")?.unit;
    if (drawn.painted.isFar) zoomBy(READING_SCALE / view.scale, ...onCanvas(event));
    else onClick(clicked?.isOpen && !event.target.matches(".header") ? null : clicked);
  });
  const onWheel = (event) => {
    event.preventDefault();
    const speed = event.deltaMode ? 0.05 : event.ctrlKey ? 0.01 : 0.002; // ctrlKey marks a pinch
    zoomBy(Math.exp(-event.deltaY * speed), ...onCanvas(event));
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
  let size = [innerWidth, innerHeight];
  addEventListener("resize", () => {
    panBy((size[0] - innerWidth) / 2, (size[1] - innerHeight) / 2);
    size = [innerWidth, innerHeight];
  });
}
