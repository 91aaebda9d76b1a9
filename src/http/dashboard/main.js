// The page: signing in, the list of sessions, the open session and the prompt box.

/** @typedef {{sessionId: string, agentId: string, status: string, title: string, lastActivityAt: number}} Session */

const POLL_MS = 1000;
const PAGE_SESSIONS = 50;
const MAX_SESSIONS = 1000;

const promptBox = part('prompt', HTMLTextAreaElement);
const agentMenu = part('agent', HTMLSelectElement);
const door = part('door', HTMLFormElement);
const composer = part('composer', HTMLFormElement);
const pulse = part('pulse', HTMLElement).appendChild(state(''));
const showTree = supervisionTree(part('tree', HTMLElement));
const showSessions = rows(part('sessions', HTMLElement), (session) => session.sessionId, sessionRow);
const showAgents = rows(agentMenu, (/** @type {{id: string, default?: boolean}} */ agent) => agent.id, (agent) => ({
  element: new Option(agent.id, agent.id, agent.default, agent.default),
  show() {},
}));

let listed = PAGE_SESSIONS;
let sending = false;
let following = new AbortController();
let transcript = new Transcript(part('transcript', HTMLElement), '');

/**
 * @param {Session} first
 * @returns {{element: HTMLElement, show: (session: Session) => void}}
 */
function sessionRow(first) {
  const [title, about, word] = [make('p', 'line'), make('span', 'quiet line'), state('')];
  const link = make('a', '', title, make('div', 'bar', about, word));
  link.href = `#${new URLSearchParams({ session: first.sessionId })}`;
  return {
    element: make('li', '', link),
    show(session) {
      const when = new Date(session.lastActivityAt);
      const today = when.toDateString() === new Date().toDateString();
      setText(title, session.title || 'No prompt yet');
      setText(about, `${session.agentId} · ${when.toLocaleString([], today ? { timeStyle: 'short' } : { dateStyle: 'medium' })}`);
      state(session.status, word);
      link.ariaCurrent = String(session.sessionId === transcript.session);
      if (session.sessionId === transcript.session) showHeading(session);
    },
  };
}

/**
 * @param {Session} [session]
 * @returns {void}
 */
function showHeading(session) {
  setText(part('title', HTMLElement), session ? session.title || 'No prompt yet' : 'New session');
  setText(part('subtitle', HTMLElement), session ? `${session.agentId} · ${session.sessionId}` : 'Choose an agent and send it a prompt.');
  transcript.isRun = session?.agentId === 'callboard:workflow';
  showControls();
}

/** @returns {void} */
function showControls() {
  part('cancel', HTMLButtonElement).disabled = transcript.open.size === 0;
  part('agent-choice', HTMLElement).hidden = Boolean(transcript.session);
  composer.hidden = transcript.closed || transcript.isRun;
  part('continue', HTMLElement).hidden = !transcript.isRun || !transcript.stopped || transcript.closed || transcript.open.size > 0;
}

/**
 * Opens the session that the address names. A token there is kept, and taken out of the address.
 * @returns {void}
 */
function navigate() {
  const place = new URLSearchParams(location.hash.slice(1));
  const [token, id] = [place.get('token'), place.get('session') ?? ''];
  if (token) {
    sessionStorage.setItem(TOKEN_KEY, token);
    place.delete('token');
    history.replaceState(null, '', `#${place}`);
    door.hidden = true;
  }
  following.abort();
  following = new AbortController();
  const { signal } = following;
  transcript = new Transcript(transcript.element, id);
  showControls();
  if (!id) showHeading();
  refresh();
  if (!id) return;
  call(sessionPath(id)).then((session) => signal.aborted || showHeading(session), () => {});
  follow(id, signal, (entries) => {
    transcript.add(entries);
    showControls();
  }).catch((/** @type {Error} */ error) => notify(error.message));
}

/** @returns {Promise<void>} */
async function refresh() {
  if (!door.hidden) return;
  try {
    const [health, page, { agents }] = await Promise.all([call('/health'), call(`/sessions?limit=${listed}`), call('/agents')]);
    part('board', HTMLElement).hidden = false;
    state(health.problem ?? 'healthy', pulse).dataset.tone = health.healthy ? 'good' : 'bad';
    showTree(health);
    showSessions(page.sessions);
    showAgents(agents);
    part('more', HTMLElement).hidden = !page.nextCursor || listed >= MAX_SESSIONS;
  } catch (error) {
    if (!(error instanceof Refused)) return void state('offline', pulse);
    if (error.status !== 401) return void (state(error.message, pulse).dataset.tone = 'bad');
    if (sessionStorage.getItem(TOKEN_KEY)) notify('That token was not accepted.');
    sessionStorage.removeItem(TOKEN_KEY);
    following.abort();
    state('signed out', pulse);
    part('board', HTMLElement).hidden = true;
    door.hidden = false;
    part('token', HTMLElement).focus();
  }
}

/**
 * The text stays in the box until the prompt is accepted.
 * @returns {Promise<void>}
 */
async function send() {
  const prompt = promptBox.value;
  const id = transcript.session || (await call('/sessions', { agentId: agentMenu.value })).sessionId;
  location.hash = String(new URLSearchParams({ session: id }));
  await call(`${sessionPath(id)}/prompts`, { prompt, waitMs: 0 });
  if (promptBox.value.startsWith(prompt)) promptBox.value = promptBox.value.slice(prompt.length);
  transcript.element.scrollTop = transcript.element.scrollHeight;
}

composer.addEventListener('submit', async (event) => {
  event.preventDefault();
  if (sending || !promptBox.value.trim()) return;
  sending = true;
  await attempt(send);
  sending = false;
});
promptBox.addEventListener('keydown', (event) => {
  if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  composer.requestSubmit();
});
door.addEventListener('submit', (event) => {
  event.preventDefault();
  sessionStorage.setItem(TOKEN_KEY, part('token', HTMLInputElement).value.trim());
  door.reset();
  door.hidden = true;
  notify('');
  navigate();
});
part('cancel', HTMLElement).addEventListener('click', () => {
  attempt(() => call(`${sessionPath(transcript.session)}/cancel`, {}));
  promptBox.focus();
});
part('continue', HTMLElement).addEventListener('click', () => {
  attempt(() => call(`${sessionPath(transcript.session)}/prompts`, { prompt: 'continue', waitMs: 0 }));
});
part('new', HTMLElement).addEventListener('click', () => {
  location.hash = '';
  composer.hidden = false;
  promptBox.focus();
});
part('more', HTMLElement).addEventListener('click', () => {
  listed = Math.min(listed * 2, MAX_SESSIONS);
  refresh();
});

const root = document.documentElement;
root.dataset.theme = localStorage.getItem('callboard-theme') ?? '';
part('theme', HTMLElement).addEventListener('click', () => {
  const current = root.dataset.theme || (matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light');
  root.dataset.theme = current === 'dark' ? 'light' : 'dark';
  localStorage.setItem('callboard-theme', root.dataset.theme);
});

addEventListener('hashchange', navigate);
navigate();
(async () => {
  for (;;) {
    await pause(POLL_MS);
    if (!document.hidden) await refresh();
  }
})();
