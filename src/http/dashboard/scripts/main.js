// The page: signing in, the side bar, and the view that the address names.
import { adopt, adoptFromAddress, borrow, keep, leave, recall, token } from './account.js';
import { attention } from './attention.js';
import { call, Failure, happenings, poll } from './client.js';
import { fill, keyed, part, setText } from './dom.js';
import { inboxView } from './inbox.js';
import { jobView } from './job.js';
import { jobsView } from './jobs.js';
import { listenForKeys } from './keys.js';
import { notify } from './notices.js';
import { idOf, jobRow } from './rows.js';
import { spendingView } from './spending.js';
import { startView } from './start.js';
import { systemView } from './system.js';
import { forPerson, state } from './words.js';

const HEALTH_MS = 2000;
/** Health waits on nothing, so a server that takes this long over it hangs. */
const HEALTH_PATIENCE_MS = 5000;
const SHORTLIST = 12;
const VIEWS = new Map([['inbox', inboxView], ['jobs', jobsView], ['new', startView], ['spending', spendingView], ['system', systemView]]);

const forEver = new AbortController().signal;
const trouble = part('trouble', HTMLElement);
let visit = new AbortController();

/**
 * @param {Identity} me
 * @returns {void}
 */
function navigate(me) {
  visit.abort();
  visit = new AbortController();
  notify('');
  const place = new URLSearchParams(location.hash.slice(1));
  const open = place.get('session') ? jobView : (VIEWS.get(place.get('view') ?? '') ?? inboxView);
  const view = fill(part('view', HTMLElement), [open({ place, me, signal: visit.signal })]);
  view.scrollTop = 0;
  const first = view.querySelector('[autofocus]') ?? view.querySelector('h1');
  if (first instanceof HTMLElement) first.focus();
  markCurrent();
}

/** @returns {void} */
function markCurrent() {
  const place = new URLSearchParams(location.hash.slice(1));
  const here = place.has('session') ? `#session=${place.get('session')}` : `#view=${place.get('view') ?? 'inbox'}`;
  for (const link of part('side', HTMLElement).querySelectorAll('a')) link.ariaCurrent = link.hash === here ? 'page' : null;
}

/** @returns {void} */
function watchAttention() {
  const [count, showShortlist] = [part('count', HTMLElement), keyed(part('shortlist', HTMLElement), idOf, jobRow)];
  attention.watch(forEver, ({ requests, failures, reviews, running }) => {
    const { needing } = attention;
    const number = `${needing.length}${requests.hasMore || failures.hasMore || reviews.hasMore ? '+' : ''}`;
    document.title = needing.length ? `(${number}) Callboard` : 'Callboard';
    count.hidden = !needing.length;
    setText(count, number);
    showShortlist([...needing, ...running.sessions].slice(0, SHORTLIST));
    markCurrent();
  });
}

/** @returns {void} */
function watchHealth() {
  const pulse = part('pulse', HTMLElement).appendChild(state(''));
  const check = async () => {
    /** @type {Health} */
    const { healthy, problem = '' } = await call('/health', { patience: HEALTH_PATIENCE_MS });
    state(healthy ? 'healthy' : 'unhealthy', pulse);
    setText(trouble, forPerson(problem));
    return HEALTH_MS;
  };
  const failed = (/** @type {Error} */ error) => {
    state(error instanceof Failure && !error.facts.status ? (error.facts.reason ?? '') : 'unhealthy', pulse);
    setText(trouble, `${error.message} What you see may be out of date.`);
  };
  poll(forEver, check, { failed });
}

/**
 * @param {Identity} me
 * @returns {void}
 */
function enter(me) {
  happenings.addEventListener('refused', () => leave('refused'), { once: true });
  // The server's own token has no name, and the journal calls its holder `remote`.
  const name = me.folder ? 'You' : me.admin && me.name === 'remote' ? 'Admin' : me.name;
  setText(part('who', HTMLElement), name);
  setText(part('signed-in', HTMLElement), me.folder ? 'Signed in to your own store' : `Signed in as ${name}${me.admin ? ', who sees every job' : ''}`);
  const signOut = part('sign-out', HTMLElement);
  // With no token, it is the host's own sign-in or none that lets the user in.
  signOut.hidden = !token();
  signOut.addEventListener('click', () => leave('signed out'));
  part('side', HTMLElement).hidden = false;
  addEventListener('hashchange', () => navigate(me));
  navigate(me);
  listenForKeys();
  watchHealth();
  watchAttention();
  attention.start(me, forEver);
}

/** @returns {void} */
function askForToken() {
  const [door, box] = [part('door', HTMLFormElement), part('token', HTMLInputElement)];
  door.hidden = false;
  setText(part('refusal', HTMLElement), recall('left') === 'refused' ? 'That token was not accepted.' : '');
  box.focus();
  door.addEventListener('submit', (event) => {
    event.preventDefault();
    adopt(box.value);
    location.reload();
  });
}

/** @returns {Promise<undefined>} */
async function signIn() {
  try {
    enter(await call('/me', { patience: HEALTH_PATIENCE_MS }));
  } catch (error) {
    if (!(error instanceof Failure && error.facts.status === 401)) throw error;
    if (token()) adopt('');
    // A tab that was signed out or refused waits for its own user.
    else if (!recall('left') && (await borrow())) return signIn();
    askForToken();
  }
  setText(trouble, '');
}

/** @returns {void} */
function offerThemes() {
  const choice = part('theme', HTMLSelectElement);
  const apply = () => (document.documentElement.dataset.theme = choice.value);
  choice.value = recall('theme', localStorage) ?? '';
  choice.addEventListener('change', () => keep('theme', apply() || undefined, localStorage));
  apply();
}

offerThemes();
adoptFromAddress();
// A link with another token may be opened in this tab, and nothing of the earlier user must stay.
addEventListener('hashchange', (event) => {
  if (!adoptFromAddress()) return;
  event.stopImmediatePropagation();
  location.reload();
});
poll(forEver, signIn, { failed: (error) => setText(trouble, error.message), whenHidden: true });
