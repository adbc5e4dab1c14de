// Provides the globals that JavaScript code expects: a console that writes to the agent's log, and Math.random.

import { log, random } from "./weir.js";

// The build takes a snapshot of the engine's memory, so the engine's own generator would give every instance the same
// numbers.
Math.random = () => Number(random() >> 11n) / 2 ** 53;

/** @param {Parameters<typeof log>[0]} level */
function logAt(level) {
  /** @param {unknown} part */
  const show = (part) => (typeof part === "object" && !(part instanceof Error) ? JSON.stringify(part) : String(part));
  return (/** @type {unknown[]} */ ...parts) => log(level, parts.map(show).join(" "));
}

const [debug, info, warn, error] = [logAt("debug"), logAt("info"), logAt("warn"), logAt("error")];
globalThis.console = { debug, log: info, info, warn, error };
