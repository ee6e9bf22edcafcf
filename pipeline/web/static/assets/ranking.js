import { ask } from "./api.js";
import { duration, empty, html, number, Panel } from "./draw.js";

const panel = new Panel("ranking");
const form = panel.section.querySelector("form");
let standing = [];
let tried = "";

function evidence(row) {
  const percent = (share) => `${number(100 * share)}%`;
  const wordings = {
    wait_bound_s: (bound) => `9 in 10 start within ${duration(bound)}`,
    healthy_share: (share) => `${percent(share)} of hosts healthy`,
    failure_rate: (rate) => `${percent(rate)} of jobs fail`,
    rtt_us: (us) => `${number(us)}\u00a0µs`,
  };
  const known = Object.entries(wordings).filter(([key]) => row[key] !== null);
  return known.map(([key, word]) => word(row[key])).join(" · ");
}

function item(row, place) {
  const matched = row.rank !== null;
  const hurt = row.hosts_down || row.hosts_degraded;
  return html(
    "div",
    { class: `item ${matched ? (place ? "" : "best") : "dim"}` },
    html(
      "div",
      { class: "row" },
      html("span", { class: "place" }, matched ? place + 1 : "–"),
      html("strong", {}, row.node ? `${row.node}: ${row.ce}` : row.ce),
      html("span", {}, matched ? number(row.rank) : "excluded"),
    ),
    (tried || !matched) && html("p", {}, row.reason),
    matched && html("p", { class: hurt ? "degraded" : "" }, row.estimate),
    matched && html("p", { class: "dim" }, evidence(row)),
    row.hints.map((hint) => html("p", { class: "degraded" }, hint)),
  );
}

async function draw() {
  const jdl = tried;
  panel.caption(jdl ? "your JDL" : "rank is minus the seconds until it starts");
  try {
    const rows = jdl ? await (await ask("rank?limit=50", { jdl, explain: true })).json() : standing;
    if (jdl !== tried) return;
    panel.show(
      rows.length ? rows.map(item) : empty("No CE yet. List hosts, or ingest an LDIF file."),
    );
  } catch (error) {
    panel.show(html("p", { class: "error" }, error.message));
  }
}

form.onsubmit = (event) => {
  event.preventDefault();
  tried = form.jdl.value.trim();
  draw();
};
form.onreset = () => {
  tried = "";
  draw();
};

export function drawRanking(rows) {
  standing = rows;
  draw();
}
