// All are dark enough for white text.
const HUES = ["#1f62a8", "#b85c00", "#1e7a52", "#9a35a0", "#00757f", "#b8322a", "#5546d6", "#7a6200"];

export const byId = (id) => document.getElementById(id);

export const photoAddress = (item, name) => `photo?${new URLSearchParams({ id: item.id, name })}`;

// Children that are strings become text nodes, so users' text is never read as markup.
export const element = (tag, ...rest) => filled(document.createElement(tag), ...rest);

export const shape = (tag, ...rest) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), ...rest);

function filled(node, { hue, onclick, ...attributes } = {}, ...children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  if (hue !== undefined) node.style.setProperty("--hue", HUES[hue % HUES.length]);
  if (onclick) node.addEventListener("click", onclick);
  node.append(...children);
  return node;
}

// Whoever works with the Tab key keeps their place.
export function refill(parent, children) {
  const buttons = () => [...parent.querySelectorAll("button")];
  const place = buttons().findIndex((button) => button.matches(":focus-visible"));
  parent.replaceChildren(...children);
  buttons()[place]?.focus();
}
