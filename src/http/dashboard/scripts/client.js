// The web API. No call is left open to wait for news: a browser has six connections to a server, for all its tabs.
import { ROOT, token } from './account.js';
import { forPerson } from './words.js';

const PATIENCE_MS = 20_000;
/** A poll rests at least this many times as long as it took, so that open tabs cannot keep a slow server busy. */
const REST = 3;
const LONGEST_REST_MS = 10_000;
const RETRY_MS = 1500;

/** Has the event `refused` when the token is, and `changed` when the user has changed something. */
export const happenings = new EventTarget();

/** A call that failed. With no `status` it got no answer, and may have been carried out. */
export class Failure extends Error {
  /**
   * @param {string} message
   * @param {{status?: number, reason?: string, sessionId?: string, requestId?: string}} facts
   */
  constructor(message, facts) {
    super(message);
    this.facts = facts;
  }
}

/**
 * A GET, or with a body a POST.
 * @param {string} path
 * @param {{body?: object, method?: string, patience?: number}} options
 * @returns {Promise<any>}
 */
export async function call(path, { body, method = body ? 'POST' : 'GET', patience = PATIENCE_MS } = {}) {
  const headers = { 'content-type': 'application/json', ...(token() && { authorization: `Bearer ${token()}` }) };
  const signal = AbortSignal.timeout(patience);
  let response;
  try {
    response = await fetch(`${ROOT}/api${path}`, { method, headers, signal, ...(body && { body: JSON.stringify(body) }) });
    if (response.ok) return await response.json();
  } catch {
    const [reason, message] = signal.aborted ? ['not answering', 'is not answering'] : ['offline', 'cannot be reached'];
    throw new Failure(`The server ${message}.`, { reason });
  }
  const { status } = response;
  if (status === 401) happenings.dispatchEvent(new Event('refused'));
  const { error, data, sessionId, requestId } = await response.json().catch(() => ({}));
  const message = typeof error === 'string' ? forPerson(error) : `The server answered ${status}.`;
  throw new Failure(message, { status, reason: data?.reason, sessionId, requestId });
}

/**
 * @param {unknown} error
 * @param {string} reason
 * @returns {boolean}
 */
export function failedFor(error, reason) {
  return error instanceof Failure && error.facts.reason === reason;
}

/**
 * @param {string} id
 * @returns {string}
 */
export function sessionPath(id) {
  return `/sessions/${encodeURIComponent(id)}`;
}

/**
 * @param {Record<string, string | number | boolean | undefined>} filters
 * @returns {Promise<SessionPage>}
 */
export function list(filters) {
  const given = Object.entries(filters).filter(([, value]) => value !== undefined && value !== '');
  return call(`/sessions?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`);
}

/**
 * A session as a list has it, without the text of a turn.
 * @param {string} id
 * @returns {Promise<Session>}
 */
export async function summary(id) {
  return (await call('/wait', { body: { sessionIds: [id], waitMs: 0 } })).sessions[0];
}

/**
 * Makes a call that sets a turn going, and gives its session. A turn that has failed at once was taken all the same.
 * @param {string} path
 * @param {object} body
 * @returns {Promise<string>}
 */
export async function startTurn(path, body) {
  try {
    return (await call(path, { body: { ...body, waitMs: 0 } })).sessionId;
  } catch (error) {
    const { sessionId, requestId } = error instanceof Failure ? error.facts : {};
    if (!sessionId || !requestId) throw error;
    // An error may name a turn that was never stored.
    return call(`${sessionPath(sessionId)}?${new URLSearchParams({ requestId })}`).then(() => sessionId, () => Promise.reject(error));
  }
}

/**
 * Does `work` again and again until `signal` fires, and at once when the user changes something or comes back. Work
 * gives the milliseconds until the next time, or none to end. A failure is for `failed` to show, and is tried again.
 * @param {AbortSignal} signal
 * @param {() => Promise<number | undefined>} work
 * @param {{failed?: (error: Error) => void, whenHidden?: boolean}} options
 * @returns {Promise<void>}
 */
export async function poll(signal, work, { failed, whenHidden = false } = {}) {
  for (let isFirst = true; !signal.aborted; isFirst = false) {
    // Listening starts ahead of the work, whose answer may be older than a change that is made meanwhile.
    const round = new AbortController();
    const woken = new Promise((resolve) => {
      happenings.addEventListener('changed', resolve, { signal: round.signal });
      document.addEventListener('visibilitychange', resolve, { signal: round.signal });
    });
    const began = performance.now();
    /** @type {number | undefined} */
    let wait = LONGEST_REST_MS;
    if (isFirst || whenHidden || !document.hidden) {
      try {
        wait = await work();
        wait &&= Math.max(wait, Math.min(REST * (performance.now() - began), LONGEST_REST_MS));
      } catch (error) {
        wait = RETRY_MS;
        if (!(error instanceof Failure)) reportError(error);
        else if (!signal.aborted) failed?.(error);
      }
    }
    if (wait !== undefined) await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, wait))]);
    round.abort();
    if (wait === undefined) return;
  }
}
