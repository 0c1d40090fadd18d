// Making and finding elements. Text goes in only as text nodes, never as markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * @template {Element} Kind
 * @param {new () => Kind} kind
 * @param {string} selector
 * @param {ParentNode} within
 * @returns {Kind}
 */
export function find(kind, selector, within = document) {
  const found = within.querySelector(selector);
  if (!(found instanceof kind)) throw new Error(`the page lacks ${selector}`);
  return found;
}

/** @param {string} label @param {string} className @param {() => unknown} onClick */
export function button(label, className, onClick) {
  const made = make("button", className, label);
  made.type = "button";
  made.addEventListener("click", onClick);
  return made;
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** A failure stays until it is closed. @param {"good" | "bad"} tone @param {string} text */
export function notify(tone, text) {
  const close = button("Close", "quiet", () => notice.remove());
  const notice = make("div", `callout ${tone}`, make("span", "", text), close);
  find(HTMLElement, "#notices").replaceChildren(notice);
  if (tone === "good") setTimeout(() => notice.remove(), 5000);
}

/** @param {string} name @param {string} text */
export function download(name, text) {
  const link = make("a", "");
  link.href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
