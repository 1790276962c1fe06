// Building and updating the page. Whatever is not an element becomes a text
// node, so nothing that a client wrote can be taken for markup.

/** @typedef {Node | string | number | false | null | undefined | Child[]} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

const svgTags = new Set(['svg', 'g', 'path', 'rect', 'line', 'text', 'pattern', 'defs', 'title']);

/**
 * Spells out the characters that would hide text or reorder what surrounds it.
 * @param {string} text
 * @returns {string}
 */
function visible(text) {
  return text.replace(/[^\P{Cc}\n\t]|\p{Bidi_Control}/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/**
 * @param {string} selector a tag, then any classes: "div.card.wide"
 * @param {...(Attributes | Child)} parts attributes, if any, come first
 * @returns {Element}
 */
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split('.');
  const element = svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  element.classList.add(...classes);
  const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, value === true ? '' : String(value));
  }
  for (const child of parts.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (child || child === 0) element.append(visible(String(child)));
  }
  return element;
}

/** Has the page drawn again from its last data, for a page with state of its own. */
export function redraw() {
  queueMicrotask(() => document.dispatchEvent(new Event('redraw')));
}

/**
 * Makes one element's children like another's. It keeps the nodes that it can,
 * so that focus, selection and half-typed text outlive a refresh. An element
 * with an id also outlives others coming and going before it.
 * @param {Node} live
 * @param {Node} wanted
 */
export function patch(live, wanted) {
  const children = [...wanted.childNodes];
  const ids = new Set(children.map((want) => want.id));
  const had = new Map([...live.childNodes].map((have) => [have.id, have]));
  children.forEach((want, i) => {
    const kept = want.id && had.get(want.id);
    had.delete(want.id);
    while (kept?.parentNode === live && live.childNodes[i] !== kept) live.childNodes[i].remove();
    const have = live.childNodes[i];
    if (!have || (have.id && have.id !== want.id && ids.has(have.id))) {
      live.insertBefore(want, have ?? null);
    } else if (have.nodeName !== want.nodeName || have.id !== want.id) {
      have.replaceWith(want);
    } else if (have instanceof Element) {
      copyAttributes(have, want);
      if (!have.matches('pre') || !have.isEqualNode(want)) patch(have, want);
    } else if (have.nodeValue !== want.nodeValue) {
      have.nodeValue = want.nodeValue;
    }
  });
  while (live.childNodes.length > children.length) live.lastChild.remove();
}

/**
 * @param {Element} have
 * @param {Element} want
 */
function copyAttributes(have, want) {
  for (const name of have.getAttributeNames()) {
    if (!want.hasAttribute(name) && name !== 'open') have.removeAttribute(name);
  }
  for (const { name, value } of want.attributes) {
    if (have.getAttribute(name) !== value) have.setAttribute(name, value);
  }
  if (have.matches('input, select') && have !== document.activeElement) {
    have.value = want.value;
    have.checked = want.checked;
  }
}
