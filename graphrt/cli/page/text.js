// Text as the page shows it. What comes from a model is only ever put in text nodes.

const byId = (id) => document.getElementById(id);

/** A long name wraps after a slash or a plus where it can. */
function element(tag, text = "", className = "") {
  const made = Object.assign(document.createElement(tag), { className });
  for (const [i, part] of visible(text)
    .split(/(?<=[/+])/)
    .entries()) {
    made.append(...(i ? [document.createElement("wbr")] : []), part);
  }
  return made;
}

/** Control and direction characters would hide or reorder what is around them. */
function visible(text) {
  return String(text).replace(/[\p{Cc}\p{Cf}]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);
}

/** Names differ at both ends, so it is the middle that goes. */
function shortened(text, longest) {
  const letters = text.length > longest ? [...text] : [];
  if (letters.length <= longest) return text;
  const head = (longest - 1) >> 1;
  return [...letters.slice(0, head), "…", ...letters.slice(head + 1 - longest)].join("");
}

/** Its width in a fixed pitch, where an East Asian letter takes two columns, as an emoji does. */
const columnsOf = (text) => text.replace(/[\u2e80-\ud7ff\uf900-\ufaff\uff00-\uff60]/g, "..").length;

const figure = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
const tensorName = (name, index) => (index ? `${name}:${index}` : name);
const bodyTitle = (body) => body.name || "main graph";

function duration(seconds) {
  if (seconds >= 1) return `${seconds.toFixed(2)} s`;
  return seconds >= 1e-3 ? `${(seconds * 1e3).toFixed(2)} ms` : `${(seconds * 1e6).toFixed(1)} µs`;
}

/** Adds `item` to the list that `map` has for `key`. */
function addTo(map, key, item) {
  if (map.has(key)) map.get(key).push(item);
  else map.set(key, [item]);
}
