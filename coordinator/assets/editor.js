// Edits a spec. Only the very text that was reviewed can be applied, and only over the revision it came from.

import { post, request } from "./api.js";
import { find, make, messageOf } from "./dom.js";
import { refresh } from "./live.js";

/**
 * @typedef {{ action: "add" | "change" | "remove", kind: string, name: string, detail: string,
 *   lines: string[] }} Change
 * @typedef {{ names: string[], newInPool?: string, restart: boolean, restartReasons: string[],
 *   leaves: boolean, waits?: string, changes: Change[] }} Group
 * @typedef {{ cluster: string, outcome: string, changes: Change[], nodes: Group[],
 *   warnings: { line: number, message: string }[] }} Difference
 */

const SIGNS = { add: "+", change: "~", remove: "-" };
const MOST_NAMES = 12;

/** @param {string} text */
function base64(text) {
  return btoa(Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join(""));
}

/** @param {string} text */
function line(text) {
  const sign = text.trimStart()[0];
  return make("div", sign === "+" ? "added" : sign === "-" ? "removed" : "", text);
}

/** @param {string} title @param {Change[]} changes @param {string} [waits] */
function section(title, changes, waits) {
  const lines = changes.flatMap(({ action, kind, name, detail, lines }) => [
    `${SIGNS[action]} ${`${kind} ${name}`.trimEnd()}${detail && `: ${detail}`}`,
    ...lines.map((text) => `    ${text}`),
  ]);
  if (waits) lines.unshift(`! waits: ${waits}`);
  return [make("h3", "", title), ...(lines.length ? [make("pre", "", ...lines.map(line))] : [])];
}

/** @param {Group} group */
function titleOf({ names, newInPool, restart, restartReasons, leaves }) {
  if (newInPool) return `A new node of pool ${newInPool}`;
  const more = names.length > MOST_NAMES ? ` and ${names.length - MOST_NAMES} more` : "";
  const milder = leaves ? "drained and taken out" : "no restart";
  const effect = restart ? `restart, for ${restartReasons.join(", ")}` : milder;
  return `${names.slice(0, MOST_NAMES).join(", ")}${more} (${effect})`;
}

/** @param {Difference} difference */
function describe({ outcome, changes, nodes, warnings }) {
  return [
    ...warnings.map((it) => make("p", "callout warn", `Line ${it.line}: ${it.message}`)),
    ...(outcome === "unchanged" ? [make("p", "", "Nothing would change.")] : []),
    ...(changes.length ? section("The cluster", changes) : []),
    ...nodes.flatMap((group) => section(titleOf(group), group.changes, group.waits)),
  ];
}

/** @param {HTMLFormElement} form */
export async function edit(form) {
  const [text, apply] = [find(HTMLTextAreaElement, "#spec"), find(HTMLButtonElement, "#apply")];
  const review = find(HTMLElement, "#review");
  /** @param {unknown} error */
  const complain = (error) => review.replaceChildren(make("pre", "problem", messageOf(error)));
  let [revision, saved] = [0, text.value];
  const proposal = () => ({
    spec: base64(text.value),
    fileName: "spec",
    keepSources: true,
    ifRevision: revision,
  });

  text.addEventListener("input", () => {
    apply.disabled = true;
  });
  addEventListener("beforeunload", (event) => {
    if (text.value !== saved) event.preventDefault();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const reviewed = text.value;
    apply.disabled = true;
    // Takes up a sign-in from another tab, since a reload would lose the text.
    await refresh();
    try {
      /** @type {Difference} */
      const difference = await post("diff", proposal());
      const own = form.dataset.cluster;
      if (own && difference.cluster !== own) {
        throw new Error(`this is the spec of ${difference.cluster}, and the page is that of ${own}`);
      }
      review.replaceChildren(...describe(difference));
      apply.disabled = difference.outcome === "unchanged" || text.value !== reviewed;
    } catch (error) {
      complain(error);
    }
  });
  apply.addEventListener("click", async () => {
    const sent = text.value;
    apply.disabled = true;
    try {
      /** @type {{ cluster: string, outcome: string }} */
      const { cluster, outcome } = await post("clusters", proposal());
      saved = sent;
      location.assign(`/clusters/${cluster}${outcome === "created" ? "/add" : ""}`);
    } catch (error) {
      complain(error);
    }
  });

  if (!form.dataset.cluster) return;
  try {
    /** @type {{ spec: string, revision: number }} */
    const stored = await (await request("GET", `clusters/${form.dataset.cluster}/spec`)).json();
    text.value = stored.spec;
    [revision, saved, text.readOnly] = [stored.revision, text.value, false];
  } catch (error) {
    complain(error);
  }
}
