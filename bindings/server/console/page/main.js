// The page: the list of objects, the editor, and the login.

import { byId, counted, element, failure, press, quiet } from "./dom.js";
import { openRecord } from "./record.js";
import { showRequests } from "./requests.js";
import { showResult } from "./results.js";
import { call, LoginNeeded, useLogin } from "./server.js";
import { showStorage } from "./storage.js";

const REFRESH_MILLISECONDS = 3000;

const fluxString = (text) => `"${text.replace(/["\\$]/g, "\\$&")}"`;
const cqlName = (name) => `"${name.replaceAll('"', '""')}"`;

/** How each model is browsed. A query that keeps its `start` still reads that object, so its records can be opened. */
const MODELS = {
  documents: {
    heading: "Collections",
    language: "mongo",
    fields: ([database]) => ({ database }),
    start: ([, name]) => `db.getCollection(${JSON.stringify(name)}).find(`,
    rest: "{}).limit(100)",
  },
  series: {
    heading: "Buckets",
    language: "flux",
    fields: ([organization, bucket]) => ({ organization, bucket }),
    start: ([, name]) => `from(bucket: ${fluxString(name)})`,
    // All of time, so that records from before 1970 and forecasts show too.
    rest: "\n  |> range(start: 1678-01-01, stop: 2262-01-01)\n  |> tail(n: 200)",
  },
  wide: {
    heading: "Tables",
    language: "cql",
    fields: () => ({}),
    start: (name) => `SELECT * FROM ${name.map(cqlName).join(".")} `,
    rest: "LIMIT 100",
  },
};
const EXAMPLES = {
  mongo: "db.devices.find({status: 'too hot'})",
  cql: "SELECT * FROM iot.alerts LIMIT 10",
  flux: 'from(bucket: "readings") |> range(start: -1h)',
  influxql: "SELECT mean(temp) FROM air WHERE time > now() - 1h GROUP BY time(5m)",
};

let chosen = null;
let listed = null;
let runs = 0;
/** The live sizes pause while an exact count is on show. */
let showsExactSizes = false;

async function refresh(sizes = byId("storage").hidden || showsExactSizes ? null : "quick") {
  try {
    const overview = await call("overview", { sizes });
    byId("user").textContent = overview.user === "anonymous" ? "" : overview.user;
    byId("trouble").hidden = true;
    listObjects(overview.objects);
    showStorage(overview, sizes);
    if (!byId("requests").hidden) await showRequests();
    return true;
  } catch (error) {
    const message = error instanceof TypeError ? "The server does not answer." : error.message;
    Object.assign(byId("trouble"), { textContent: message, hidden: false });
    if (error instanceof LoginNeeded) askForLogin();
    return false;
  }
}

function askForLogin() {
  // A password that is no longer right must not be tried again and again.
  useLogin();
  if (!byId("login").open) byId("login").showModal();
}

function listObjects(objects) {
  // Drawing the same list again would take the focus from it.
  const names = JSON.stringify(objects.map(({ model, name }) => [model, name]));
  if (names === listed) return;
  listed = names;
  const section = ([model, { heading }]) => {
    const own = objects.filter((object) => object.model === model);
    const buttons = own.map((object) => element("button", { onclick: () => browse(object) }, object.name.join(".")));
    return [element("h2", {}, heading), ...(buttons.length ? buttons : [quiet("None yet")])];
  };
  byId("objects").replaceChildren(...Object.entries(MODELS).flatMap(section));
}

function browse(object) {
  const { language, fields, start, rest } = MODELS[object.model];
  chosen = object;
  const values = { language, text: start(object.name) + rest, ...fields(object.name) };
  for (const [id, value] of Object.entries(values)) byId(id).value = value;
  showLanguage();
  showView("query");
  run();
}

/** The chosen object, if the editor's query still reads it. */
function browsedObject() {
  if (!chosen) return null;
  const { language, fields, start } = MODELS[chosen.model];
  const isInPlace = Object.entries({ language, ...fields(chosen.name) }).every(([id, it]) => byId(id).value === it);
  return isInPlace && byId("text").value.startsWith(start(chosen.name)) ? chosen : null;
}

async function run() {
  const language = byId("language").value;
  const database = byId(language === "mongo" ? "database" : "bucket").value || null;
  const query = { language, database, organization: byId("organization").value || null, text: byId("text").value };
  const [object, own, started] = [browsedObject(), ++runs, performance.now()];
  byId("results").replaceChildren(quiet("Running…"));
  const answer = await call("query", query).catch((error) => ({ results: [], error: error.message }));
  if (own !== runs) return;

  const open = object && ((record) => openRecord(object, record));
  const shown = answer.results.map((result) => showResult(result, { open, isSeries: language.includes("flux") }));
  const count = answer.results.reduce((sum, result) => sum + (result.records?.length ?? 1), 0);
  const took = `${counted(count, "result")} in ${Math.round(performance.now() - started)} ms`;
  const cut = "The answer was cut off here, and later statements did not run. Narrow the query.";
  const messages = [answer.error, answer.isCut && cut].filter(Boolean).map(failure);
  byId("results").replaceChildren(...messages, ...shown, ...(answer.error ? [] : [quiet(took)]));
  refresh();
}

function showLanguage() {
  const language = byId("language").value;
  byId("text").placeholder = EXAMPLES[language];
  for (const label of document.querySelectorAll("[data-for]")) {
    label.hidden = !label.dataset.for.split(" ").includes(language);
  }
}

function showView(name) {
  for (const view of ["query", "storage", "requests"]) byId(view).hidden = view !== name;
  press(byId(`show-${name}`));
  showsExactSizes = false;
  if (name !== "query") refresh();
}

async function logIn() {
  useLogin(byId("name").value, byId("secret").value);
  byId("secret").value = "";
  for (const id of ["results", "live", "not-stopped"]) byId(id).replaceChildren();
  const isIn = await refresh();
  byId("refusal").hidden = isIn;
  if (isIn) byId("login").close();
}

async function keepRefreshing() {
  if (!document.hidden && !byId("login").open) await refresh();
  setTimeout(keepRefreshing, REFRESH_MILLISECONDS);
}

const instead = (action) => (event) => {
  event.preventDefault();
  action();
};
byId("editor").onsubmit = instead(run);
byId("login-form").onsubmit = instead(logIn);
byId("text").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) instead(run)(event);
};
byId("language").onchange = showLanguage;
byId("show-query").onclick = () => showView("query");
byId("show-storage").onclick = () => showView("storage");
byId("show-requests").onclick = () => showView("requests");
byId("log-in").onclick = () => byId("login").showModal();
byId("count").onclick = () => {
  showsExactSizes = !showsExactSizes;
  refresh(showsExactSizes ? "exact" : "quick");
};
showLanguage();
keepRefreshing();
