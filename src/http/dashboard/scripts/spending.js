// What turns have cost, by day, agent, model or caller.
import { call, poll } from './client.js';
import { address, field, fill, heading, make, menu } from './dom.js';
import { agentName, money } from './words.js';

const POLL_MS = 15_000;

/**
 * @param {string} label
 * @param {string} figure
 * @returns {HTMLElement}
 */
function tile(label, figure) {
  return make('div', 'card tile', make('dt', 'quiet', label), make('dd', '', figure));
}

/**
 * @param {Spent[]} rows
 * @param {string} by
 * @returns {Child[]}
 */
function report(rows, by) {
  if (!rows.length) return [make('p', 'card empty quiet', 'No turn ended in this time.')];
  const sum = (/** @type {Exclude<keyof Spent, 'key'>} */ name) => rows.reduce((total, row) => total + (row[name] ?? 0), 0);
  const most = rows.reduce((top, row) => Math.max(top, row.costUsd ?? 0), 0);
  const line = (/** @type {Spent} */ { key, turns, inputTokens, outputTokens, costUsd }) => {
    const bar = make('div', 'share');
    bar.style.width = `${most ? (100 * (costUsd ?? 0)) / most : 0}%`;
    const figures = [costUsd ? money(costUsd) : '–', ...[turns, inputTokens, outputTokens].map((count) => count.toLocaleString())];
    return make('tr', '', make('th', { scope: 'row' }, agentName(key || 'none'), bar), ...figures.map((figure) => make('td', 'right', figure)));
  };
  const head = [by, 'Cost', 'Turns', 'Tokens in', 'Tokens out'].map((name, index) => make('th', { scope: 'col', className: index ? 'right' : '' }, name));
  const table = make('table', 'ledger', make('thead', '', make('tr', '', ...head)), fill(make('tbody'), rows.map(line)));
  const tokens = (sum('inputTokens') + sum('outputTokens')).toLocaleString([], { notation: 'compact' });
  return [
    make('dl', 'tiles', tile('Cost', money(sum('costUsd'))), tile('Turns', sum('turns').toLocaleString()), tile('Tokens', tokens)),
    make('div', { className: 'card scrolls', tabIndex: 0 }, table),
    make('p', 'quiet', 'A cost is known where the agent reports it or the model has a price.'),
  ];
}

/**
 * @param {Visit} visit
 * @returns {HTMLElement}
 */
export function spendingView({ place, signal }) {
  const by = menu([['agent', 'Agent'], ['model', 'Model'], ['caller', 'Caller'], ['day', 'Day']], place.get('by'));
  const since = menu([['1d', '24 hours'], ['7d', '7 days'], ['30d', '30 days'], ['365d', 'Year']], place.get('since') ?? '7d');
  const [filters, results] = [make('div', 'filters', field('By', by), field('In the last', since)), make('div', 'stack')];
  let [asking, shown] = [new AbortController(), ''];
  const look = () => {
    asking.abort();
    asking = new AbortController();
    const [ours, settings] = [AbortSignal.any([signal, asking.signal]), { by: by.value, since: since.value }];
    history.replaceState(null, '', address({ view: 'spending', ...settings }));
    const refresh = async () => {
      const { rows } = await call(`/usage?${new URLSearchParams(settings)}`);
      const latest = JSON.stringify([rows, settings]);
      if (ours.aborted || latest === shown) return POLL_MS;
      shown = latest;
      fill(results, report(rows, by.selectedOptions[0].text));
      return POLL_MS;
    };
    const failed = (/** @type {Error} */ error) => {
      shown = '';
      fill(results, [make('p', 'failure', error.message)]);
    };
    poll(ours, refresh, { failed });
  };
  filters.addEventListener('change', look);
  look();
  return make('div', 'page', heading('Spending'), filters, results);
}
