// A fabric in tiers, hosts at the bottom. A small one shows every switch by name. A large one
// gathers neighbours into blocks and their cables into bands, and draws only faults one by one.

import { cells, clip, empty, number, Panel, svg, tip } from "./draw.js";
import { severity } from "./state.js";

const panel = new Panel("fabric");
const MOST_BLOCKS = 12;
const MOST_HALOS = 40;
const NAMED_FAULTS = 6;

// The switches of one tier, as runs that keep each pod together where there is room.
function runs(members) {
  if (members.length <= MOST_BLOCKS) return members.map((member) => [member]);
  const usual = Math.ceil(members.length / MOST_BLOCKS);
  const found = [];
  for (const member of members) {
    const run = found.at(-1) ?? [];
    const room = run.at(-1)?.group === member.group ? 2 * usual : usual;
    if (run.length && run.length < room) run.push(member);
    else found.push([member]);
  }
  return found;
}

// Give each member a square in a box that is centred on x, and return the box.
function block(members, x, y, width, height, most) {
  const grid = cells(members.length, width - 8, height - 8, most);
  const box = {
    x: x - grid.width / 2 - 3,
    y,
    width: grid.width + 5,
    height: grid.height + 5,
    members,
  };
  members.forEach((member, index) => {
    const [right, down] = grid.at(index);
    Object.assign(member, { x: box.x + 4 + right, y: y + 4 + down, side: grid.side, box });
  });
  return box;
}

function lay(switches, hosts, { width, height }) {
  const levels = [...new Set(switches.map((one) => one.level))].sort((one, other) => other - one);
  const floor = height * (hosts.length > 100 ? 0.72 : 0.8);
  const pitch = (floor - 70) / Math.max(1, levels.length - 1);
  const boxes = levels.flatMap((level, tier) => {
    const tierRuns = runs(switches.filter((one) => one.level === level));
    const room = width / tierRuns.length;
    return tierRuns.map((run, at) => {
      const box = block(
        run,
        (at + 0.5) * room,
        18 + tier * pitch,
        room - 6,
        Math.min(48, pitch * 0.5),
        run.length > 1 ? 12 : 28,
      );
      return Object.assign(box, { room, top: tier === 0 });
    });
  });
  // Hosts have a tier of their own, since one may hang on many leaves.
  const first = (host) => switches[host.switches[0]].box;
  const homes = boxes.map((box) => [box, hosts.filter((host) => first(host) === box)]);
  const used = homes.filter(([, members]) => members.length);
  const spare = width - 24 * used.length;
  const depth = height - floor - 44;
  const { step } = cells(hosts.length, spare, depth - 8, 22);
  let x = 0;
  const pens = used.map(([home, members]) => {
    const room = 24 + (spare * members.length) / hosts.length;
    x += room;
    const pen = block(members, x - room / 2, floor + 24, room - 6, depth, step);
    return Object.assign(pen, { home });
  });
  return { boxes, pens };
}

const centre = (one) => [one.x + (one.side ?? one.width) / 2, one.y + (one.side ?? one.height) / 2];

function cable(one, other, attributes) {
  const [[x1, y1], [x2, y2]] = [centre(one), centre(other)];
  const bend = Math.abs(y1 - y2) < 10 ? y1 + 50 : (y1 + y2) / 2;
  return svg("path", { d: `M${x1} ${y1}C${x1} ${bend} ${x2} ${bend} ${x2} ${y2}`, ...attributes });
}

function bands(trunks, switches, boxes) {
  const counts = new Map();
  boxes.forEach((box, index) => (box.index = index));
  for (const [one, other, cables] of trunks) {
    const pair = switches[one].box.index * boxes.length + switches[other].box.index;
    counts.set(pair, (counts.get(pair) ?? 0) + cables);
  }
  const most = Math.max(...counts.values());
  const opacity = Math.min(0.6, 4 / Math.sqrt(counts.size));
  return [...counts].map(([pair, cables]) => {
    const look = { class: "cable", "stroke-width": 0.6 + (1.6 * cables) / most, opacity };
    return cable(boxes[Math.floor(pair / boxes.length)], boxes[pair % boxes.length], look);
  });
}

