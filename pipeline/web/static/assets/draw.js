// Elements are built from nodes and text only. No string is ever parsed as markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const tip = (text) => svg("title", {}, text);
export const empty = (text) => html("p", { class: "empty" }, text);
export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
export const number = (value) => (value + 0).toLocaleString("en", { maximumFractionDigits: 1 });
export const brief = (value) =>
  value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
export const clip = (text, length) =>
  text.length > length ? `${text.slice(0, length - 1)}…` : text;

export function duration(seconds) {
  const units = [
    ["d", 86400],
    ["h", 3600],
    ["min", 60],
  ];
  const [unit, size] = units.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.round(seconds / size)} ${unit}`;
}

export class Panel {
  constructor(id) {
    this.section = document.getElementById(id);
    this.body = this.section.querySelector(".body");
  }

  get size() {
    return { width: this.body.clientWidth, height: this.body.clientHeight };
  }

  show(...children) {
    this.body.replaceChildren(...children.flat().filter(Boolean));
  }

  caption(text) {
    this.section.querySelector("small").textContent = text;
  }

  nav(children) {
    this.section.querySelector("nav").replaceChildren(...children);
  }

  // Offer a tab for each item, and draw the one that the user chose, else the most pressing one.
  tabs(items, name, trouble, draw) {
    const worst = items.reduce((one, other) => (trouble(other) > trouble(one) ? other : one));
    const shown = items.find((item) => name(item) === this.chosen) ?? worst;
    const tab = (item) => {
      const onclick = () => {
        this.chosen = name(item);
        this.tabs(items, name, trouble, draw);
      };
      const mark = trouble(item) > 0 && html("span", { class: "degraded" }, " ●");
      return html("button", { "aria-pressed": item === shown, onclick }, name(item), mark);
    };
    this.nav(items.map(tab));
    draw(shown);
  }
}

// The largest square cells, up to `most` wide, of which `count` fit into a box.
export function cells(count, width, height, most) {
  for (let step = most; ; step *= 0.95) {
    const columns = Math.max(1, Math.min(count, Math.floor(width / step)));
    const rows = Math.ceil(count / columns);
    if (rows * step <= height || step < 2) {
      const at = (index) => [(index % columns) * step, Math.floor(index / columns) * step];
      return { step, side: step * 0.82, width: columns * step, height: rows * step, at };
    }
  }
}
