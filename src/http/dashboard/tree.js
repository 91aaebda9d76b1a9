// The supervision tree, drawn from `/api/health`.

/**
 * @typedef {{kind: string, id: string, instance?: number, state: string, restarts: number, queued: number,
 *   pid?: number, lastError?: string}} Backend
 * @typedef {{active: number, capacity: number}} Load
 * @typedef {{healthy: boolean, problem?: string, uptime: number, sessions: Load, requests: Load,
 *   providers: Backend[], workers: Backend[], mcpServers: Backend[]}} Health
 */

/**
 * @param {Backend} backend
 * @returns {string}
 */
function backendName({ id, instance }) {
  return instance === undefined ? id : `${id} #${instance}`;
}

/**
 * @param {Backend} first
 * @returns {{element: HTMLElement, show: (backend: Backend) => void}}
 */
function backendRow(first) {
  const [word, counts, fault] = [state(''), make('span', 'quiet'), make('p', 'text bad')];
  const kind = make('span', 'quiet', first.kind === 'mcpServer' ? 'MCP server' : first.kind);
  const name = make('span', 'line', make('strong', '', backendName(first)), ' ', kind);
  const below = make('div', 'bar', counts);
  if (first.kind === 'worker') {
    const restart = button('Restart', () => call(`/workers/${encodeURIComponent(first.id)}/restart`, {}));
    restart.ariaLabel = `Restart ${first.id}`;
    below.append(restart);
  }
  return {
    element: make('li', 'backend', make('div', 'bar', name, word), below, fault),
    show(backend) {
      state(backend.state, word);
      word.title = backend.pid ? `process ${backend.pid}` : '';
      setText(counts, `${backend.restarts} restart${backend.restarts === 1 ? '' : 's'} · ${backend.queued} queued`);
      setText(fault, backend.state === 'ready' ? '' : (backend.lastError ?? ''));
    },
  };
}

/**
 * @param {HTMLElement} list
 * @returns {(health: Health) => void}
 */
function supervisionTree(list) {
  const [uptime, count, sessions, turns] = Array.from({ length: 4 }, () => make('span', 'quiet'));
  /** @type {(name: string, note: HTMLElement, ...below: HTMLElement[]) => HTMLElement} */
  const node = (name, note, ...below) => make('li', '', make('div', 'bar', name, note), ...below);
  const backends = make('ul');
  const children = make('ul', '', node('backends', count, backends), node('sessions', sessions), node('router', turns));
  list.append(node('root', uptime, children));
  const showBackends = rows(backends, (backend) => `${backend.kind} ${backendName(backend)}`, backendRow);
  return (health) => {
    const all = [...health.providers, ...health.workers, ...health.mcpServers];
    showBackends(all);
    setText(uptime, `up ${duration(health.uptime)}`);
    setText(count, `${all.length} supervised`);
    setText(sessions, `${health.sessions.active} in memory`);
    const { active, capacity, waiting } = health.requests;
    setText(turns, `${active} of ${capacity} turns${waiting ? `, ${waiting} waiting` : ""}`);
  };
}
