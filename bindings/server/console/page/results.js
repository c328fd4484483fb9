// Shows one result as a chart, a table or a tree.

import { chart, linesOf } from "./chart.js";
import { counted, element, press, table } from "./dom.js";
import { isExactNumber } from "./server.js";

/** Records are drawn this many at a time. */
const PAGE = 100;
/** A cell shows only this much; the tree has the rest. */
const CELL_CHARACTERS = 300;
const MOST_COLUMNS = 100;

const isNumber = (value) => typeof value === "number" || isExactNumber(value);
const isBranch = (value) => typeof value === "object" && value !== null && !isNumber(value) && !tagged(value);

/** Extended JSON's commonest wrappers, as the MongoDB shell spells them. */
function tagged(value) {
  if (typeof value?.$oid === "string") return `ObjectId('${value.$oid}')`;
  if (typeof value?.$date === "string") return `ISODate('${value.$date}')`;
  return null;
}

const spelt = (value) => tagged(value) ?? JSON.stringify(value);

function cell(value) {
  const text = typeof value === "string" ? value : (spelt(value) ?? "");
  const shown = text.length > CELL_CHARACTERS ? `${text.slice(0, CELL_CHARACTERS)}…` : text;
  return element("td", { className: isNumber(value) ? "number" : "", title: shown }, shown);
}

function asTable(records, open) {
  const names = [...new Set(records.flatMap(Object.keys))];
  const columns = names.slice(0, MOST_COLUMNS);
  const more = names.length > columns.length ? [`${names.length - columns.length} more in the tree`] : [];
  const row = (record) => [
    ...(open ? [element("button", { onclick: () => open(record) }, "keys")] : []),
    ...columns.map((name) => cell(Object.hasOwn(record, name) ? record[name] : undefined)),
  ];
  return element("div", { className: "scroll" }, table([...(open ? [""] : []), ...columns, ...more], records.map(row)));
}

/** A branch draws its members when it is first opened. */
export function tree(name, value, isOpen = false) {
  const label = element("span", { className: "name" }, `${name}: `);
  if (!isBranch(value)) return element("div", {}, label, spelt(value));
  const summary = element("summary", { className: "quiet" }, label, spelt(value).slice(0, CELL_CHARACTERS));
  const branch = element("details", { open: isOpen }, summary);
  const fill = () => Object.entries(value).forEach(([key, member]) => branch.append(tree(key, member)));
  branch.addEventListener("toggle", fill, { once: true });
  return branch;
}

function asTree(records) {
  const branches = records.map((record, place) => tree(place + 1, record, records.length === 1));
  return element("div", { className: "tree" }, ...branches);
}

function paged(records, draw, count = PAGE) {
  const page = element("div", {}, draw(records.slice(0, count)));
  const more = () => page.replaceWith(paged(records, draw, count * 2));
  if (count < records.length) page.append(element("p", {}, element("button", { onclick: more }, "Show more")));
  return page;
}

/** `open`, if there is one, shows the keys of a record. */
export function showResult({ records, value }, { open, isSeries }) {
  if (!records) return element("p", { className: "result value" }, spelt(value));
  const lines = isSeries ? linesOf(records) : [];
  const views = {
    ...(lines.length && { Chart: () => chart(lines) }),
    Table: () => paged(records, (page) => asTable(page, open)),
    Tree: () => paged(records, asTree),
  };
  const body = element("div");
  const choose = (button) => {
    press(button);
    body.replaceChildren(views[button.textContent]());
  };
  const buttons = Object.keys(views).map((name) => element("button", { onclick: (it) => choose(it.target) }, name));
  const count = element("span", { className: "quiet" }, counted(records.length, "record"));
  const bar = element("div", { className: "bar" }, count, element("div", { className: "choices" }, ...buttons));
  choose(buttons[0]);
  return element("div", { className: "result" }, bar, body);
}
