// Follows a node's logs, and takes them up again when the stream ends.

import { request } from "./api.js";
import { find, messageOf } from "./dom.js";

const MOST_CHARACTERS = 300_000;
const PAUSE = 4000;

/** @param {HTMLElement} shown @param {string} text */
function append(shown, text) {
  const followsEnd = shown.scrollHeight - shown.scrollTop - shown.clientHeight < 30;
  shown.append(text);
  while (shown.childNodes.length > 1 && (shown.textContent ?? "").length > MOST_CHARACTERS) {
    shown.firstChild?.remove();
  }
  if (followsEnd) shown.scrollTop = shown.scrollHeight;
}

/** @param {HTMLElement} panel @param {string} source @param {AbortSignal} signal */
async function follow(panel, source, signal) {
  const [shown, status] = [find(HTMLElement, "pre", panel), find(HTMLElement, "[role=status]", panel)];
  shown.replaceChildren();
  status.textContent = "Asking the node…";
  while (!signal.aborted) {
    try {
      const response = await request("GET", `${panel.dataset.logs}&source=${source}`, { signal });
      const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
      shown.replaceChildren();
      status.textContent = "Following. Secrets that muster knows are masked.";
      for (let part = await reader?.read(); part?.value; part = await reader?.read()) {
        append(shown, part.value);
      }
      status.textContent = "The stream has ended. Asking again…";
    } catch (error) {
      if (!signal.aborted) status.textContent = messageOf(error);
    }
    await new Promise((resolve) => setTimeout(resolve, PAUSE));
  }
}

/** @param {HTMLElement} panel */
export function followLogs(panel) {
  const source = find(HTMLSelectElement, "select", panel);
  let current = new AbortController();
  // A browser has six connections to a site, so a hidden tab must not keep one.
  const restart = () => {
    current.abort();
    current = new AbortController();
    if (!document.hidden) follow(panel, source.value, current.signal);
  };
  source.addEventListener("change", restart);
  document.addEventListener("visibilitychange", restart);
  restart();
}
