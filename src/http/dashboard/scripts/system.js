// This node's supervision tree, drawn from its health.
import { call, poll } from './client.js';
import { heading, keyed, make, setText } from './dom.js';
import { button, confirmed, notify } from './notices.js';
import { counted, duration, joined, state } from './words.js';

const POLL_MS = 1000;

/**
 * @param {Backend} backend
 * @returns {string}
 */
function nameOf({ id, instance }) {
  return instance === undefined ? id : `${id} #${instance}`;
}

/**
 * @param {Backend} worker
 * @returns {Promise<void>}
 */
async function restart(worker) {
  const warning = 'Turns that are running on this process fail, whoever started them. Its sessions go on at their next prompt.';
  if (!(await confirmed(`Restart ${nameOf(worker)}?`, warning, 'Restart'))) return;
  await call(`/workers/${encodeURIComponent(worker.id)}/restart?instance=${worker.instance ?? 0}`, { body: {} });
  notify(`Restarted ${nameOf(worker)}.`);
}

/**
 * @param {Backend} first
 * @param {Identity} me
 * @returns {Row<Backend>}
 */
function backendRow(first, me) {
  const [word, about, fault] = [state(''), make('span', 'quiet grow'), make('p', 'text bad')];
  const action = me.admin && first.kind === 'worker' && button('Restart…', () => restart(first));
  if (action) action.ariaLabel = `Restart ${nameOf(first)}`;
  return {
    element: make('li', 'backend', make('div', 'bar', make('strong', '', nameOf(first)), word, about, action), fault),
    show({ kind, state: stands, restarts, queued, lastError = '' }) {
      state(stands, word);
      setText(about, joined(kind === 'mcpServer' ? 'MCP server' : kind, counted(restarts, 'restart'), `${queued} queued`));
      setText(fault, stands === 'ready' ? '' : lastError);
    },
  };
}

/**
 * @param {string} name
 * @param {HTMLElement} note
 * @param {...HTMLElement} below
 * @returns {HTMLElement}
 */
function branch(name, note, ...below) {
  return make('li', '', make('div', 'bar', make('strong', '', name), note), ...below);
}

/**
 * @param {Visit} visit
 * @returns {HTMLElement}
 */
export function systemView({ signal, me }) {
  const [uptime, count, sessions, turns] = Array.from({ length: 4 }, () => make('span', 'quiet'));
  const [backends, warnings, runners] = [make('ul'), make('p', 'text warning'), make('p', 'quiet')];
  const root = branch('root', uptime, make('ul', '', branch('backends', count, backends), branch('sessions', sessions), branch('router', turns)));
  const showBackends = keyed(backends, (one) => `${one.kind} ${nameOf(one)}`, (/** @type {Backend} */ one) => backendRow(one, me));
  poll(signal, async () => {
    /** @type {Health} */
    const health = await call('/health');
    const all = [health.providers, health.workers, health.mcpServers, health.notify ?? [], health.core ?? []].flat();
    const { active, capacity, waiting } = health.requests;
    showBackends(all);
    setText(warnings, (health.warnings ?? []).join('\n'));
    setText(uptime, `up ${duration(health.uptime)}`);
    setText(count, `${all.length} supervised`);
    setText(sessions, `${health.sessions.active} in memory`);
    setText(turns, joined(`${active} of ${capacity} turns`, waiting > 0 && `${waiting} waiting for a person`));
    setText(runners, health.runners ? `Background jobs are in ${counted(health.runners.length, 'runner')}, with workers that are not shown here.` : '');
    return POLL_MS;
  });
  return make('div', 'page', heading('System'), warnings, make('ul', 'card tree', root), runners);
}
