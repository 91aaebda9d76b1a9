// What an isolated session has changed, file by file, with the choice to apply or discard it.
import { call, failedFor, sessionPath } from './client.js';
import { fileViews, parsePatch, tally } from './diff.js';
import { field, fill, make, rescueFocus } from './dom.js';
import { armLater, button, confirmed, notify } from './notices.js';
import { checkName, checkView } from './receipt.js';
import { counted, standing, state } from './words.js';

/** Git may need this long for a large repository. */
const PATIENCE_MS = 300_000;
/** How often the changes of a turn that is running are read, and those that could not be. */
const RUNNING_MS = 5000;
const FAILED = 'failed';

/**
 * @param {string} id
 * @returns {Promise<unknown>}
 */
export function discard(id) {
  return call(`${sessionPath(id)}/discard`, { body: {}, patience: PATIENCE_MS });
}

export class Changes {
  head = make('div', 'bar');
  files = make('div', 'files');
  element = make('div', 'changes', this.head, this.files);
  /** The state of the session that was last read for, and when. */
  read = { version: '', at: 0 };
  isReading = false;
  /** @type {string | undefined} */
  patch;
  /** @type {ReturnType<typeof parsePatch>} */
  parsed = [];
  /** What the head was drawn for. Drawing it again would take the focus from its buttons. */
  drawn = '';

  /**
   * @param {Session} session
   * @returns {Promise<void>}
   */
  async show(session) {
    const isBusy = ['running', 'needs you'].includes(standing(session));
    const version = `${isBusy} ${session.lastActivityAt} ${session.unapplied}`;
    if (this.isReading || version === this.read.version || ((isBusy || this.read.version === FAILED) && Date.now() - this.read.at < RUNNING_MS)) return;
    this.isReading = true;
    try {
      const { text } = await call(`${sessionPath(session.sessionId)}/diff`, { patience: PATIENCE_MS });
      this.showPatch(text);
      this.showHead(session, isBusy, isBusy ? 'No changes yet.' : 'No file was changed.');
      this.read = { version, at: Date.now() };
    } catch (error) {
      const isGone = failedFor(error, 'no_workspace');
      const gone = isBusy ? 'No changes yet.' : 'No changes are left to review.';
      // What was read earlier may be out of date, and must not stand beside a button that applies something else.
      this.showPatch('');
      this.showHead(session, isBusy, isGone ? gone : /** @type {Error} */ (error).message);
      this.read = { version: isGone || failedFor(error, 'too_large') ? version : FAILED, at: Date.now() };
    }
    this.isReading = false;
  }

  /**
   * @param {string} patch
   * @returns {void}
   */
  showPatch(patch) {
    if (patch === this.patch) return;
    [this.patch, this.parsed, this.drawn] = [patch, parsePatch(patch), ''];
    fill(this.files, fileViews(this.parsed));
  }

  /**
   * @param {Session} session
   * @param {boolean} isBusy
   * @param {string} otherwise What to say if there are no files.
   * @returns {void}
   */
  showHead({ sessionId, unapplied }, isBusy, otherwise) {
    const [files, drawn] = [this.parsed, `${isBusy} ${unapplied} ${otherwise}`];
    if (drawn === this.drawn) return;
    this.drawn = drawn;
    const sum = (/** @type {'additions' | 'deletions'} */ count) => files.reduce((total, file) => total + file[count], 0);
    const size = [make('strong', '', counted(files.length, 'file')), ' ', tally({ additions: sum('additions'), deletions: sum('deletions') })];
    const [mayChoose, hasFiles] = [!isBusy && unapplied, files.length > 0];
    const choices = [
      hasFiles && armLater(button('Apply', () => this.apply(sessionId), 'primary')),
      hasFiles && button('To a branch…', () => this.applyToBranch(sessionId)),
      button('Discard…', () => this.discard(sessionId)),
    ];
    fill(this.head, [
      hasFiles ? make('p', 'grow', ...size) : make('p', 'grow quiet', otherwise),
      mayChoose ? make('div', 'bar', ...choices) : hasFiles && (isBusy ? make('span', 'quiet', 'so far') : state('applied')),
    ]);
    rescueFocus();
  }

  /**
   * @param {string} id
   * @param {string} [branch]
   * @returns {Promise<void>}
   */
  async apply(id, branch) {
    const { files } = await call(`${sessionPath(id)}/apply`, { body: { branch }, patience: PATIENCE_MS });
    notify(`Applied ${counted(files.length, 'file')} to ${branch ? `the branch ${branch}` : 'your working tree'}.`);
  }

  /**
   * @param {string} id
   * @returns {Promise<void>}
   */
  async applyToBranch(id) {
    const name = make('input', { required: true, spellcheck: false, autocapitalize: 'none' });
    if (await confirmed('Commit the changes on a new branch', field('Branch', name), 'Commit')) await this.apply(id, name.value);
  }

  /**
   * @param {string} id
   * @returns {Promise<void>}
   */
  async discard(id) {
    if (!(await confirmed('Discard these changes?', 'The private copy is deleted. This cannot be undone.', 'Discard'))) return;
    await discard(id);
    notify('The changes were discarded.');
  }
}

/**
 * A job's latest check and its changes.
 * @returns {Pane}
 */
export function resultPane() {
  const [check, changes] = [make('div'), new Changes()];
  let command = '';
  return {
    title: 'Changes',
    element: make('div', 'stack', check, changes.element),
    show(session, entries) {
      for (const { event } of entries) {
        if (event.type === 'accepted' && event.checking) command = checkName(event.checking);
        // An earlier turn's check says nothing of what this one changes.
        if (event.type === 'started') fill(check, []);
        if (event.type === 'finished' && event.receipt?.check) fill(check, [checkView(event.receipt.check, command)]);
      }
      changes.element.hidden = !session.workspace;
      if (session.workspace) changes.show(session);
      return Boolean(session.workspace || command);
    },
  };
}
