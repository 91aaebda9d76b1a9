// One job: its heading, its transcript, the pane beside that, its open request and the prompt box.
import { attention } from './attention.js';
import { candidatesPane } from './candidates.js';
import { resultPane } from './changes.js';
import { call, failedFor, happenings, poll, sessionPath, startTurn, summary } from './client.js';
import { Composer } from './composer.js';
import { address, fill, heading, jobLink, make, rescueFocus, setText } from './dom.js';
import { armLater, button, confirmed, notify } from './notices.js';
import { Desk } from './request.js';
import { runPane } from './run.js';
import { Transcript } from './transcript.js';
import { agentName, FAN_OUT, folderName, joined, money, RUN, standing, state } from './words.js';

const POLL_MS = { running: 250, resting: 1000 };

/** The transcript and a pane: side by side where there is room, and otherwise one at a time. */
class Panes {
  switcher = make('div', { className: 'switcher', role: 'group', ariaLabel: 'Show', hidden: true });
  element = make('div', 'panes');

  /**
   * @param {HTMLElement} transcript
   * @param {Pane} pane
   * @param {Session} session
   */
  constructor(transcript, { title, element }, { agentId, unapplied, status }) {
    const names = [agentId === RUN ? 'Steps' : 'Conversation', title];
    const sides = [transcript, make('div', { className: 'beside', role: 'region', ariaLabel: title, tabIndex: 0 }, element)];
    const buttons = names.map((name) => make('button', { type: 'button' }, name));
    const choose = (/** @type {number} */ chosen) => {
      buttons.forEach((one, index) => (one.ariaPressed = String(index === chosen)));
      this.element.dataset.chosen = chosen ? 'pane' : 'transcript';
    };
    buttons.forEach((one, index) => one.addEventListener('click', () => choose(index)));
    choose(Number(agentId === FAN_OUT || Boolean(unapplied && status !== 'busy')));
    this.switcher.append(...buttons);
    this.element.append(...sides.map((side, index) => make('div', 'pane', make('h2', 'unseen', names[index]), side)));
  }

  /**
   * @param {boolean} hasPane
   * @returns {void}
   */
  show(hasPane) {
    this.switcher.hidden = !hasPane;
    this.element.classList.toggle('alone', !hasPane);
  }
}

class Job {
  transcript = new Transcript();
  word = state('');
  about = make('span');

  /**
   * @param {Session} session
   * @param {HTMLElement} title
   * @param {AbortSignal} signal
   */
  constructor(session, title, signal) {
    const { sessionId: id, agentId, parentSessionId: parent, fromSessionId: source } = session;
    this.path = sessionPath(id);
    this.title = title;
    this.pane = agentId === RUN ? runPane() : agentId === FAN_OUT ? candidatesPane(signal) : resultPane();
    this.panes = new Panes(this.transcript.element, this.pane, session);
    this.desk = new Desk(id, this.transcript.element);
    // Callboard's own agents take no prompts.
    this.composer = agentId.startsWith('callboard:') ? undefined : new Composer(id, signal);
    this.actions = {
      resume: button('Continue run', () => this.resume(), 'primary'),
      cancel: button('Cancel work', () => call(`${this.path}/cancel`, { body: {} })),
      remove: button('Remove…', () => this.remove(), 'plain'),
    };
    const kin = [parent && jobLink(parent, 'Part of a larger job'), source && jobLink(source, 'Follows an earlier job')];
    const facts = make('p', 'bar quiet', this.word, this.about, ...kin);
    this.head = make('div', 'job-head', make('div', 'grow', title, facts), make('div', 'bar', ...Object.values(this.actions)));
  }

  /** @returns {Child[]} */
  get parts() {
    return [this.head, this.panes.switcher, this.panes.element, this.desk.element, this.composer?.element];
  }

