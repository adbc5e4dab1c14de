// Creates and updates elements. A string only ever becomes a text node or an attribute's value, never markup.

/** @typedef {Element | string | null | false} Child */
/** @typedef {Record<string, string | number | null>} Attributes */

/** @param {string} tag A tag and classes, like `p.note`. @param {Attributes} attributes @param {Child[]} children */
export function html(tag, attributes = {}, ...children) {
  return make("http://www.w3.org/1999/xhtml", tag, attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes = {}, ...children) {
  return make("http://www.w3.org/2000/svg", tag, attributes, children);
}

/** @param {string} namespace @param {string} tag @param {Attributes} attributes @param {Child[]} children */
function make(namespace, tag, attributes, children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElementNS(namespace, name);
  if (classes.length > 0) element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (value !== null) element.setAttribute(key, String(value));
  }
  element.append(...present(children));
  return element;
}

/** @param {Child[]} children */
function present(children) {
  return children.flatMap((child) => (child ? [typeof child === "string" ? new Text(child) : child] : []));
}

/**
 * Gives an element these children with as few changes as possible, so that focus, selected text and opened
 * sections survive each update.
 * @param {Element} parent @param {Child[]} children
 */
export function update(parent, ...children) {
  patchChildren(parent, present(children));
}

/** @param {Node} parent @param {Node[]} wanted */
function patchChildren(parent, wanted) {
  const old = [...parent.childNodes];
  old.slice(wanted.length).forEach((node) => node.remove());
  wanted.forEach((node, index) => (index < old.length ? patch(old[index], node) : parent.appendChild(node)));
}

/** @param {ChildNode} old @param {Node} wanted */
function patch(old, wanted) {
  if (old.nodeName !== wanted.nodeName) {
    old.replaceWith(wanted);
  } else if (old instanceof Element && wanted instanceof Element) {
    for (const name of old.getAttributeNames()) {
      if (!wanted.hasAttribute(name) && name !== "open") old.removeAttribute(name);
    }
    for (const { name, value } of wanted.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    if (!old.hasAttribute("data-drawn-apart")) patchChildren(old, [...wanted.childNodes]);
  } else if (old.nodeValue !== wanted.nodeValue) {
    old.nodeValue = wanted.nodeValue;
  }
}

/** Makes a row of short facts. @param {string[]} notes */
export function facts(notes) {
  return html("ul.facts", {}, ...notes.map((note) => html("li", {}, note)));
}

/** Shows the first few items, and folds the rest away. @param {Element[]} items @param {number} few */
export function firstOf(items, few) {
  const rest = items.slice(few);
  if (rest.length < 2) return items;
  return [...items.slice(0, few), html("details.more", {}, html("summary", {}, `${rest.length} more`), ...rest)];
}

/** @param {number} length The share of the full width, from 0 to 1. */
export function bar(length) {
  const width = `${(length > 0 ? Math.max(length * 100, 1) : 0).toFixed(1)}%`;
  return svg("svg.bar", { "aria-hidden": "true" }, svg("rect", { width, height: "100%", rx: 2 }));
}
