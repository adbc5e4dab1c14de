// A card for each flow, which opens to show its graph, partitions and guests.

import { bar, facts, firstOf, html, update } from "./dom.js";
import { connect, graph } from "./graph.js";

/** How many cards are open by default. Flows with problems come first. */
const FEW_FLOWS = 4;
const FEW_SWAPS = 3;

/** Whether each card that the reader has clicked is open. @type {Map<string, boolean>} */
const chosen = new Map();

/** @param {HTMLElement} region @param {Flow[]} flows */
export function drawFlows(region, flows) {
  const isOpen = flows.map((flow, index) => chosen.get(flow.name) ?? index < FEW_FLOWS);
  const drawEdges = () => flows.forEach((flow, index) => isOpen[index] && connect(region.children[index], flow));
  update(region, ...flows.map((flow, index) => card(flow, isOpen[index])));
  drawEdges();
  window.onresize = drawEdges;
  region.onclick = ({ target }) => {
    const clicked = target instanceof Element && target.closest(".flow > h2")?.parentElement;
    if (!clicked) return;
    const index = [...region.children].indexOf(clicked);
    chosen.set(flows[index].name, !isOpen[index]);
    drawFlows(region, flows);
  };
}

/** @param {Flow} flow @param {boolean} isOpen */
function card(flow, isOpen) {
  const button = html(
    "button",
    { type: "button", "aria-expanded": String(isOpen) },
    html("span.state", {}, flow.state),
    html("span.name", {}, flow.name.replaceAll(" -> ", " → ")),
    html("span.notes", {}, flow.notes.join(" · ")),
  );
  return html("article.flow.card", { "data-health": flow.health }, html("h2", {}, button), ...(isOpen ? body(flow) : []));
}

/** @param {Flow} flow */
function body(flow) {
  const charts = flow.charts.length > 0 && html("div", {}, ...flow.charts.map(chart));
  const guests = flow.guests.length > 0 && html("div", {}, html("h3", {}, "Guests"), ...flow.guests.map(guest));
  return [graph(flow), (charts || guests) && html("div.panels", {}, charts, guests)];
}

/** @param {Chart} chart */
function chart({ sink, bars, others }) {
  /** @param {string} name @param {Element | null} shape @param {string} total @param {string} rate */
  const row = (name, shape, total, rate) =>
    html(
      "tr",
      {},
      html("th", { scope: "row", title: name }, html("div", {}, html("bdi", {}, name))),
      html("td.length", {}, shape),
      html("td.total", {}, total),
      html("td.rate", {}, rate),
    );
  const rows = bars.map(({ name, events, length }) => row(name, bar(length), events.total, `${events.rate} /s`));
  return html(
    "section.partitions",
    {},
    html("h3", {}, "Events by partition ", html("span", {}, `sink ${sink}`)),
    html("table", {}, html("tbody", {}, ...rows), others && html("tfoot", {}, row("all others", null, others, ""))),
  );
}

/** @param {Guest} guest */
function guest({ name, module, digest, notes, counters, swaps }) {
  return html(
    "section.guest",
    {},
    html("h4", {}, html("b", {}, name), " runs ", html("bdi", {}, module), " ", html("code", {}, digest)),
    facts(notes),
    facts(counters),
    html("div.swaps", {}, ...firstOf(swaps.map(swap), FEW_SWAPS)),
  );
}

/** @param {Swap} swap */
function swap({ at, by, module, digest }) {
  return html(
    "div.swap",
    {},
    html("p", {}, html("bdi", {}, module), " ", html("code", {}, digest)),
    facts([at, `by ${by}`]),
  );
}
