// HTTP client for the review API. The token is stored in sessionStorage, never in a cookie.

import { $ } from "./dom.js";

let pendingSignIn = null;

/** Random id of this tab, which the server uses to lease a different document to each reviewer. */
export const tabId = (sessionStorage.tab ??= crypto.getRandomValues(new Uint32Array(2)).join(""));
export const hasToken = () => sessionStorage.getItem("token") !== null;

export function signOut() {
  sessionStorage.removeItem("token");
  location.reload();
}

export const getJson = (path, query = {}) => sendRequest(`api/${path}?${new URLSearchParams(query)}`);

export function postJson(path, body) {
  const headers = { "Content-Type": "application/json" };
  // `keepalive` lets the request complete after the tab is closed.
  const keepalive = body.ids.length === 1;
  return sendRequest(`api/${path}`, { method: "POST", body: JSON.stringify(body), headers, keepalive });
}

/** Return whether the request that threw `error` may succeed later, without any change. */
export const isTransientError = (error) => !(error.status >= 400 && error.status < 500);

async function sendRequest(url, options = {}) {
  const token = sessionStorage.getItem("token");
  const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(url, { ...options, headers }).catch(() => {
    throw new Error("The review server cannot be reached.");
  });
  const payload = await response.json().catch(() => null);
  if (response.ok && payload) return payload;
  if (payload?.code !== "token_needed") {
    const error = new Error(payload?.message ?? `The server answered ${response.status}.`);
    throw Object.assign(error, { status: response.status });
  }
  await (pendingSignIn ??= signIn(token ? payload.message : "Enter your reviewer token."));
  return sendRequest(url, options);
}

async function signIn(reason) {
  $("sign-in-reason").textContent = reason;
  $("sign-in").showModal();
  await new Promise((resolve) => ($("sign-in").onclose = resolve));
  if ($("token").validity.valid) sessionStorage.setItem("token", $("token").value.trim());
  $("token").value = "";
  pendingSignIn = null;
}
