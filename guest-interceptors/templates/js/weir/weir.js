// The library for a JavaScript guest: the outcomes of an event, settings, and the agent's services. The contract behind
// the library is wit/interceptor.wit.

import host from "weir:interceptor/host@1.0.0";

/**
 * The guest's own copy of an event, which the guest may keep or change. Changes reach the agent only through `replace`.
 * @typedef {object} Event
 * @property {Record<string, string>} headers
 * @property {Uint8Array} body Any bytes, which need not be UTF-8.
 */

/**
 * What becomes of one event. Make an outcome with `keep`, `setHeaders`, `replace`, `drop` or `reject`.
 * @typedef {{ tag: string, val?: unknown }} Outcome
 */

/** Passes the event on as it arrived. @type {() => Outcome} */
export const keep = () => ({ tag: "keep" });

/**
 * Passes the event on with these headers set. The event keeps its other headers.
 * @type {(headers: Event["headers"]) => Outcome}
 */
export const setHeaders = (headers) => ({ tag: "set-headers", val: lowerHeaders(headers) });

/**
 * Replaces the event with these events. The new events have only the headers given here.
 * @type {(events: Event[]) => Outcome}
 */
export const replace = (events) => ({ tag: "replace", val: events.map(lowerEvent) });

/** Discards the event on purpose. @type {() => Outcome} */
export const drop = () => ({ tag: "discard" });

/** Sends the event to the dead letters. @type {(reason: string) => Outcome} */
export const reject = (reason) => ({ tag: "reject", val: lowerText(reason) });

/** Stops the guest from being used. The agent shows the problem, and any help, at the key's file and line. */
export class SettingError extends Error {
  /** @param {string} key @param {string} problem @param {string} [help] */
  constructor(key, problem, help) {
    super(help ? `${key}: ${problem}\nhelp: ${help}` : `${key}: ${problem}`);
  }
}

/** The keys under the interceptor's name. */
export class Settings {
  #values;
  /** @type {string[]} */
  #known = [];

  /** @param {Map<string, string>} values */
  constructor(values) {
    this.#values = values;
  }

  /** @param {string} key @param {string} fallback @returns {string} */
  text(key, fallback) {
    this.#known.push(key);
    return this.#values.get(key) ?? fallback;
  }

  /** @param {string} key @param {number} fallback @returns {number} */
  integer(key, fallback) {
    const text = this.text(key, String(fallback));
    if (!/^[+-]?\d+$/.test(text)) {
      throw new SettingError(key, `"${text}" is not a whole number`);
    }
    return Number(text);
  }

  /** Throws for any key that the guest's constructor did not ask for. The library calls this method. */
  refuseTheRest() {
    for (const key of this.#values.keys()) {
      if (!this.#known.includes(key)) {
        throw new SettingError(key, "no such setting", `the keys are: ${this.#known.join(", ")}`);
      }
    }
  }
}

/** Writes to the agent's log. @type {(level: "debug" | "info" | "warn" | "error", message: unknown) => void} */
export const log = (level, message) => host.log(level, lowerText(message));

/** Adds to a counter. Keep to a small, fixed set of names. @type {(name: string, amount: number) => void} */
export const count = (name, amount) => host.count(name, BigInt(amount));

/** Milliseconds since the epoch. @type {() => number} */
export const now = () => Number(host.now());

/** The name of the agent's zone. @type {() => string} */
export const timeZone = () => host.timeZone();

/** Seconds east of UTC in a zone at an instant. @type {(zone: string, epochSeconds: number) => number | null} */
export const utcOffset = (zone, epochSeconds) => host.utcOffset(zone, BigInt(Math.floor(epochSeconds))) ?? null;

/** 64 random bits. @type {() => bigint} */
export const random = () => host.random();

/** A fact about the agent: "name", "hostname", "fqdn" or "ip". @type {(key: string) => string | null} */
export const agentInfo = (key) => host.agentInfo(key) ?? null;

/** The file that the configuration grants with `wasm.data.<name>`. @type {(name: string) => Uint8Array | null} */
export const readData = (name) => host.readData(name) ?? null;

/** Matches a UTF-8 character of two to four bytes, or else one byte that is not ASCII. */
const BEYOND_ASCII =
  /[\xc2-\xdf][\x80-\xbf]|(?!\xe0[\x80-\x9f]|\xed[\xa0-\xbf])[\xe0-\xef][\x80-\xbf]{2}|(?!\xf0[\x80-\x8f]|\xf4[\x90-\xbf])[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g;

/**
 * Reads UTF-8, with U+FFFD for each bad byte. QuickJS has no TextDecoder.
 * @param {Uint8Array} bytes
 * @returns {string}
 */
export function decode(bytes) {
  const MOST_ARGUMENTS = 4096;
  let raw = "";
  for (let at = 0; at < bytes.length; at += MOST_ARGUMENTS) {
    raw += Reflect.apply(String.fromCharCode, null, bytes.subarray(at, at + MOST_ARGUMENTS));
  }
  return raw.replace(BEYOND_ASCII, (found) => (found.length === 1 ? "\ufffd" : decodeURIComponent(escape(found))));
}

/**
 * Writes UTF-8.
 * @param {string} text
 * @returns {Uint8Array}
 */
export function encode(text) {
  const raw = unescape(encodeURIComponent(lowerText(text)));
  const bytes = new Uint8Array(raw.length);
  for (let at = 0; at < raw.length; at++) {
    bytes[at] = raw.charCodeAt(at);
  }
  return bytes;
}

/** @param {unknown} value */
const lowerText = (value) => String(value).toWellFormed();

/** @param {Event["headers"]} headers */
const lowerHeaders = (headers) =>
  Object.entries(headers).map(([name, value]) => ({ name: lowerText(name), value: lowerText(value) }));

/** @param {Event} event */
function lowerEvent({ headers, body }) {
  if (!(body instanceof Uint8Array)) {
    throw new TypeError("a body is a Uint8Array, such as weir.encode(text) makes");
  }
  // The body is copied, since the guest may reuse its buffer for the next event.
  return { headers: lowerHeaders(headers), body: body.slice() };
}
