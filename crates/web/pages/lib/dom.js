// Making elements, and bringing a page up to date in place. A string only ever becomes a text node or an attribute.

/** @typedef {Node | string | number | null | undefined | false} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Content */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => unknown)>} Attributes */

const SVG_TAGS = new Set(["svg", "path"]);
const HANDLERS = /** @type {const} */ (["onclick", "oninput", "onsubmit", "onpointermove", "onpointerleave", "onkeydown"]);

/**
 * @param {string} selector A tag and its classes, such as "div.card.wide".
 * @param {Attributes} attributes
 * @param {Content[]} children
 */
export function h(selector, attributes = {}, ...children) {
  const [tag = "div", ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length > 0) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Reflect.set(element, name, value);
    // The content security policy allows styles to be set only this way.
    else if (name === "style") element.style.cssText = String(value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** @param {Content[]} content */
function nodes(content) {
  const present = content.flat(2).filter((leaf) => leaf != null && leaf !== false);
  return present.map((leaf) => (leaf instanceof Node ? leaf : new Text(String(leaf))));
}

/**
 * Keeps the elements that are there, and with them the focus, the selection and how far each is scrolled.
 * @param {Element} parent
 * @param {Content[]} content
 */
export function update(parent, ...content) {
  const [wanted, present] = [nodes(content), [...parent.childNodes]];
  wanted.forEach((node, index) => {
    const old = present[index];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName || keyOf(old) !== keyOf(node)) old.replaceWith(node);
    else if (isElement(old) && isElement(node)) updateElement(old, node);
    else if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
  });
  present.slice(wanted.length).forEach((old) => old.remove());
}

/** @param {Node} node */
function isElement(node) {
  return node instanceof HTMLElement || node instanceof SVGElement;
}

/** Elements with different keys never stand in for each other, so no button comes to mean another job. @param {Node} node */
function keyOf(node) {
  return isElement(node) ? node.dataset.key : undefined;
}

/**
 * @param {HTMLElement | SVGElement} old
 * @param {HTMLElement | SVGElement} element
 */
function updateElement(old, element) {
  for (const name of new Set([...old.getAttributeNames(), ...element.getAttributeNames()])) {
    const value = element.getAttribute(name);
    if (name === "style") old.style.cssText = element.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) Reflect.set(old, name, element[name]);
  if (old instanceof HTMLInputElement && old !== document.activeElement) old.value = old.defaultValue;
  if (!old.hasAttribute("data-own")) update(old, [...element.childNodes]);
}

/** @param {string} selector Of an element that index.html has. */
export function fixture(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}
