// Usage over time, budgets, and what is allocated on each host.

import { brief, cells, empty, html, number, Panel, sum, svg, tip } from "./draw.js";

const COLOURS = ["#4a86e8", "#4cc9d9", "#a78bfa", "#7fcf8e", "#e88ac0", "#d9c27a", "#7c8aa3"];
const usage = new Panel("usage");
const budgets = new Panel("budgets");
const hosts = new Panel("hosts");

export function drawUsage({ days, rows }) {
  if (!rows.length) return usage.show(empty("No jobs yet. Ingest an accounting log."));
  const clusters = [...new Set(rows.map((row) => row.cluster))].sort();
  const colour = (cluster) => COLOURS[clusters.indexOf(cluster) % COLOURS.length];
  const key = (name) =>
    html("span", {}, html("span", { style: { color: colour(name) } }, "■ "), name);
  usage.nav(clusters.map(key));

  const hours = (row) => (row.core_s ?? 0) / 3600;
  const stacks = days.map((day) => rows.filter((row) => row.day === day));
  const most = Math.max(1, ...stacks.map((stack) => sum(stack, hours)));
  const unit = 10 ** Math.floor(Math.log10(most)) / 5;
  const top = Math.ceil(most / unit) * unit;
  const { width, height } = usage.size;
  const [left, base] = [44, height - 20];
  const step = (width - left) / days.length;
  const y = (value) => base - (value / top) * (base - 8);

  const axis = [0, top / 2, top].map((value) => [
    svg("line", { class: "grid", x1: left, x2: width, y1: y(value), y2: y(value) }),
    svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, brief(value)),
  ]);
  const labelEvery = Math.ceil(110 / step);
  const bars = stacks.map((stack, index) => {
    const x = left + index * step;
    let below = 0;
    const parts = stack.map((row) => {
      below += hours(row);
      const box = { x: x + 1.5, y: y(below), width: step - 3, height: base - y(hours(row)) };
      const text = `${row.day}, ${row.cluster}: ${number(hours(row))} core-hours, ${row.jobs} jobs`;
      return svg("rect", { ...box, fill: colour(row.cluster) }, tip(text));
    });
    const labelled = index % labelEvery === 0 && x + 75 < width;
    return [parts, labelled && svg("text", { x, y: height - 4 }, days[index])];
  });
  usage.show(svg("svg", { width, height }, axis, bars));
}

function budget({ account, granted, used, reserved, left, runs_out }) {
  const share = (amount) => (granted ? amount / granted : 1);
  const look = left <= 0 ? "down" : share(used) >= 0.8 ? "degraded" : "";
  const piece = (amount) => html("i", { style: { width: `${100 * share(amount)}%` } });
  const outlook = left <= 0 ? "spent" : runs_out && `runs out on ${runs_out}`;
  return html(
    "div",
    {},
    html(
      "div",
      { class: "row" },
      html("strong", {}, account),
      html("span", { class: look }, `${Math.round(100 * share(used))}% of ${brief(granted)}`),
    ),
    html("div", { class: `bar ${look}` }, piece(used), piece(reserved)),
    html("p", { class: "dim" }, [`${brief(left)} left`, outlook].filter(Boolean).join(" · ")),
  );
}

export function drawBudgets(rows) {
  budgets.show(rows.length ? rows.map(budget) : empty("No budgets. See allocation.budgets."));
}

function cluster(name, members, step) {
  const width = hosts.size.width - 12;
  const grid = cells(members.length, width, Infinity, step);
  const squares = members.map(([host, status, cpu, ours, others, ids], index) => {
    const [x, y] = grid.at(index).map((place) => place + 1);
    const level = (cores, look) => {
      const height = grid.side * Math.min(1, cores / cpu);
      return (
        cores > 0 &&
        svg("rect", { class: look, x, y: y + grid.side - height, width: grid.side, height })
      );
    };
    return svg(
      "g",
      {},
      tip(`${host} (${status}): ${ours} of ${cpu} cores allocated\n${ids.join(", ")}`),
      svg("rect", { class: `slot ${status}`, x, y, width: grid.side, height: grid.side, rx: 1 }),
      level(ours + others, "others"),
      level(ours, "ours"),
    );
  });
  const [cores, taken] = [
    sum(members, (host) => host[2]),
    sum(members, (host) => host[3] + host[4]),
  ];
  return html(
    "div",
    { class: "item" },
    html(
      "div",
      { class: "row" },
      html("strong", {}, name),
      html("span", { class: "dim" }, `${number(taken)} of ${number(cores)} cores taken`),
    ),
    svg("svg", { width, height: grid.height + 2 }, squares),
  );
}

export function drawHosts(clusters) {
  if (!clusters.length) return hosts.show(empty("No hosts. List them under clusters."));
  const { width, height } = hosts.size;
  const count = sum(clusters, ([, members]) => members.length);
  const step = Math.max(4, cells(count, width - 12, height - 56 * clusters.length, 32).step);
  hosts.show(clusters.map(([name, members]) => cluster(name, members, step)));
}
