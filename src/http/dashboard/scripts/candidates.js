// The answers of a fan-out, side by side.
import { Changes, discard } from './changes.js';
import { call, failedFor, poll, sessionPath } from './client.js';
import { fill, jobLink, keyed, make, setText } from './dom.js';
import { showMarkdown } from './markdown.js';
import { button, confirmed } from './notices.js';
import { checkName, checkView } from './receipt.js';
import { jobOf } from './run.js';
import { counted, forPerson, joined, money, standing, state } from './words.js';

/** @typedef {{sessionId?: string, agentId?: string, error?: string, isBest?: boolean, place: number}} Candidate */

/**
 * @param {Candidate} first
 * @param {{signal: AbortSignal, unapplied: Set<string>, check: string}} shared
 * @returns {Row<Candidate>}
 */
function card({ sessionId, agentId = '', error }, { signal, unapplied, check: command }) {
  const [name, word, best, about] = [make('h3', '', agentId), state(error ? 'failed' : 'queued'), state('best'), make('span', 'quiet grow')];
  const [check, answer, failure, changes] = [make('div'), make('div', 'answer'), make('p', 'text failure', error && forPerson(error)), new Changes()];
  const element = make('article', 'card candidate', make('div', 'bar', name, about, best, word), failure, check, changes.element, answer);
  /** @type {Status | undefined} */
  let shown;
  const refresh = async (/** @type {string} */ id) => {
    /** @type {Status} */
    const status = await call(sessionPath(id));
    if (!shown) fill(name, [jobLink(id, status.agentId)]);
    state(standing({ ...status, unapplied: false }), word);
    setText(about, joined(status.model, money(status.costUsd), status.activity));
    setText(failure, forPerson(status.failure?.error ?? ''));
    if (status.text !== shown?.text) showMarkdown(answer, status.text ?? '');
    if (status.done && !shown?.done && status.receipt?.check) fill(check, [checkView(status.receipt.check, command)]);
    if (status.done && status.unapplied) unapplied.add(id);
    else unapplied.delete(id);
    shown = status;
    if (status.workspace) await changes.show(status);
    return status.done ? 10_000 : 1500;
  };
  /** @type {(fault: Error) => void} */
  const failed = (fault) => void (failedFor(fault, 'session_not_found') && setText(failure, 'Its session was removed.'));
  if (sessionId) poll(signal, () => refresh(sessionId), { failed });
  return {
    element,
    show({ isBest }) {
      best.hidden = !isBest;
      element.classList.toggle('best', Boolean(isBest));
    },
  };
}

/**
 * @param {AbortSignal} signal
 * @returns {Pane}
 */
export function candidatesPane(signal) {
  const shared = { signal, unapplied: new Set(), check: '' };
  const [grid, verdict] = [make('div', 'candidates'), make('p', 'verdict')];
  const showCards = keyed(grid, (one) => one.sessionId ?? String(one.place), (/** @type {Candidate} */ one) => card(one, shared));
  const discardRest = button('Discard all that is not applied…', async () => {
    const ids = [...shared.unapplied];
    const warning = `The changes of ${counted(ids.length, 'candidate')} are deleted. This cannot be undone.`;
    if (await confirmed('Discard them?', warning, 'Discard')) await Promise.all(ids.map(discard));
  });
  /** @type {Candidate[]} */
  let candidates = [];
  let targets = 0;
  return {
    title: 'Candidates',
    element: make('div', 'stack', make('div', 'bar', verdict, discardRest), grid),
    show(_session, entries) {
      for (const { event } of entries) {
        if (event.type === 'accepted') [targets, shared.check] = [jobOf(event).fanOut?.targets.length ?? 0, checkName(event.checking)];
        // A judge is a child too, and comes after the targets.
        if (event.type === 'memo' && event.key.startsWith('child:') && candidates.length < targets) {
          candidates.push({ sessionId: event.key.slice('child:'.length), place: candidates.length });
        }
        if (event.type !== 'finished' || !event.results) continue;
        // A target that was cut off has no id among the results.
        if (event.results.every((result) => result.sessionId) || !candidates.length || event.stopReason === 'end_turn') {
          candidates = event.results.map((result, place) => ({ ...result, place, isBest: place === event.best }));
        }
        const none = event.receipt?.check?.passed === false ? 'No candidate passed its check.' : '';
        setText(verdict, event.verdict ?? (event.best === undefined ? none : 'The best is the smallest change among those that succeeded.'));
      }
      showCards(candidates);
      discardRest.hidden = shared.unapplied.size === 0;
      return true;
    },
  };
}
