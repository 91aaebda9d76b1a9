// Getting about by keyboard. No key decides anything.
import { keep, recall } from './account.js';
import { attention } from './attention.js';
import { address, part } from './dom.js';
import { notify } from './notices.js';

/**
 * Goes to the open job's request or, if that has the focus already, to the next job's.
 * @returns {void}
 */
function nextRequest() {
  const desk = document.querySelector('.desk:not([hidden])');
  if (desk instanceof HTMLElement && !desk.contains(document.activeElement)) return desk.focus();
  const here = new URLSearchParams(location.hash.slice(1)).get('session');
  const ids = attention.groups?.requests.sessions.map((session) => session.sessionId) ?? [];
  const session = ids[(ids.indexOf(here ?? '') + 1) % ids.length];
  if (session && session !== here) location.hash = address({ session });
  else notify('No other request is waiting.');
}

/** @returns {void} */
function search() {
  const box = document.getElementById('search');
  if (box) return box.focus();
  // This listener comes after the one that opens the view.
  addEventListener('hashchange', () => document.getElementById('search')?.focus(), { once: true });
  location.hash = address({ view: 'jobs' });
}

/** @type {Map<string, () => void>} */
const KEYS = new Map([
  ['n', nextRequest],
  ['/', search],
  ['i', () => (location.hash = address({ view: 'inbox' }))],
  ['c', () => (location.hash = address({ view: 'new' }))],
]);

/** @returns {void} */
export function listenForKeys() {
  // Speech input and some screen readers send letters, so the shortcuts can be switched off.
  const enabled = part('shortcuts', HTMLInputElement);
  enabled.checked = recall('shortcuts', localStorage) ?? true;
  enabled.addEventListener('change', () => keep('shortcuts', enabled.checked, localStorage));
  part('skip', HTMLElement).addEventListener('click', nextRequest);
  addEventListener('keydown', (event) => {
    const { key, target, ctrlKey, metaKey, altKey } = event;
    if (ctrlKey || metaKey || altKey || !(target instanceof HTMLElement) || target.closest('dialog')) return;
    if (target.matches('textarea, select, input')) return void (key === 'Escape' && !target.closest('[popover]') && target.blur());
    const action = enabled.checked && KEYS.get(key);
    if (!action) return;
    event.preventDefault();
    action();
  });
}
