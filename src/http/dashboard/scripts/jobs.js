// Every job, a page at a time, with a search and filters. They are kept in the address.
import { call, list, poll } from './client.js';
import { address, field, heading, keyed, make, menu, setText } from './dom.js';
import { idOf, parentRow } from './rows.js';
import { agentName, FAN_OUT, RUN } from './words.js';

const PAGE = 50;
const POLL_MS = 3000;
/** How long typing must pause before it is searched for. */
const TYPING_MS = 200;

/** @type {Map<string, [label: string, filter: object]>} */
const STATES = new Map([
  ['', ['Any', {}]],
  ['requests', ['Needs a decision', { waiting: true }]],
  ['running', ['Running', { status: 'busy' }]],
  ['failures', ['Did not succeed', { success: false }]],
  ['reviews', ['Has changes to review', { unapplied: true }]],
  ['done', ['Succeeded', { success: true }]],
]);

/**
 * @param {Visit} visit
 * @returns {HTMLElement}
 */
export function jobsView({ place, signal }) {
  const chosenAgent = place.get('agentId') ?? '';
  const controls = {
    query: make('input', { type: 'search', id: 'search', placeholder: 'Words of the title', value: place.get('query') ?? '' }),
    state: menu([...STATES].map(([key, [label]]) => [key, label]), place.get('state')),
    agentId: menu([...new Set(['', RUN, FAN_OUT, chosenAgent])].map((id) => [id, agentName(id) || 'Any']), chosenAgent),
    cwd: make('input', { placeholder: 'A full path', spellcheck: false, value: place.get('cwd') ?? '' }),
  };
  call('/agents').then((/** @type {{agents: Agent[]}} */ { agents }) => {
    controls.agentId.append(...agents.filter(({ id }) => id !== chosenAgent).map(({ id }) => new Option(id, id)));
  }, () => {});

  const [rows, said] = [make('ul', 'rows card'), make('p', { className: 'quiet grow', role: 'status' })];
  const [newer, older] = ['Newer', 'Older'].map((label) => make('button', { type: 'button', hidden: true }, label));
  const show = keyed(rows, idOf, parentRow);
  /**
   * Where each page after the first starts, up to the one that is shown.
   * @type {string[]}
   */
  let cursors = [];
  let [next, typing, search] = ['', 0, new AbortController()];

  const look = () => {
    search.abort();
    search = new AbortController();
    const ours = AbortSignal.any([signal, search.signal]);
    if (ours.aborted) return;
    const { state, ...filters } = Object.fromEntries(Object.entries(controls).map(([name, control]) => [name, control.value.trim()]));
    history.replaceState(null, '', address({ view: 'jobs', state, ...filters }));
    // A child is listed under its parent, unless the filter is one that it may pass and its parent not.
    const children = state === 'reviews' || filters.query || filters.agentId ? undefined : false;
    const refresh = async () => {
      const { sessions, nextCursor = '' } = await list({ ...STATES.get(state)?.[1], ...filters, children, limit: PAGE, cursor: cursors.at(-1) });
      if (ours.aborted) return undefined;
      [next, newer.hidden, older.hidden] = [nextCursor, !cursors.length, !nextCursor];
      const first = cursors.length * PAGE;
      setText(said, sessions.length ? `Jobs ${(first + 1).toLocaleString()} to ${(first + sessions.length).toLocaleString()}` : 'There are no such jobs.');
      show(sessions);
      return POLL_MS;
    };
    poll(ours, refresh, { failed: (error) => setText(said, error.message) });
  };
  /** @type {(pages: string[]) => void} */
  const turnTo = (pages) => {
    [cursors, next] = [pages, ''];
    element.scrollIntoView();
    look();
  };
  newer.addEventListener('click', () => turnTo(cursors.slice(0, -1)));
  older.addEventListener('click', () => next && turnTo([...cursors, next]));

  const fields = [field('Search', controls.query), field('State', controls.state), field('Agent', controls.agentId), field('Folder', controls.cwd)];
  const filters = make('div', { className: 'filters', role: 'search' }, ...fields);
  filters.addEventListener('input', () => {
    clearTimeout(typing);
    typing = setTimeout(turnTo, TYPING_MS, []);
  });
  const element = make('div', 'page', heading('Jobs'), filters, rows, make('div', 'bar', said, newer, older));
  look();
  return element;
}
