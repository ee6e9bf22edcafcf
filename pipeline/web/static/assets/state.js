import { duration, empty, html, number, Panel, sum } from "./draw.js";

const alerts = new Panel("alerts");
const pipeline = new Panel("pipeline");

export const severity = (kind) =>
  /down|removed|unreachable|budget_100/.test(kind) ? "down" : "degraded";

function figures({ hosts, firing, parts }) {
  const having = (status) => sum(hosts, (row) => (row.status === status ? row.hosts : 0));
  const counts = [
    [`of ${number(sum(hosts, (row) => row.hosts))} hosts healthy`, having("healthy"), ""],
    ["degraded", having("degraded"), "degraded"],
    ["down", having("down"), "down"],
    [firing === 1 ? "alert" : "alerts", firing, "degraded"],
    ["events of lag", sum(parts, (part) => part.lag ?? 0), ""],
    ["dead letters", sum(parts, (part) => part.count ?? 0), "degraded"],
  ];
  return counts.map(([label, count, look]) =>
    html("div", {}, html("dt", {}, label), html("dd", { class: count ? look : "" }, number(count))),
  );
}

function alert({ kind, summary, since_ms }, timeZone) {
  const since = new Date(since_ms).toLocaleString("sv", { timeZone }).slice(0, 16);
  return html(
    "div",
    { class: `item ${severity(kind)}` },
    html("div", {}, summary),
    html("p", { class: "dim" }, `${kind.replaceAll("_", " ")} · since ${since}`),
  );
}

function part({ name, state, lag, age_s, detail }) {
  const look = { ok: "healthy", behind: "degraded", quiet: "degraded" }[state] ?? "down";
  const facts = [
    lag === null ? state : `lag ${number(lag)}`,
    age_s !== null && `${duration(age_s)} ago`,
  ];
  return [
    html(
      "div",
      { class: "row" },
      html("span", { class: look }, "●"),
      html("span", {}, name),
      html("span", { class: "dim" }, facts.filter(Boolean).join(" · ")),
    ),
    detail && html("p", { class: "error" }, detail),
  ];
}

export function drawState(state) {
  document.getElementById("figures").replaceChildren(...figures(state));
  const firing = state.alerts.map((one) => alert(one, state.timezone));
  alerts.show(firing.length ? firing : empty("Nothing is firing."));
  pipeline.show(
    state.parts.filter(({ kind }) => kind !== "dead_letters").flatMap(part),
    state.letters.map(({ origin, reason }) =>
      html("p", { class: "degraded" }, `Dead letter from ${origin}: ${reason}`),
    ),
  );
}
