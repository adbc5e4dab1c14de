// Polls the agent once a second, and draws the overview.

import { facts, html, update } from "./dom.js";
import { drawFlows } from "./flows.js";
import { problems, totals, verdict } from "./summary.js";
import { record } from "./trend.js";

const BETWEEN_READINGS = 1000;
/** After this many milliseconds without a reply, the page says that the agent does not answer. */
const REQUEST_TIMEOUT = 5000;

/** @type {{overview: Overview, at: Date} | undefined} */
let last;

/** @param {string} id */
const region = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

async function ask() {
  const response = await fetch("page/overview.json", { signal: AbortSignal.timeout(REQUEST_TIMEOUT) });
  if (!response.ok) throw new Error(`The answer was ${response.status} ${response.statusText}`);
  return /** @type {Promise<Overview>} */ (response.json());
}

/** @param {Overview} overview */
function show(overview) {
  // After an upgrade the agent may send what these scripts cannot draw, so the page reloads.
  if (last && last.overview.version !== overview.version) location.reload();
  last = { overview, at: new Date() };
  record(overview);
  const name = `${overview.agent} on ${overview.host}`;
  announce(overview.health, overview.headline, null);
  update(region("agent"), html("span", {}, name), facts([`up ${overview.uptime}`, `version ${overview.version}`]));
  update(region("problems"), ...problems(overview.problems));
  update(region("totals"), ...totals(overview));
  drawFlows(region("flows"), overview.flows);
}

function showSilence() {
  const age = last ? ` What follows is from ${last.at.toLocaleString()}.` : "";
  announce("silent", "The agent does not answer", `It has stopped, is frozen, or cannot be reached from here.${age}`);
}

/** @param {Health | "silent"} health @param {string} headline @param {string | null} detail */
function announce(health, headline, detail) {
  region("summary").dataset.health = health;
  document.body.classList.toggle("stale", health === "silent");
  document.title = `${headline} · ${last ? `${last.overview.agent} on ${last.overview.host}` : "Weir"}`;
  update(region("verdict"), ...verdict(headline, detail));
}

async function follow() {
  try {
    await ask().then(show, showSilence);
  } finally {
    setTimeout(follow, BETWEEN_READINGS);
  }
}

follow();
