// The token, and all else that the browser keeps for the one who is signed in.

/** The page is at the router's root, whatever path a host has nested that under. */
export const ROOT = `${location.origin}${location.pathname.replace(/\/$/, '')}`;

const PREFIX = `callboard ${ROOT} `;
/** How long a new tab waits for another to hand it the token. */
const ASKING_MS = 300;

const tabs = new BroadcastChannel(PREFIX);

/**
 * What this tab has kept under `name`.
 * @param {string} name
 * @param {Storage} storage
 * @returns {any}
 */
export function recall(name, storage = sessionStorage) {
  try {
    return JSON.parse(storage.getItem(PREFIX + name) ?? 'null') ?? undefined;
  } catch {
    return undefined;
  }
}

/**
 * Keeps a value, or with none forgets it. A full storage loses only the comfort of having it after a reload.
 * @param {string} name
 * @param {unknown} value
 * @param {Storage} storage
 * @returns {void}
 */
export function keep(name, value, storage = sessionStorage) {
  try {
    if (value === undefined) storage.removeItem(PREFIX + name);
    else storage.setItem(PREFIX + name, JSON.stringify(value));
  } catch {
    storage.removeItem(PREFIX + name);
  }
}

/** @returns {string | undefined} */
export function token() {
  return recall('token');
}

/** @returns {void} */
function forgetAll() {
  for (const name of Object.keys(sessionStorage)) if (name.startsWith(PREFIX)) sessionStorage.removeItem(name);
}

/**
 * Takes a token, and drops what was kept under another. One that no header can carry is refused.
 * @param {string} given
 * @returns {void}
 */
export function adopt(given) {
  if (given.trim() !== token()) forgetAll();
  if (/^[!-~]+$/.test(given.trim())) keep('token', given.trim());
  else keep('left', 'refused');
}

/**
 * Takes the token out of the address, if it has one. It is no form's field, so a `+` in it is a `+`.
 * @returns {boolean}
 */
export function adoptFromAddress() {
  const settings = location.hash.slice(1).split('&');
  const given = settings.find((setting) => setting.startsWith('token='))?.slice('token='.length);
  if (given === undefined) return false;
  try {
    adopt(decodeURIComponent(given));
  } catch {
    adopt(given);
  }
  history.replaceState(null, '', `#${settings.filter((setting) => !setting.startsWith('token=')).join('&')}`);
  return true;
}

/**
 * Gets the token from another tab, so that a job opens in a new one.
 * @returns {Promise<boolean>}
 */
export function borrow() {
  return new Promise((resolve) => {
    const signal = AbortSignal.timeout(ASKING_MS);
    signal.addEventListener('abort', () => resolve(false));
    /** @type {(message: MessageEvent) => void} */
    const hear = ({ data }) => {
      if (typeof data.lend !== 'string' || token()) return;
      adopt(data.lend);
      resolve(true);
    };
    tabs.addEventListener('message', hear, { signal });
    tabs.postMessage({ ask: true });
  });
}

/**
 * Starts the page afresh, which is the one sure way to leave nothing of a user on it.
 * @param {'refused' | 'signed out'} why
 * @returns {void}
 */
export function leave(why) {
  if (why === 'signed out' && token()) tabs.postMessage({ signedOut: token() });
  forgetAll();
  keep('left', why);
  history.replaceState(null, '', '#');
  location.reload();
}

tabs.addEventListener('message', ({ data }) => {
  if (!token()) return;
  if (data.ask) tabs.postMessage({ lend: token() });
  if (data.signedOut === token()) leave('signed out');
});
