// Writing a prompt and sending it exactly once.
import { keep, recall } from './account.js';
import { attention } from './attention.js';
import { Failure, sessionPath, startTurn, summary } from './client.js';
import { address, make, setText } from './dom.js';
import { attempt } from './notices.js';
import { checkName } from './receipt.js';

/** The statuses that the same call would always get. */
const REFUSALS = [400, 403, 404, 409, 413, 422];

/** A box whose text is kept under a name, and that remembers a call whose reply was lost. */
export class Draft {
  /**
   * @param {string} name
   * @param {HTMLFormElement} form
   * @param {() => Promise<unknown>} send
   */
  constructor(name, form, send) {
    this.name = name;
    const box = make('textarea', { rows: 2, required: true, ariaLabel: 'Prompt', value: recall(`draft ${name}`) ?? '' });
    this.box = box;
    /** @type {{meant: string, submission: Submission} | undefined} */
    this.unsure = recall(`unsure ${name}`);
    box.addEventListener('input', () => keep(`draft ${name}`, box.value || undefined));
    box.addEventListener('keydown', (event) => {
      // A phone's keyboard has no Shift+Enter, so there Enter starts a line.
      if (event.key !== 'Enter' || event.shiftKey || event.isComposing || matchMedia('(pointer: coarse)').matches) return;
      event.preventDefault();
      form.requestSubmit();
    });
    form.addEventListener('submit', async (event) => {
      event.preventDefault();
      if (form.ariaBusy || !box.value.trim()) return;
      form.ariaBusy = 'true';
      await attempt(send);
      form.ariaBusy = null;
    });
  }

  /**
   * Sends the text, which stays in the box until it is taken, and gives its session.
   *
   * If the last call for the same text and `choices` got no clear answer, that very call is made again. The session may
   * have changed since, because of it, and `prepare` would then make another.
   * @param {(prompt: string) => Promise<Submission> | Submission} prepare
   * @param {unknown} choices
   * @returns {Promise<string>}
   */
  async send(prepare, choices = null) {
    const prompt = this.box.value;
    const meant = JSON.stringify([prompt, choices]);
    let submission = this.unsure?.meant === meant && this.unsure.submission;
    if (!submission) {
      const { path, body } = await prepare(prompt);
      // `randomUUID` is missing on plain HTTP.
      const idempotencyKey = crypto.getRandomValues(new Uint32Array(4)).join('-');
      submission = { path, body: { ...body, idempotencyKey, background: true } };
      this.doubt({ meant, submission });
    }
    const session = await startTurn(submission.path, submission.body).catch((error) => {
      const { status = 0 } = error instanceof Failure ? error.facts : {};
      if (REFUSALS.includes(status)) this.doubt(undefined);
      throw status ? error : new Error(`${error.message} Send it again: it will not run twice.`);
    });
    this.doubt(undefined);
    if (this.box.value.startsWith(prompt)) this.box.value = this.box.value.slice(prompt.length);
    keep(`draft ${this.name}`, this.box.value || undefined);
    return session;
  }

  /**
   * @param {Draft['unsure']} unsure
   * @returns {void}
   */
  doubt(unsure) {
    this.unsure = unsure;
    keep(`unsure ${this.name}`, unsure);
  }
}

const MODES = {
  busy: { verb: 'Steer', hint: 'Tell it something while it works' },
  idle: { verb: 'Send', hint: 'Send another prompt' },
  closed: { verb: 'Follow up', hint: 'Go on from here in a new job' },
};

/** The prompt box under a transcript. */
export class Composer {
  element = make('form', { className: 'composer', hidden: true });
  verb = make('button', 'primary');
  again = make('input', { type: 'checkbox', checked: true });
  check = make('code');
  option = make('label', 'quiet', this.again, ' Check with ', this.check);
  /** @type {keyof typeof MODES} */
  mode = 'idle';
  /** @type {Checking | undefined} */
  checking;

  /**
   * @param {string} id
   * @param {AbortSignal} signal
   */
  constructor(id, signal) {
    const draft = new Draft(id, this.element, async () => {
      const session = await draft.send((prompt) => this.submission(id, prompt));
      if (session === id) return;
      if (!signal.aborted) location.hash = address({ session });
      // A failure that has been followed up is dealt with.
      const source = await summary(id).catch(() => undefined);
      if (source?.success === false) attention.dismiss([source]);
    });
    this.box = draft.box;
    this.element.append(make('div', 'write', this.box, this.verb), this.option);
  }

  /**
   * @param {string} id
   * @param {string} prompt
   * @returns {Submission}
   */
  submission(id, prompt) {
    const { check, attempts } = (this.mode !== 'busy' && this.again.checked && this.checking) || {};
    if (this.mode === 'closed') return { path: '/tasks', body: { prompt, check, attempts, fromSessionId: id } };
    return { path: `${sessionPath(id)}/prompts`, body: { prompt, check, attempts, steer: this.mode === 'busy' } };
  }

  /**
   * @param {keyof typeof MODES} mode
   * @param {Checking | undefined} checking
   * @returns {void}
   */
  show(mode, checking) {
    this.mode = mode;
    this.checking = checking;
    this.element.hidden = false;
    this.box.placeholder = MODES[mode].hint;
    this.option.hidden = !checking || mode === 'busy';
    setText(this.verb, MODES[mode].verb);
    setText(this.check, checkName(checking));
  }
}
