// Elements are only ever built here, from nodes and text, so that a name cannot become markup.

export const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== null && value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat(2).filter((child) => child !== null && child !== undefined && child !== false));
  return element;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replaces an element's content. The keyboard's focus stays on the element with the same data-key. */
export function show(parent, ...children) {
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren();
  fill(parent, {}, children);
  if (key) (parent.querySelector(`[data-key="${CSS.escape(key)}"]`) ?? parent.closest("dialog"))?.focus({ preventScroll: true });
}

// toLocaleString would make such a formatter for every number.
export const count = new Intl.NumberFormat("en").format;
export const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;
export const fixed = (number, digits = 2) => (number === null || number === undefined ? "–" : number.toFixed(digits));
/** Rounded down, so that a score below a threshold never looks as if it reached it. */
export const floored = (score) => (Number(score.toFixed(2)) > score ? score - 0.005 : score).toFixed(2);
export const percent = (fraction) => (fraction === null ? "–" : `${(100 * fraction).toFixed(1)}%`);
export const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;

/** Calls `actions[key]`, unless the user is typing or means a shortcut of the browser. */
export function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("select, input:not([type=checkbox], [type=range])");
    const isSliding = event.target.matches("[type=range]") && event.key.startsWith("Arrow");
    const isShortcut = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
    const isForDialog = target === document && document.querySelector("dialog[open]");
    if (event.defaultPrevented || isTyping || isSliding || isShortcut || isForDialog || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key](event);
  });
}
