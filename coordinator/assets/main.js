import { listenForActions } from "./actions.js";
import { edit } from "./editor.js";
import { listenForForms } from "./forms.js";
import { keepCurrent } from "./live.js";
import { followLogs } from "./logs.js";

listenForActions();
listenForForms();
keepCurrent();

const editor = document.getElementById("editor");
if (editor instanceof HTMLFormElement) edit(editor);

// Until now, these would have sent their forms to the page's own URL.
for (const submit of document.querySelectorAll("form button:not([type])")) submit.removeAttribute("disabled");

const logs = document.querySelector("[data-logs]");
if (logs instanceof HTMLElement) followLogs(logs);