const square = ({ x, y, side }, look, text) =>
  svg("rect", { class: `cell ${look}`, x, y, width: side, height: side, rx: side / 6 }, tip(text));

function halo(member, look, name, width, named) {
  const [cx, cy] = centre(member);
  const r = member.side * 0.7 + 4;
  const x = Math.min(Math.max(cx, 60), width - 60);
  const y = member.box.y + member.box.height + 16;
  const free =
    named.length < NAMED_FAULTS &&
    named.every(([x0, y0]) => Math.abs(x - x0) > 120 || Math.abs(y - y0) > 14);
  if (name && free) named.push([x, y]);
  return [
    svg("circle", { class: `halo ${look}`, cx, cy, r }),
    name &&
      free &&
      svg("text", { class: `named ${look}`, x, y, "text-anchor": "middle" }, clip(name, 18)),
  ];
}

function label(box) {
  const [{ name }, ...more] = box.members;
  const y = box.top ? box.y - 6 : box.y + box.height + 14;
  const place = { class: "named dim", x: centre(box)[0], y, "text-anchor": "middle" };
  return !more.length && svg("text", place, clip(name, Math.floor(box.room / 8)));
}

function draw({ switches, trunks, hosts, faults }) {
  const { width, height } = panel.size;
  const counts = [
    [switches, "switches"],
    [hosts, "hosts"],
    [faults, faults.length === 1 ? "fault" : "faults"],
  ];
  panel.caption(counts.map(([list, name]) => `${number(list.length)} ${name}`).join(" · "));
  const { boxes, pens } = lay(switches, hosts, panel.size);

  const hurt = new Map();
  const broken = faults.map(({ kind, summary, switches: ends }) => {
    const look = kind.startsWith("link") ? "degraded" : severity(kind);
    if (kind.includes("host")) return false; // the host itself shows it
    for (const end of ends) hurt.set(switches[end], { look, summary });
    const dashed = {
      class: `cable ${severity(kind)}`,
      "stroke-width": 2.5,
      "stroke-dasharray": "6 4",
    };
    return (
      kind.startsWith("link") &&
      ends.length === 2 &&
      cable(...ends.map((end) => switches[end]), dashed)
    );
  });
  const unwell = ["down", "degraded"]
    .map((status) => hosts.filter((host) => host.status === status))
    .filter((some) => some.length <= MOST_HALOS)
    .flat();
  const named = [];
  const frames = [...boxes, ...pens].map(({ x, y, width, height }) =>
    svg("rect", { class: "block", x, y, width, height, rx: 5 }),
  );
  panel.show(
    svg(
      "svg",
      { width, height },
      bands(trunks, switches, boxes),
      pens.map((pen) => cable(pen.home, pen, { class: "cable", "stroke-width": 2, opacity: 0.6 })),
      frames,
      switches.map((one) => {
        const fault = hurt.get(one);
        return square(
          one,
          fault?.look ?? "switch",
          fault ? `${one.name}\n${fault.summary}` : one.name,
        );
      }),
      hosts.map((host) => square(host, host.status, `${host.host}: ${host.status}`)),
      broken,
      boxes.map(label),
      unwell.map((host) => halo(host, host.status, host.host, width, named)),
      [...hurt]
        .filter(([one]) => one.box.members.length > 1)
        .slice(0, MOST_HALOS)
        .map(([one, { look }]) => halo(one, look, one.name, width, named)),
    ),
  );
}

export function drawFabrics(fabrics) {
  if (!fabrics.length) return panel.show(empty("No fabric yet. Ingest an ibnetdiscover dump."));
  const worst = ({ faults }) =>
    faults.length + 1000 * faults.some(({ kind }) => severity(kind) === "down");
  panel.tabs(fabrics, (one) => one.fabric, worst, draw);
}
