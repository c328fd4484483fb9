// Builds elements. Text only ever becomes a text node, so what is stored cannot become markup.

export const byId = (id) => document.getElementById(id);

export function element(name, properties = {}, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

export const quiet = (text) => element("p", { className: "quiet" }, text);
export const failure = (text) => element("p", { className: "error", role: "alert" }, text);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** A cell is text, an element, or a `td` of its own. */
export function table(headings, rows) {
  const cell = (content) => (content.tagName === "TD" ? content : element("td", {}, content));
  const heading = (text, place) => element("th", { className: rows[0]?.[place]?.className ?? "" }, text);
  const head = element("tr", {}, ...headings.map(heading));
  const body = rows.map((row) => element("tr", {}, ...row.map(cell)));
  return element("table", {}, element("thead", {}, head), element("tbody", {}, ...body));
}

/** Marks one of a group of buttons as chosen. */
export function press(button) {
  for (const other of button.parentElement.children) other.setAttribute("aria-pressed", other === button);
}
