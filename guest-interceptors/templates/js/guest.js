// Tidies a log: drops repeats, splits lines at "|", and notes each line's length.

import * as weir from "./weir/weir.js";

const [HASH, BAR] = weir.encode("#|");

export default class Guest {
  /** Set this to true if no outcome depends on earlier events. The agent then runs an instance on each core. */
  stateless = false;

  /** @type {Uint8Array | null} */
  previous = null;

  /**
   * Reads the settings. A configured key that the constructor does not ask for is an error.
   * @param {weir.Settings} settings
   */
  constructor(settings) {
    this.header = settings.text("header", "length");
    this.maxLength = settings.integer("maxLength", 1 << 20);
    if (this.maxLength < 1) {
      throw new weir.SettingError("maxLength", "no event would pass", "write 1 or more");
    }
  }

  /**
   * Decides whether to keep, change, drop or reject one event. `weir.decode(event.body)` gives the body as text.
   * @param {weir.Event} event
   * @returns {weir.Outcome}
   */
  intercept({ headers, body }) {
    if (body.length > this.maxLength) {
      return weir.reject("longer than maxLength");
    }
    if (this.previous?.length === body.length && this.previous.every((byte, at) => byte === body[at])) {
      weir.count("repeats", 1);
      return weir.drop();
    }
    this.previous = body;
    if (body[0] === HASH) {
      return weir.keep();
    }
    if (body.includes(BAR)) {
      return weir.replace(split(body).map((part) => ({ headers, body: part })));
    }
    return weir.setHeaders({ [this.header]: String(body.length) });
  }
}

/**
 * @param {Uint8Array} body
 * @returns {Uint8Array[]}
 */
function split(body) {
  const parts = [];
  let start = 0;
  for (let end; (end = body.indexOf(BAR, start)) >= 0; start = end + 1) {
    parts.push(body.subarray(start, end));
  }
  return [...parts, body.subarray(start)];
}
