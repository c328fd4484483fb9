// Shows a record with the keys that it occupies, decoded beside their bytes.

import { byId, counted, element, failure, quiet, table } from "./dom.js";
import { tree } from "./results.js";
import { call } from "./server.js";

const MEANING_CHARACTERS = 300;

const hexadecimal = (bytes) => bytes.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");

function keyRow({ decoded, bytes, meaning, valueBytes }) {
  const brief = meaning.length > MEANING_CHARACTERS ? `${meaning.slice(0, MEANING_CHARACTERS)}…` : meaning;
  const size = element("td", { className: "number" }, `${valueBytes}\u00a0B`);
  return [decoded, element("td", { className: "quiet" }, hexadecimal(bytes)), size, brief];
}

function keyTable(keys, model) {
  if (keys.length === 0) return [quiet("This record is not stored now.")];
  const note = model === "series" ? [quiet("A point has no key of its own: it shares these with its neighbours.")] : [];
  const rows = table(["Key", "Bytes", "Value", "Meaning"], keys.map(keyRow));
  return [element("h3", {}, counted(keys.length, "key")), ...note, rows];
}

export async function openRecord({ model, name }, record) {
  // Only its _id is needed to find a document, which may be far larger than a call may be.
  const identity = model === "documents" ? { _id: record._id } : record;
  const keys = await call("keys", { model, name, record: identity }).then(
    (found) => keyTable(found, model),
    (error) => [failure(error.message)],
  );
  byId("record-title").textContent = name.join(".");
  byId("record-body").replaceChildren(element("div", { className: "tree" }, tree("record", record, true)), ...keys);
  byId("record").showModal();
}

byId("close-record").onclick = () => byId("record").close();
