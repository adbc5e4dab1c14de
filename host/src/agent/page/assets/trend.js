// The rates of reading and writing since the page was opened, as a chart.

import { html, svg } from "./dom.js";

/** The chart's span grows from the shortest to the longest, in milliseconds. */
const SHORTEST = 30_000;
const LONGEST = 300_000;
/** A gap of more milliseconds than this between readings is left blank. */
const GAP = 10_000;

/** @typedef {{at: number, read: number, written: number}} Point */
/** @type {Point[]} */
let points = [];

/** @param {Overview} overview */
export function record({ read, written }) {
  const at = performance.now();
  points = points.filter((point) => at - point.at <= LONGEST);
  if (read.perSecond === null || written.perSecond === null) return;
  points.push({ at, read: read.perSecond, written: written.perSecond });
}

export function trend() {
  const now = points.at(-1)?.at ?? 0;
  const span = Math.max(SHORTEST, now - (points[0]?.at ?? 0));
  const top = roundUp(Math.max(1, ...points.flatMap((point) => [point.read, point.written])));
  const x = (/** @type {Point} */ point) => (100 - ((now - point.at) / span) * 100).toFixed(2);
  /** @param {Point[]} run @param {"read" | "written"} series */
  const line = (run, series) => run.map((point) => `${x(point)},${(100 - (point[series] / top) * 100).toFixed(1)}`);
  const shapes = runs().flatMap((run) => [
    svg("path.area", { d: `M${x(run[0])},100 L${line(run, "written").join(" ")} V100 Z` }),
    svg("polyline.written", { points: line(run, "written").join(" ") }),
    svg("polyline.read", { points: line(run, "read").join(" ") }),
  ]);
  const time = span < 120_000 ? `${Math.round(span / 1000)} s` : `${Math.round(span / 60_000)} min`;
  const label = `Events read and written a second, over the last ${time}`;
  return html(
    "figure.trend",
    {},
    html("figcaption", {}, html("span", {}, `${top.toLocaleString("en")} /s`), html("span", {}, `last ${time}`)),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label }, ...shapes),
  );
}

/** Splits the points at each gap. */
function runs() {
  const starts = points.flatMap((point, index) => (index === 0 || point.at - points[index - 1].at > GAP ? [index] : []));
  return starts.map((start, index) => points.slice(start, starts[index + 1]));
}

/** Rounds up to one significant digit. @param {number} rate */
function roundUp(rate) {
  const unit = 10 ** Math.floor(Math.log10(rate));
  return Math.ceil(rate / unit) * unit;
}