  /**
   * @param {Session} session
   * @param {Entry[]} entries
   * @param {boolean} isWhole Whether the journal has been read to its end. Until then a request may be long decided.
   * @returns {void}
   */
  show(session, entries, isWhole) {
    const { transcript, actions } = this;
    entries.forEach((entry) => transcript.add(entry));
    this.panes.show(this.pane.show(session, entries));
    setText(this.title, session.title || 'No prompt yet');
    this.showFacts(session);

    const isBusy = transcript.open.size > 0;
    const stoppedShort = transcript.last && !['end_turn', 'max_turns'].includes(transcript.last.outcome.stopReason);
    const mayResume = isWhole && session.agentId === RUN && stoppedShort && !isBusy && !transcript.isClosed;
    if (mayResume && actions.resume.hidden) armLater(actions.resume);
    // It takes the place of Continue run, under the same pointer.
    if (isBusy && actions.cancel.hidden) armLater(actions.cancel);
    [actions.resume.hidden, actions.cancel.hidden, actions.remove.hidden] = [!mayResume, !isBusy, isBusy];
    if (!isWhole) return;
    this.desk.show(transcript.request);
    this.composer?.show(isBusy ? 'busy' : transcript.isClosed ? 'closed' : 'idle', transcript.checking);
    if (entries.length) rescueFocus();
  }

  /**
   * @param {Session} session
   * @returns {void}
   */
  showFacts(session) {
    const { agentId, costUsd, cwd = '', workspace } = session;
    const word = standing(attention.withChildren(session));
    // The side bar must not go on saying otherwise.
    if (this.word.textContent && this.word.textContent !== word) happenings.dispatchEvent(new Event('changed'));
    state(word, this.word);
    setText(this.about, joined(agentName(agentId), money(costUsd), cwd && `in ${workspace ? 'a copy of ' : ''}${folderName(cwd)}`));
    this.about.title = cwd;
  }

  /** @returns {Promise<unknown>} */
  resume() {
    // With the key that `workflow_run` uses, all who continue from the same ending get one turn.
    const idempotencyKey = `after:${this.transcript.last?.requestId}`;
    return startTurn(`${this.path}/prompts`, { prompt: 'continue', idempotencyKey, background: true });
  }

  /** @returns {Promise<void>} */
  async remove() {
    const warning = 'Its transcript is deleted, with those of the sessions that it started. This cannot be undone.';
    if (!(await confirmed('Remove this job?', warning, 'Remove'))) return;
    await call(`${this.path}/remove`, { body: {} });
    location.hash = address({ view: 'jobs' });
  }
}

/**
 * @param {Visit} visit
 * @returns {HTMLElement}
 */
export function jobView({ place, signal }) {
  const [id, title] = [place.get('session') ?? '', heading('Loading…')];
  const element = make('div', 'job', make('div', 'job-head', title));
  /** @type {Job | undefined} */
  let job;
  /** @type {Session | undefined} */
  let session;
  let after = 0;
  const refresh = async () => {
    for (let more = true; more && !signal.aborted; ) {
      /** @type {{entries: Entry[], more: boolean}} */
      const page = await call(`${sessionPath(id)}/journal?after=${after}`);
      // Applying and discarding change a session that is at rest, and write nothing in its journal.
      if (!session || page.entries.length || !job?.transcript.open.size) session = await summary(id);
      if (signal.aborted) break;
      if (!job) {
        job = new Job(session, title, signal);
        fill(element, job.parts).classList.toggle('wide', session.agentId === FAN_OUT);
      }
      [after, more] = [page.entries.at(-1)?.seq ?? after, page.more];
      job.show(session, page.entries, !more);
    }
    return job?.transcript.open.size && !job.transcript.request ? POLL_MS.running : POLL_MS.resting;
  };
  /** @type {(error: Error) => Promise<undefined>} */
  const ended = async (error) => {
    if (!failedFor(error, 'session_not_found')) throw error;
    fill(element, [make('div', 'page', heading('There is no such job'), make('p', 'quiet', 'It was removed, or it is not yours.'))]);
    rescueFocus();
  };
  // A server that does not answer is told of at the top of the page.
  const failed = (/** @type {Error} */ error) => failedFor(error, 'offline') || failedFor(error, 'not answering') || notify(error.message, 'bad');
  poll(signal, () => refresh().catch(ended), { failed });
  return element;
}
