// The REST API, as whoever is signed in.

/**
 * Throws the coordinator's own words if it refuses.
 * @param {string} method
 * @param {string} path Below /api/v1/.
 * @param {{ body?: object, signal?: AbortSignal }} options
 */
export async function request(method, path, { body, signal } = {}) {
  const headers = new Headers({ "X-CSRF-Token": document.querySelector("main")?.dataset.csrf ?? "" });
  if (body) headers.set("Content-Type", "application/json");
  const sent = fetch(`/api/v1/${path}`, { method, headers, signal, body: body && JSON.stringify(body) });
  const response = await sent.catch(() => {
    throw new Error("the coordinator does not answer");
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.message ?? `the coordinator answered ${response.status}`);
}

/** @template Answer @param {string} path @param {object} body @returns {Promise<Answer>} */
export async function post(path, body) {
  return (await request("POST", path, { body })).json();
}
