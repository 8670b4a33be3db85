// Building and updating the page. Strings only ever become text nodes, so log text cannot become markup.

const SVG_TAGS = new Set(["svg", "path"]);

/** h("a.tile.fatal", { href }, ...children). The attributes may be left out; falsy children are skipped. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.setAttribute("class", classes.join(" ").trim());
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const name in attributes) {
    const value = attributes[name];
    if (value !== false && value != null) setAttribute(element, name, value === true ? "" : value);
  }
  for (const child of rest.flat(Infinity)) if (child) element.append(child);
  return element;
}

function setAttribute(element, name, value) {
  // The content security policy forbids the style attribute, but not the style object.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** Make `live` look like `fresh` with as few changes as possible, so that focus, scroll and typing survive. */
export function patch(live, fresh) {
  const focused = document.activeElement;
  const heirs = live.contains(focused) ? [focused, focused.closest("[data-arrows]"), live] : [];
  const identity = keyOf(focused);
  patchChildren(live, fresh);
  // What had focus may have moved to another part of the page. If it is gone, its group takes over.
  if (heirs.length && !focused.isConnected) heirs.splice(1, 0, findByKey(live, identity));
  heirs.find((heir) => heir?.isConnected)?.focus({ preventScroll: true });
}

/** An element is only ever reused for the same thing: the same key, or else the same link or field. */
export function keyOf(node) {
  const key =
    node.getAttribute && (node.getAttribute("data-key") ?? node.getAttribute("href") ?? node.getAttribute("name"));
  return `${node.nodeName} ${key ?? ""}`;
}

export const findByKey = (root, key) =>
  [...root.querySelectorAll("a, input, select")].find((each) => keyOf(each) === key);

function patchChildren(live, fresh) {
  const spare = Map.groupBy(live.childNodes, keyOf);
  const wanted = [...fresh.childNodes].map((node) => {
    const old = spare.get(keyOf(node))?.shift();
    if (old && !old.isEqualNode(node)) patchNode(old, node);
    return old ?? node;
  });
  for (const nodes of spare.values()) nodes.forEach((node) => node.remove());
  let next = live.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else live.insertBefore(node, next);
  }
}

function patchNode(live, fresh) {
  if (live.nodeType === Node.TEXT_NODE) {
    live.data = fresh.data;
    return;
  }
  for (const name of live.getAttributeNames()) {
    // `open` is the reader's own choice.
    if (name !== "open" && !fresh.hasAttribute(name)) live.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (live.getAttribute(name) !== value) setAttribute(live, name, value);
  }
  patchChildren(live, fresh);
}
