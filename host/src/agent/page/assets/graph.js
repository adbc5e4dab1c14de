// Draws a flow as a graph. The style sheet places the components, and the edges are drawn between their positions.

import { bar, facts, html, svg, update } from "./dom.js";

/** Half an arrowhead's width, in pixels. */
const ARROW = 5;
/** How many pixels an edge swings out to pass the components in its column. */
const SWING = 22;
/** Components that are at most this many pixels apart have no other component between them. */
const ADJACENT = 30;

/** @param {Flow} flow */
export function graph({ inlets, channels, sinks }) {
  const column = (/** @type {Part[]} */ parts) => parts.length > 0 && html("div.column", {}, ...parts.map(box));
  const rows = inlets.map(([source, ...guests]) => html("div.inlet", {}, column([source]), column(guests)));
  const hasGuests = inlets.some((inlet) => inlet.length > 1);
  return html(
    inlets.length > 1 || channels.length > 1 || sinks.length > 1 ? "div.graph.branches" : "div.graph",
    {},
    svg("svg.edges", { "aria-hidden": "true", "data-drawn-apart": "" }),
    rows.length > 0 && html(hasGuests ? "div.column.double" : "div.column", {}, ...rows),
    column(channels),
    column(sinks),
  );
}

/** @param {Part} part */
function box({ kind, name, detail, events, trouble, notes, fill, feeds }) {
  return html(
    `div.part.${kind}`,
    { "data-trouble": trouble },
    html("p.kind", {}, kind, trouble && html("b", {}, trouble === "stuck" ? "failing" : "problem")),
    html("p.name", { title: `${name} ${detail}` }, html("b", {}, name), " ", html("bdi", {}, detail)),
    html("p.rate", { title: `${events.total} in all` }, html("b", {}, events.rate), " /s"),
    facts(notes),
    fill !== null && bar(fill),
    feeds.length > 0 && html("p.feeds", {}, `feeds ${feeds.join(", ")}`),
  );
}

/** Draws the edges of a card that is on the page. @param {Element} card @param {Flow} flow */
export function connect(card, { inlets, channels, sinks }) {
  const canvas = /** @type {Element} */ (card.querySelector(".edges"));
  const [origin, boxes] = [canvas.getBoundingClientRect(), card.querySelectorAll(".part")];
  const parts = [...inlets.flat(), ...channels, ...sinks];
  const places = new Map(parts.map((part, index) => [part, boxes[index].getBoundingClientRect()]));
  /** @param {Part} from @param {Part[]} candidates */
  const edges = (from, candidates) =>
    candidates
      .filter((to) => from.feeds.includes(to.name))
      .map((to) => {
        const { line, head } = route(/** @type {DOMRect} */ (places.get(from)), /** @type {DOMRect} */ (places.get(to)));
        const tag = from.events.perSecond && to.isFed ? "g.moving" : "g";
        return svg(tag, {}, svg("path.line", { d: line }), svg("path.head", { d: head }));
      });
  const all = [
    ...inlets.flatMap((inlet) => inlet.flatMap((part, at) => edges(part, inlet[at + 1] ? [inlet[at + 1]] : channels))),
    ...channels.flatMap((channel) => edges(channel, sinks)),
  ];
  update(canvas, svg("g", { transform: `translate(${-origin.left} ${-origin.top})` }, ...all));
}

/**
 * Routes an edge to the right, or else straight down, or else down around the components in between.
 * @param {DOMRect} from @param {DOMRect} to
 */
function route(from, to) {
  const [start, end] = [from.top + from.height / 2, to.top + to.height / 2];
  const [tip, head] = [to.left - ARROW * 1.6, `M${to.left},${end} l${-ARROW * 1.6},${-ARROW} v${ARROW * 2} z`];
  if (to.left > from.right) {
    // The edge bends only in the last gap, so that it does not cut diagonally through a column on its way.
    const bend = Math.max(from.right, to.left - 64);
    const middle = (bend + tip) / 2;
    return { line: `M${from.right},${start} H${bend} C${middle},${start} ${middle},${end} ${tip},${end}`, head };
  }
  if (to.top - from.bottom <= ADJACENT) {
    const middle = to.left + to.width / 2;
    const down = `M${middle},${to.top} l${-ARROW},${-ARROW * 1.6} h${ARROW * 2} z`;
    return { line: `M${middle},${from.bottom} V${to.top - ARROW * 1.6}`, head: down };
  }
  const side = from.left - SWING;
  return { line: `M${from.left},${start} Q${side},${start} ${side},${start + 14} V${end - 14} Q${side},${end} ${tip},${end}`, head };
}
