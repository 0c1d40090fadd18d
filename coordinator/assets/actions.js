// Buttons that call the API. A button says which call in `data-method` and `data-path`, and may have a
// `data-question` to ask first, and a `data-done` to say or a `data-then` to go to afterwards.

import { post, request } from "./api.js";
import { download, find, messageOf, notify } from "./dom.js";
import { leave, refresh } from "./live.js";

/** @param {string} question @param {string} answer @returns {Promise<boolean>} */
function ask(question, answer) {
  const dialog = find(HTMLDialogElement, "#question");
  find(HTMLElement, "#question-text").textContent = question;
  find(HTMLElement, "#question-yes").textContent = answer;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

/** @param {HTMLButtonElement} button */
async function act(button) {
  // Copied now, since the page goes on changing behind the question.
  const { method, path, question, done, then, kubeconfig } = { ...button.dataset };
  if (kubeconfig) {
    /** @type {{ kubeconfig: string }} */
    const issued = await post(`clusters/${kubeconfig}/kubeconfig`, {});
    download(`${kubeconfig}.kubeconfig`, issued.kubeconfig);
    return notify("good", "This kubeconfig works for 24 hours.");
  }
  if (!method || !path || (question && !(await ask(question, button.textContent ?? "")))) return;
  await request(method, path, { body: method === "POST" ? {} : undefined });
  if (then) return leave(then);
  if (done) notify("good", done);
  await refresh();
}

export function listenForActions() {
  document.addEventListener("click", ({ target }) => {
    if (target instanceof HTMLButtonElement) act(target).catch((error) => notify("bad", messageOf(error)));
  });
}
