// Appended to a page by test_page.py, which then appends the steps of a test.

const errors = [];
addEventListener("error", (event) => errors.push(event.message));

const all = (selector) => [...document.querySelectorAll(selector)];
const pathsOf = (selector) => all(`${selector} > title`).map((title) => title.textContent);
const box = (path) => all(".box").find((each) => each.firstChild.textContent === path);
const panelText = () => byId("panel").innerText;

function pointer(type, target, clientX = 0, clientY = 0) {
  target.dispatchEvent(new PointerEvent(type, { bubbles: true, clientX, clientY }));
}

function click(target) {
  pointer("pointerdown", target);
  pointer("pointerup", target);
}

function search(text) {
  byId("search").value = text;
  byId("search").dispatchEvent(new Event("input"));
  byId("search").dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
}

function isOnScreen(target) {
  const [inner, outer] = [target.getBoundingClientRect(), canvas.getBoundingClientRect()];
  const isAcross = inner.left >= outer.left && inner.right <= outer.right;
  return isAcross && inner.top >= outer.top && inner.bottom <= outer.bottom;
}

function countOverlaps() {
  const boxes = all("#boxes rect").map((rect) => rect.getBoundingClientRect());
  boxes.sort((a, b) => a.top - b.top);
  let count = 0;
  boxes.forEach((a, i) => {
    for (let j = i + 1; j < boxes.length && boxes[j].top < a.bottom; j++) {
      count += boxes[j].left < a.right && a.left < boxes[j].right;
    }
  });
  return count;
}

function report(seen) {
  const bytes = new TextEncoder().encode(JSON.stringify({ ...seen, errors }));
  document.body.replaceChildren(`REPORT ${bytes.join(",")} END`);
}
