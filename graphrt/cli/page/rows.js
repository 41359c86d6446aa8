// The parts of which the side panel is made.

const FIRST_ROWS = 200;

/** A cell is a text, or a text and its style. */
function row(cells, onclick = null, className = "") {
  const made = element(onclick ? "button" : "div", "", `row ${className}`);
  for (const cell of cells) {
    const [text, style] = Array.isArray(cell) ? cell : [cell, ""];
    if (text !== "") made.append(element("span", text, style));
  }
  return Object.assign(made, { onclick });
}

const dim = (text) => [text, "dim"];

/** A list that can be folded. A long one makes the rest of its rows when asked to. */
function section(title, items, makeRow, remark = "") {
  if (!items.length) return [];
  const made = element(title ? "details" : "div", "", "section");
  made.dataset.title = title;
  if (title) {
    made.open = true;
    made.appendChild(element("summary", title)).append(element("span", remark && ` ${remark}`));
  }
  const rows = made.appendChild(element("div", "", "rows"));
  const more = element("button", `Show all ${figure(items.length)}`, "more");
  made.rowAt = (index) => {
    for (let i = rows.childElementCount, end = Math.min(index + 1, items.length); i < end; i++) {
      rows.append(makeRow(items[i], i));
    }
    more.hidden = rows.childElementCount === items.length;
    return rows.children[index];
  };
  more.onclick = () => made.rowAt(items.length);
  made.append(more);
  made.rowAt(FIRST_ROWS - 1);
  return [made];
}

const inFunction = (body) => (body.name ? ` in ${body.name}` : "");

function nodeRow(body, node, remark = node.op + (body === state.body ? "" : inFunction(body))) {
  return row([node.name, dim(remark)], () => goTo(body, node));
}

function bodyRow(body, via) {
  const time = timeOfBody(body);
  const remark = [counted(body.nodes.size, "node"), ...(time ? [time.text] : [])].join(" · ");
  return row([bodyTitle(body), dim(remark)], () => enter(body, via));
}
