// The module's entry point. It implements the world "interceptor" of wit/interceptor.wit with the class in guest.js.

import "./globals.js";
import Guest from "../guest.js";
import { log, SettingError, Settings } from "./weir.js";

/** @type {Guest & { close?: () => void }} */
let guest;

export const events = {
  /** @param {{ key: string, value: string }[]} pairs */
  configure(pairs) {
    const settings = new Settings(new Map(pairs.map(({ key, value }) => [key, value])));
    try {
      guest = new Guest(settings);
      settings.refuseTheRest();
    } catch (error) {
      throw error instanceof SettingError ? error.message : describe(error);
    }
    return { stateless: Boolean(guest.stateless) };
  },

  /** @param {{ headers: { name: string, value: string }[], body: Uint8Array }[]} batch */
  intercept(batch) {
    try {
      return batch.map(({ headers, body }) => {
        // The object has no prototype, so that a header may have any name, even "constructor".
        const byName = Object.create(null);
        headers.forEach(({ name, value }) => (byName[name] = value));
        const outcome = guest.intercept({ headers: byName, body });
        if (outcome?.tag === undefined) {
          throw new TypeError(`intercept returned ${outcome}, where an outcome such as weir.keep() is due`);
        }
        return outcome;
      });
    } catch (error) {
      log("error", describe(error));
      throw error;
    }
  },

  close() {
    guest.close?.();
  },
};

/** @param {unknown} error */
const describe = (error) => `${error} ${error instanceof Error ? error.stack : ""}`.replace(/\s+/g, " ").trim();
