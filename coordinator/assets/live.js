// Keeps the parts of a page that are marked `data-live` current, without moving the focus.

const PAUSE = 1500;
const PATIENCE = 10_000;
let latest = 0;
let isLeaving = false;

/** A refresh that finds the page's subject gone must not reload it meanwhile. @param {string} url */
export function leave(url) {
  isLeaving = true;
  location.assign(url);
}

export async function refresh() {
  const turn = ++latest;
  const stale = document.getElementById("stale");
  const page = await load().catch(() => undefined);
  if (isLeaving || turn !== latest || !stale) return;
  stale.hidden = page !== undefined;
  if (!page) return;
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    // Signed out, or what the page was about is gone.
    if (!fresh) return location.reload();
    morph(part, fresh);
  }
  // A sign-in in another tab brings another one.
  const main = document.querySelector("main");
  if (main) main.dataset.csrf = page.querySelector("main")?.dataset.csrf ?? "";
}

async function load() {
  const options = { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(PATIENCE) };
  const response = await fetch(location.href, options);
  if (response.status >= 500) return undefined;
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

/** @param {Node} node */
function idOf(node) {
  return node instanceof Element ? node.id : "";
}

/** Makes `old` like `fresh`, and keeps every node that it can. @param {Node} old @param {Node} fresh */
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);

  const spare = new Set(old.childNodes);
  const children = [...fresh.childNodes].map((child) => {
    const match = [...spare].find((it) => it.nodeName === child.nodeName && idOf(it) === idOf(child));
    if (!match) return child;
    spare.delete(match);
    morph(match, child);
    return match;
  });
  for (const child of spare) child.remove();
  const focused = document.activeElement;
  children.forEach((child, index) => {
    if (old.childNodes[index] !== child) old.insertBefore(child, old.childNodes[index] ?? null);
  });
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus();
}

/** A filter's values are the page's query, so that a view can be linked to. @param {HTMLFormElement} form */
function followFilter(form) {
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => {
    const given = [...new FormData(form)].filter(([, value]) => value).map(([key, it]) => [key, `${it}`]);
    history.replaceState(null, "", `?${new URLSearchParams(given)}`);
    refresh();
  });
}

export async function keepCurrent() {
  // The back button can bring this very page back.
  addEventListener("pageshow", () => {
    isLeaving = false;
  });
  const filter = document.querySelector("form[data-filter]");
  if (filter instanceof HTMLFormElement) followFilter(filter);
  while (document.querySelector("[data-live]")) {
    await new Promise((resolve) => setTimeout(resolve, PAUSE));
    if (!document.hidden) await refresh();
  }
}
