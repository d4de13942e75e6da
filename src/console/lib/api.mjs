// Calls to the public API.
import { stored } from "./cell.mjs";
import { t } from "./words.mjs";

/** In storage and not in a cookie: a cookie would also go to every other port of this host. */
export const token = stored("token", "");

export class ApiError extends Error {
  /** @param {number} status 0 if no answer came. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** A template for paths, in which each value stays one part.
 * @param {TemplateStringsArray} parts @param {(string | number)[]} values */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** @param {string} route @param {RequestInit} options */
export async function request(route, options = {}, bearer = token.value) {
  // A header holds bytes, and a token may be any text.
  const authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(bearer))}`;
  const response = await fetch(`/api/v1${route}`, { ...options, headers: { authorization } }).catch(() => {
    throw new ApiError(0, t("The service does not answer."));
  });
  if (response.ok) return response;
  if (response.status === 401 && bearer === token.value && route !== "/sign-in") token.set("");
  const body = await response.json().catch(() => null);
  throw new ApiError(response.status, body?.error?.message ?? `${response.status} ${response.statusText}`);
}

/** @param {string} route @param {AbortSignal} [signal] */
export const get = async (route, signal) => (await request(route, { signal })).json();

/** @param {string} route @param {unknown} [body] */
export const send = async (route, body, method = "POST") =>
  (await request(route, { method, body: JSON.stringify(body) })).json();

/** @param {File} file @returns {Promise<FileView>} */
export const upload = async (file) =>
  (await request(path`/files?name=${file.name}`, { method: "POST", body: file })).json();

/** An address in this page for a file's content. The caller revokes it. @param {FileView} file */
export async function fileUrl(file, type = "application/octet-stream") {
  const content = await (await request(path`/files/${file.sha256}`)).blob();
  return URL.createObjectURL(new Blob([content], { type }));
}
