// Draws series as lines over time.

import { element, quiet } from "./dom.js";
import { isExactNumber } from "./server.js";

const COLOURS = ["#2f9e62", "#7a5ce0", "#1f8fd0", "#d9822b", "#d1497b", "#15a0a0", "#8f9a1c", "#87715a"];
const [WIDTH, HEIGHT] = [1000, 320];
const PLOT = { left: 64, right: WIDTH - 12, top: 10, bottom: HEIGHT - 26 };
/** Columns that say neither which series a row is in nor what was measured. */
const BOOKKEEPING = new Set(["result", "table", "_start", "_stop", "_time", "time", "_value"]);
const [MINUTE, HOUR, DAY] = [60e3, 3600e3, 86400e3];
const TIME_STEPS = [1e3, 5e3, 15e3, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY];

/** One line for each numeric column of each series, in rows from Flux or InfluxQL. */
export function linesOf(records) {
  const lines = new Map();
  for (const record of records) {
    const time = Date.parse(record._time ?? record.time);
    const members = Object.entries(record).filter(([name]) => name === "_value" || !BOOKKEEPING.has(name));
    const tags = members.filter(([name, value]) => typeof value === "string" && name !== "_value");
    const series = tags.map(([name, value]) => (name.startsWith("_") || name === "name" ? value : `${name}=${value}`));
    for (const [name, stored] of members) {
      const value = isExactNumber(stored) ? Number(stored.rawJSON) : stored;
      if (typeof value !== "number" || Number.isNaN(time)) continue;
      const label = [...series, ...(name === "_value" ? [] : [name])].join(" ");
      const key = JSON.stringify([record.result, record.table, label]);
      if (!lines.has(key)) lines.set(key, { label, points: [] });
      lines.get(key).points.push({ time, value });
    }
  }
  return [...lines.values()];
}

function shape(name, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [attribute, value] of Object.entries(attributes)) made.setAttribute(attribute, value);
  made.append(...children);
  return made;
}

/** The least of 1, 2 or 5 times a power of ten that is no less than `rough`. */
function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= rough);
}

function timeStep(rough) {
  if (rough < 500) return roundStep(Math.max(rough, 1));
  return TIME_STEPS.find((step) => step >= rough) ?? roundStep(rough / DAY) * DAY;
}

/** Maps `values` onto the pixels from `start` to `end`, with a tick at each round step. */
function axis(values, start, end, stepFor, margin) {
  let [low, high] = [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
  const room = (high - low) * margin || (low === high ? Math.max(1, Math.abs(low) * 1e-9) : 0);
  [low, high] = [low - room, high + room];
  const step = stepFor((high - low) / 7);
  const ticks = Array.from({ length: 9 }, (_, place) => (Math.ceil(low / step) + place) * step);
  const at = (value) => start + ((value - low) / (high - low)) * (end - start);
  return { at, step, ticks: ticks.filter((tick) => tick <= high) };
}

function timeLabel(time, step) {
  const text = new Date(time).toISOString().replace("T", " ");
  if (step >= DAY) return text.slice(0, 10);
  return step >= MINUTE ? text.slice(5, 16) : text.slice(11, step >= 1e3 ? 19 : 23);
}

export function chart(allLines) {
  const lines = allLines.slice(0, COLOURS.length);
  const points = lines.flatMap((line) => line.points);
  const x = axis(points.map((point) => point.time), PLOT.left, PLOT.right, timeStep, 0.04);
  const y = axis(points.map((point) => point.value), PLOT.bottom, PLOT.top, roundStep, 0.06);

  const svg = shape("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Values over time" });
  for (const tick of y.ticks) {
    const label = String(Number(tick.toPrecision(10)));
    svg.append(shape("line", { x1: PLOT.left, x2: PLOT.right, y1: y.at(tick), y2: y.at(tick) }));
    svg.append(shape("text", { x: PLOT.left - 8, y: y.at(tick) + 4, "text-anchor": "end" }, label));
  }
  for (const tick of x.ticks) {
    svg.append(shape("text", { x: x.at(tick), y: HEIGHT - 8, "text-anchor": "middle" }, timeLabel(tick, x.step)));
  }
  const legend = element("div", { className: "legend" });
  lines.forEach(({ label, points }, place) => {
    const corners = points.toSorted((a, b) => a.time - b.time).map((it) => `${x.at(it.time)},${y.at(it.value)}`);
    const look = { color: COLOURS[place], class: corners.length === 1 ? "lone" : "" };
    svg.append(shape("path", { d: `M${corners[0]}L${corners.join(" ")}`, ...look }, shape("title", {}, label)));
    const swatch = element("span", {}, "━ ");
    swatch.style.color = COLOURS[place];
    legend.append(element("span", {}, swatch, label));
  });
  const share = lines.length < allLines.length ? `The first ${lines.length} of ${allLines.length} series. ` : "";
  return element("div", { className: "chart" }, svg, legend, quiet(`${share}Times are UTC.`));
}
