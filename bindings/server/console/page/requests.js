// Lists the requests that the server is answering, and stops one.

import { byId, element, failure, quiet, table } from "./dom.js";
import { call } from "./server.js";

async function stop(number) {
  try {
    await call("stop", { number });
    byId("not-stopped").replaceChildren();
    await showRequests();
  } catch (error) {
    byId("not-stopped").replaceChildren(failure(error.message));
  }
}

function row({ number, protocol, user, milliseconds, text }) {
  return [
    String(number),
    protocol,
    user ?? "",
    element("td", { className: "number" }, `${(milliseconds / 1000).toFixed(1)} s`),
    element("button", { id: `stop-${number}`, onclick: () => stop(number) }, "Stop"),
    element("td", { title: text }, text),
  ];
}

export async function showRequests() {
  const requests = await call("requests", {});
  const focused = document.activeElement?.id;
  const headings = ["Id", "Protocol", "User", "Time", "", "Request"];
  byId("live").replaceChildren(requests.length ? table(headings, requests.map(row)) : quiet("No request is running."));
  // Drawing the list again takes the focus from its button.
  if (focused?.startsWith("stop-")) byId(focused)?.focus();
}
