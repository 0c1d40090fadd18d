// Forms that call the API. Each names its handler in `data-form`.

import { post, request } from "./api.js";
import { button, download, find, make, messageOf, notify } from "./dom.js";
import { refresh } from "./live.js";

/** @typedef {Record<string, string | undefined>} Values Those that are filled in, and the form's `data-cluster`. */

/** @param {string | undefined} text */
function numberOf(text) {
  return text === undefined ? undefined : Number(text);
}

/** @param {string} name @param {string} text */
function copyable(name, text) {
  const shown = make("pre", "", text);
  shown.tabIndex = 0;
  const copy = () =>
    navigator.clipboard.writeText(text).then(
      () => notify("good", "Copied."),
      () => {
        getSelection()?.selectAllChildren(shown);
        notify("bad", "The browser did not allow that. The text is selected, for you to copy.");
      },
    );
  const save = () => download(name, text);
  const actions = make("div", "actions", button("Copy", "", copy), button("Download", "", save));
  return [make("div", "heading", make("h3", "", name), actions), shown];
}

/** @param {string} text */
function warning(text) {
  return make("p", "callout warn", text);
}

/** Each returns what the form is to show. @type {Record<string, (values: Values) => Promise<Node[]>>} */
const HANDLERS = {
  async login({ token }) {
    await request("POST", "session", { body: { token: token ?? "" } });
    if (location.pathname === "/login") location.assign("/");
    else location.reload();
    return [];
  },

  async "user-data"({ cluster, pool, format, name, token }) {
    /** @type {{ userData: string, metaData?: string, warnings: string[] }} */
    const made = await post(`clusters/${cluster}/pools/${pool}/user-data`, { format, name, tokenId: token });
    const metaData = made.metaData ? copyable("meta-data", made.metaData) : [];
    return [...made.warnings.map(warning), ...copyable("user-data", made.userData), ...metaData];
  },

  async token({ cluster, pool, uses, lifetime }) {
    const terms = { uses: numberOf(uses), expiresInSeconds: numberOf(lifetime) };
    /** @type {{ id: string }} */
    const made = await post(`clusters/${cluster}/pools/${pool}/tokens`, terms);
    const form = find(HTMLFormElement, "[data-form=user-data]");
    find(HTMLSelectElement, "[name=pool]", form).value = pool ?? "";
    find(HTMLInputElement, "[name=name]", form).value = "";
    find(HTMLInputElement, "[name=token]", form).value = made.id;
    form.requestSubmit();
    notify("good", `Token ${made.id} is made. Its user-data is above.`);
    return [];
  },

  async "api-token"({ name, role, lifetime }) {
    /** @type {{ token: string }} */
    const made = await post("api-tokens", { name, role, expiresInSeconds: numberOf(lifetime) });
    return [warning("Copy it now. It is not shown again."), ...copyable(`${name}.token`, made.token)];
  },
};

/** @param {HTMLFormElement} form */
async function submit(form) {
  const filled = [...new FormData(form)].map(([name, value]) => [name, `${value}`.trim() || undefined]);
  const values = { ...Object.fromEntries(filled), cluster: form.dataset.cluster };
  const [problem, output] = [find(HTMLElement, ".problem", form), form.querySelector("output")];
  problem.textContent = "";
  output?.replaceChildren();
  try {
    const shown = await HANDLERS[form.dataset.form ?? ""](values);
    output?.replaceChildren(...shown);
  } catch (error) {
    problem.textContent = messageOf(error);
    return;
  }
  // Not awaited, since the form takes no press until this returns.
  if (document.querySelector("[data-live]")) refresh();
}

export function listenForForms() {
  for (const form of document.forms) {
    if (!form.dataset.form) continue;
    // One pool's user-data must not stand under another's name.
    form.addEventListener("input", () => form.querySelector("output[data-follows]")?.replaceChildren());
    let isBusy = false;
    form.addEventListener("submit", async (event) => {
      event.preventDefault();
      if (isBusy) return;
      isBusy = true;
      await submit(form);
      isBusy = false;
    });
  }
}
