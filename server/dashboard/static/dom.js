// Building and updating the page. Strings only ever become text nodes or attribute values.

/**
 * Makes an element from "tag.class.class". Attributes named on… are handlers, and those named --… are CSS variables.
 * @param {string} selector
 * @param {Record<string, string | number | boolean | undefined | ((event: any) => void)>} attributes
 * @param {Child[]} children
 */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Reflect.set(element, name, value);
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  append(element, children);
  return element;
}

/** @param {HTMLElement} parent @param {Child} child */
function append(parent, child) {
  if (Array.isArray(child)) child.forEach((each) => append(parent, each));
  else if (child instanceof Node) parent.append(child);
  else if (child || child === 0) parent.append(String(child));
}

const handlers = ["onclick", "oninput", "onsubmit"];

/**
 * Gives an element the children of another, touching only what differs: focus and selected text outlive a refresh.
 * @param {Node} shown @param {Node} wanted
 */
export function patch(shown, wanted) {
  const children = [...wanted.childNodes];
  children.forEach((next, i) => {
    const old = shown.childNodes[i];
    if (!old) {
      shown.appendChild(next);
    } else if (old.nodeName !== next.nodeName) {
      old.replaceWith(next);
    } else if (old instanceof HTMLElement && next instanceof HTMLElement) {
      copyAttributes(old, next);
      patch(old, next);
    } else if (old.nodeValue !== next.nodeValue) {
      old.nodeValue = next.nodeValue;
    }
  });
  while (shown.childNodes.length > children.length) shown.lastChild?.remove();
}

/** @param {HTMLElement} old @param {HTMLElement} next */
function copyAttributes(old, next) {
  for (const name of old.getAttributeNames()) {
    if (!next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    // The content security policy forbids setting the style attribute itself.
    if (name !== "style" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of next.style) old.style.setProperty(name, next.style.getPropertyValue(name));
  for (const name of handlers) Reflect.set(old, name, Reflect.get(next, name));
  if (old instanceof HTMLInputElement && next.hasAttribute("value") && old.value !== old.defaultValue) old.value = old.defaultValue;
}

/** Asks for the page to be drawn again. */
export const redraw = () => void dispatchEvent(new Event("redraw"));
