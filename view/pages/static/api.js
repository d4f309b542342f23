// Talks to the server.

import { queryOf } from "./address.js";

export class ApiError extends Error {
  /** @param {number} status 0 if the server did not answer @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} path @param {Params} [params] @param {AbortSignal} [signal] @returns {Promise<any>} */
export async function get(path, params = {}, signal) {
  const response = await fetch(`api/v1/${path}${queryOf(params)}`, { signal }).catch((error) => {
    throw signal?.aborted ? error : new ApiError(0, "the server does not answer");
  });
  if (response.ok) return response.json();
  const body = await response.json().catch(() => ({}));
  throw new ApiError(response.status, body.error ?? `the server answered with status ${response.status}`);
}

export async function signOut() {
  await fetch("api/v1/logout", { method: "POST" });
  location.reload();
}
