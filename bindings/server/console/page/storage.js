// Shows sizes, expiry and open snapshots.

import { byId, element, table } from "./dom.js";

const KINDS = { documents: "collection", series: "bucket", wide: "table" };

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(bytes || 1) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

function after(milliseconds) {
  if (milliseconds <= 0) return "due";
  const seconds = Math.ceil(milliseconds / 1000);
  const [unit, length] = Object.entries({ day: 86400, hour: 3600, minute: 60 }).find(
    ([, length]) => seconds >= 2 * length,
  ) ?? ["second", 1];
  return new Intl.RelativeTimeFormat("en").format(Math.round(seconds / length), unit);
}

const whole = (number) => number.toLocaleString("en");
const number = (text, hasMore) => element("td", { className: "number" }, hasMore ? `≥ ${text}` : text);

function sizeTable({ objects, now, hasMoreDeadlines }) {
  const row = (it, kind) => [
    it.id,
    it.name.join("."),
    kind,
    number(whole(it.keys), it.hasMore),
    number(size(it.bytes), it.hasMore),
    kind === "index" ? "" : number(whole(it.deadlines), hasMoreDeadlines),
    it.nextDeadline === null ? "" : after(it.nextDeadline - now),
  ];
  const rows = objects.flatMap((it) => [row(it, KINDS[it.model]), ...it.indexes.map((index) => row(index, "index"))]);
  return table(["Id", "Name", "Kind", "Keys", "Size", "Deadlines", "Next expiry"], rows);
}

/** `sizes` says how the overview was measured, if at all. */
export function showStorage(overview, sizes) {
  const figures = {
    File: size(overview.fileBytes),
    Log: size(overview.logBytes),
    "Open snapshots": whole(overview.openSnapshots),
    Commits: whole(overview.commits),
    Conflicts: whole(overview.conflicts),
    State: overview.isReadOnly ? "read-only" : overview.isFull ? "full" : overview.isStandby ? "standby" : "writable",
  };
  if (overview.archive) {
    const { lagSeconds, isFailing } = overview.archive;
    figures["Archive lag"] = `${whole(lagSeconds)} s${isFailing ? ", failing" : ""}`;
  }
  const figure = ([name, value]) => element("div", {}, name, element("strong", {}, value));
  byId("figures").replaceChildren(...Object.entries(figures).map(figure));
  if (!sizes) return;
  const isExact = sizes === "exact";
  byId("count").textContent = isExact ? "Follow changes" : "Count every key";
  byId("counted").textContent = `Sizes are before compression, ${isExact ? "as of the count" : "and follow changes"}.`;
  byId("sizes").replaceChildren(sizeTable(overview));
}
