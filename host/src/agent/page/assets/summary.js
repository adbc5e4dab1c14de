// The top of the page: whether data is flowing, and if not, why.

import { firstOf, html } from "./dom.js";
import { trend } from "./trend.js";

const FEW_PROBLEMS = 3;

/** @param {string} headline @param {string | null} detail */
export function verdict(headline, detail) {
  return [html("h1", {}, html("span.sign", { "aria-hidden": "true" }), headline), detail && html("p", {}, detail)];
}

/** @param {Problem[]} all */
export function problems(all) {
  const items = all.map(({ isStuck, title, cause, help, effect }) =>
    html(
      "article.problem",
      { "data-health": isStuck ? "stuck" : "troubled" },
      html("h2", {}, title),
      html("p.cause", {}, cause),
      help && html("p.help", {}, html("b", {}, "What to do: "), help),
      html("p.effect", {}, effect),
    ),
  );
  return firstOf(items, FEW_PROBLEMS);
}

/** @param {Overview} overview */
export function totals({ read, written, dropped, rejected }) {
  const figures = [
    figure("read", "Read", read),
    figure("written", "Written", written),
    figure("dropped", "Dropped", dropped),
    figure("rejected", "Rejected", rejected),
  ];
  return [html("dl", {}, ...figures), trend()];
}

/** @param {string} name @param {string} label @param {Pace} pace */
function figure(name, label, { rate, total }) {
  return html(
    `div.${name}`,
    {},
    html("dt", {}, label),
    html("dd.rate", {}, html("b", {}, rate), " /s"),
    html("dd.total", {}, `${total} in all`),
  );
}
