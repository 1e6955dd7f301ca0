// Building and updating elements. Text only ever becomes text nodes, so a name shows as it was typed.

/** An element from "tag.class.class", optional attributes, and children. `on…` listens; `css` sets properties. */
export function h(spec, ...rest) {
  return build((tag) => document.createElement(tag || "div"), spec, rest);
}

export function svg(spec, ...rest) {
  return build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), spec, rest);
}

function build(create, spec, rest) {
  const [tag, ...classes] = spec.split(".");
  const node = create(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  if (classes.length) node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (!present(value)) continue;
    if (name === "css") style(node, value);
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, rest);
}

const present = (value) => value !== null && value !== undefined && value !== false;

export function style(node, properties) {
  for (const [name, value] of Object.entries(properties)) node.style.setProperty(name, value);
}

/** Replace a node's children. Lists are flattened, and `false`, `null` and `undefined` are left out. */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(present));
  return node;
}

const keys = new WeakMap();
const controlsOf = (node) => [...node.querySelectorAll("a, button, input, select, summary")];

/** Show `items` in `parent`, rebuilding only those whose key changed, so pictures do not flicker and focus stays. */
export function sync(parent, items, make, keyOf = JSON.stringify) {
  const focused = controlsOf(parent).indexOf(document.activeElement);
  const old = new Map([...parent.children].map((node) => [keys.get(node), node]));
  const nodes = items.map((item) => {
    const key = keyOf(item);
    const node = old.get(key) ?? make(item);
    old.delete(key);
    keys.set(node, key);
    return node;
  });
  for (const node of [...parent.childNodes]) if (!nodes.includes(node)) node.remove();
  nodes.forEach((node, place) => parent.children[place] === node || parent.insertBefore(node, parent.children[place]));
  if (focused >= 0 && !parent.contains(document.activeElement)) {
    const controls = controlsOf(parent);
    controls[Math.min(focused, controls.length - 1)]?.focus({ preventScroll: true });
  }
}

/** `sync` for one value, or for none if it is missing. */
export function show(parent, value, make) {
  sync(parent, value ? [value] : [], make);
}
