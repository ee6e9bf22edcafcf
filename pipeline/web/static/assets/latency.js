import { clip, empty, number, Panel, svg, tip } from "./draw.js";

const panel = new Panel("latency");
const SLOW = 1.5;
// Colours stand for multiples of the median, so that a sound network looks calm.
const SCALE = [
  [0.7, [20, 48, 84]],
  [1, [36, 104, 150]],
  [1.3, [76, 190, 200]],
  [1.7, [242, 177, 52]],
  [3, [255, 93, 98]],
];

function colour(ratio) {
  const upper = SCALE.findIndex(([stop]) => stop >= ratio);
  if (upper <= 0) return `rgb(${SCALE.at(upper)[1]})`;
  const [[from, low], [to, high]] = [SCALE[upper - 1], SCALE[upper]];
  return `rgb(${low.map((part, at) => part + ((high[at] - part) * (ratio - from)) / (to - from))})`;
}

function median(values) {
  const known = values.filter((value) => value !== null).sort((one, other) => one - other);
  return known[known.length >> 1] ?? 0;
}

const slowRows = ({ values }) => {
  const usual = median(values.flat());
  return values.flatMap((row, index) => (median(row) > SLOW * usual ? [index] : []));
};

function draw(map) {
  const { hosts, values } = map;
  const { width, height } = panel.size;
  const usual = median(values.flat());
  const side = Math.max(40, Math.min(width - 84, height - 24));
  const [left, step] = [(width - side + 84) / 2, side / hosts.length];
  const squares = values.map((row, from) =>
    row.map((us, to) => {
      const box = { x: left + to * step, y: from * step, width: step * 0.94, height: step * 0.94 };
      const text = () => tip(`${hosts[from]} to ${hosts[to]}: ${number(us)} µs`);
      return us !== null && svg("rect", { ...box, fill: colour(us / usual) }, text());
    }),
  );
  const slow = slowRows(map);
  const labelled = [];
  for (const index of [...slow, ...hosts.keys()]) {
    if (labelled.every((other) => Math.abs(other - index) * step >= 22)) labelled.push(index);
  }
  const labels = labelled.map((index) => {
    const place = { x: left - 6, y: Math.max(10, (index + 0.5) * step + 4), "text-anchor": "end" };
    const look = slow.includes(index) ? "named degraded" : "";
    return svg("text", { ...place, class: look }, clip(hosts[index], 11));
  });
  const caption = [`median ${number(usual)} µs`, map.tool, map.transport]
    .filter(Boolean)
    .join(" · ");
  const below = svg("text", { x: left, y: side + 18 }, caption);
  panel.show(svg("svg", { width, height }, squares, labels, below));
}

export function drawLatency(maps) {
  if (!maps.length) return panel.show(empty("No round trips yet. See gridtide nettest."));
  panel.tabs(
    maps,
    (map) => map.cluster,
    (map) => slowRows(map).length,
    draw,
  );
}
