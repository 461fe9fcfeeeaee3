// Describes a screen as plain objects, and changes the document to match. Elements that stay are kept, and
// with them the focus and whatever is being typed. Text only ever becomes a text node, so markup stays text.

const PROPERTIES = ["value", "checked", "selected"];
const drawn = new WeakMap(); // by node: its identity among its siblings, and its attributes

// A child is an element, a text, a list of those, or a falsy value for nothing.
export function element(tag, attributes = {}, ...children) {
  return { tag, attributes, children: children.flat(Infinity) };
}

export function render(parent, children) {
  const focused = document.activeElement;
  renderChildren(parent, children);
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

// A child is the same as before if it has the same `key`, or else the same place.
function renderChildren(parent, children) {
  const unused = new Map([...parent.childNodes].map((node) => [drawn.get(node)?.identity ?? node, node]));
  const nodes = [];
  children.forEach((child, place) => {
    if (!child) return;
    const key = child.attributes?.key;
    const identity = `${child.tag} ${key == null ? place : `key ${key}`}`;
    nodes.push(renderNode(unused.get(identity), child, identity));
    unused.delete(identity);
  });
  for (const node of unused.values()) node.remove();
  nodes.forEach((node, place) => {
    if (parent.childNodes[place] !== node) parent.insertBefore(node, parent.childNodes[place] ?? null);
  });
}

function renderNode(node, child, identity) {
  if (child.tag) {
    node ??= document.createElement(child.tag);
    const before = drawn.get(node)?.attributes ?? {};
    for (const name of Object.keys({ ...before, ...child.attributes })) {
      if (before[name] !== child.attributes[name]) setAttribute(node, name, child.attributes[name]);
    }
    renderChildren(node, child.children);
  } else {
    node ??= document.createTextNode("");
    if (node.data !== String(child)) node.data = child;
  }
  drawn.set(node, { identity, attributes: child.attributes });
  return node;
}

function setAttribute(node, name, value) {
  if (name === "key") return;
  if (name === "value" && node.tagName === "INPUT" && node.value === value) return; // keep the caret
  // A handler's result is dropped, since `false` would cancel the event.
  if (name.startsWith("on")) node[name] = value && ((event) => void value(event));
  else if (PROPERTIES.includes(name)) node[name] = value;
  else if (name.startsWith("--")) node.style.setProperty(name, value);
  else if (value == null) node.removeAttribute(name);
  else node.setAttribute(name, value);
}
