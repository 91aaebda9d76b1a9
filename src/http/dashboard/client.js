// The web API. The page is at the router's root, whatever path a host has nested that under.

const API = `${location.origin}${location.pathname.replace(/\/$/, '')}/api`;
const TOKEN_KEY = `callboard-token ${API}`;
const RETRY_MS = 1000;

class Refused extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} path
 * @param {RequestInit} options
 * @returns {Promise<Response>}
 */
async function request(path, options) {
  const token = sessionStorage.getItem(TOKEN_KEY);
  const headers = { 'content-type': 'application/json', ...(token && { authorization: `Bearer ${token}` }) };
  const response = await fetch(API + path, { ...options, headers });
  if (response.ok) return response;
  const failure = await response.json().catch(() => ({}));
  throw new Refused(response.status, failure.error ?? `the server answered ${response.status}`);
}

/**
 * A GET, or with a body a POST.
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<any>}
 */
async function call(path, body) {
  return (await request(path, body ? { method: 'POST', body: JSON.stringify(body) } : {})).json();
}

/**
 * @param {string} id
 * @returns {string}
 */
function sessionPath(id) {
  return `/sessions/${encodeURIComponent(id)}`;
}

/**
 * @param {number} ms
 * @returns {Promise<void>}
 */
function pause(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** @typedef {{seq: number, at: number, requestId?: string, event: {type: string} & Record<string, any>}} Entry */

/**
 * Hands over a session's journal, and goes on from the last entry after a break. `EventSource` cannot send a token.
 * @param {string} id
 * @param {AbortSignal} signal
 * @param {(entries: Entry[]) => void} take
 * @returns {Promise<void>}
 */
async function follow(id, signal, take) {
  for (let after = 0; !signal.aborted; await pause(RETRY_MS)) {
    try {
      const response = await request(`${sessionPath(id)}/events?after=${after}`, { signal });
      if (response.status === 204 || !response.body) return;
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      let rest = '';
      for (let read = await reader.read(); !read.done && !signal.aborted; read = await reader.read()) {
        rest += read.value;
        if (!read.value.includes('\n')) continue;
        const frames = rest.split('\n\n');
        rest = frames.pop() ?? '';
        const numbered = frames.filter((frame) => frame.startsWith('id: '));
        /** @type {Entry[]} */
        const entries = numbered.map((frame) => JSON.parse(frame.slice(frame.indexOf('{'))));
        after = entries.at(-1)?.seq ?? after;
        take(entries);
      }
    } catch (error) {
      if (error instanceof Refused && [400, 404].includes(error.status)) throw error;
    }
  }
}
