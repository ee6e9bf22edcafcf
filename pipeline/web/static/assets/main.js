import { ask, Refusal } from "./api.js";
import { drawBudgets, drawHosts, drawUsage } from "./accounts.js";
import { drawFabrics } from "./fabric.js";
import { drawLatency } from "./latency.js";
import { drawRanking } from "./ranking.js";
import { drawState } from "./state.js";
import { html, Panel } from "./draw.js";

const POLL_MS = 2000;
const live = document.getElementById("live");

function connected(fault) {
  document.body.classList.toggle("lost", Boolean(fault));
  live.textContent = fault ? `not live: ${fault}` : "live";
}

// The server answers 304 until a panel's content changes, and only then is it drawn again.
async function follow(name, draw, onOutcome) {
  let tag, content;
  addEventListener("resize", () => tag && draw(content));
  for (;;) {
    try {
      const reply = await ask(`board/${name}`);
      if (reply.headers.get("ETag") !== tag) {
        draw((content = await reply.json()));
        tag = reply.headers.get("ETag");
      }
      onOutcome?.();
    } catch (error) {
      const refused = error instanceof Refusal;
      if (onOutcome) onOutcome(refused ? error.message : "gridtide does not answer");
      else if (refused) new Panel(name).show(html("p", { class: "error" }, error.message));
      else console.warn(error);
      tag = undefined;
    }
    await new Promise((wake) => setTimeout(wake, POLL_MS));
  }
}

follow("state", drawState, connected);
follow("ranking", drawRanking);
follow("fabric", drawFabrics);
follow("hosts", drawHosts);
follow("usage", drawUsage);
follow("budgets", drawBudgets);
follow("latency", drawLatency);
