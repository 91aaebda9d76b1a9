// One turn of a transcript. Each entry of the journal only adds to it, or amends one element.
import { folded, jobLink, make, preformatted, setText } from './dom.js';
import { showMarkdown } from './markdown.js';
import { receiptView } from './receipt.js';
import { requestView } from './request.js';
import { duration, ending, fieldsOf, forPerson, joined, money, pretty, spelledOut, state } from './words.js';

/** The result that Callboard writes for a call which its worker left open. The receipt has it as `unfinished`. */
const NO_END = 'the worker reported no end for this call';

/** @typedef {{view: HTMLDetailsElement, word: HTMLElement, name: string, kind: string, at: number, items?: HTMLElement}} Call */

/**
 * Named values, with a text as its lines and not as JSON.
 * @param {unknown} value
 * @returns {HTMLElement}
 */
export function valuesView(value) {
  const pairs = fieldsOf(value, 'input').flatMap(([name, inner]) => [make('dt', '', name), make('dd', '', preformatted(pretty(inner)))]);
  return make('dl', 'facts', ...pairs);
}

export class TurnView {
  flow = make('div', 'flow');
  word = state('queued');
  note = make('span', 'quiet');
  /**
   * The calls that have not ended.
   * @type {Map<string, Call>}
   */
  calls = new Map();
  /** @type {{permission: Permission, word: HTMLElement, by: HTMLElement, call?: Call} | undefined} */
  asking;
  /**
   * The block that streamed text goes on in.
   * @type {{element: HTMLElement, text: string} | undefined}
   */
  answer;
  /** @type {HTMLElement | undefined} */
  plan;

  /**
   * @param {TurnInput} input
   * @param {number} at
   */
  constructor({ prompt, attachments }, at) {
    this.acceptedAt = at;
    const attached = attachments?.length ? make('p', 'quiet', `${attachments.length} attached`) : '';
    this.asked = make('div', 'asked text', prompt, attached);
    this.element = make('article', 'turn', this.asked, this.flow, make('p', 'ending', this.word, this.note));
  }

  /**
   * @param {Entry} entry
   * @returns {void}
   */
  add({ at, event }) {
    switch (event.type) {
      case 'started': return void state(this.asking ? 'waiting' : 'running', this.word);
      case 'suspended': return this.suspend();
      case 'cancel_requested': return void state('stopping', this.word);
      case 'activity': return setText(this.note, event.text);
      case 'text': return this.say(event.text);
      case 'thought': return this.think(event.text);
      case 'warning': return this.flow.append(make('p', 'text warning', forPerson(event.text)));
      case 'plan': return this.showPlan(event.steps);
      case 'memo': return this.linkChild(event.key, event.value);
      case 'tool_call': return this.startCall(event, at);
      case 'tool_result': return this.endCall(event, at);
      case 'permission_asked': return this.ask(event);
      case 'permission_decided':
        return this.settle(event.allow ? 'granted' : event.withdrawn ? 'withdrawn' : 'denied', joined(event.by && `by ${event.by}`, event.reason));
      case 'finished': return this.finish(event, at);
      default:
    }
  }

  /**
   * @param {string} text
   * @returns {void}
   */
  say(text) {
    if (this.answer?.element !== this.flow.lastElementChild) this.answer = { element: this.flow.appendChild(make('div', 'answer')), text: '' };
    this.answer.text += text;
    showMarkdown(this.answer.element, this.answer.text);
  }

  /**
   * @param {string} text
   * @returns {void}
   */
  think(text) {
    if (!this.flow.lastElementChild?.matches('.thought')) {
      this.flow.append(make('details', 'line thought', make('summary', '', 'Thinking'), make('p', 'inside text quiet')));
    }
    this.flow.lastElementChild?.lastElementChild?.append(text);
  }

  /**
   * @param {{content: string, status: string}[]} steps
   * @returns {void}
   */
  showPlan(steps) {
    this.plan ??= this.flow.appendChild(make('ol', { className: 'plan', ariaLabel: 'Plan' }));
    this.plan.replaceChildren(...steps.map((step) => make('li', 'bar', make('span', 'grow', step.content), state(step.status))));
  }

  /**
   * @param {ToolCall} call
   * @param {number} at
   * @returns {void}
   */
  startCall({ id, name, kind = 'tool', arguments: input }, at) {
    const word = state('running');
    const view = folded(kind === 'step' ? 'line step' : 'line call', [make('span', 'kind', kind), make('span', 'grow', spelledOut(name)), word], () => [valuesView(input)]);
    this.calls.set(id, { view, word, name, kind, at });
    // An item such as `label[2]`, or a called recipe's `each/write`, goes under the step that it is part of.
    const parent = kind === 'step' ? this.calls.get(id.replace(/\[\d+\]$|\/[^/[]*$/, '')) : undefined;
    if (!parent || parent.view === view) return this.flow.append(view);
    if (!parent.items) parent.view.after((parent.items = make('div', 'items')));
    parent.items.append(view);
  }

  /**
   * @param {ToolResult} result
   * @param {number} at
   * @returns {void}
   */
  endCall({ id, text, isError }, at) {
    const call = this.calls.get(id);
    if (!call) return;
    this.calls.delete(id);
    state(text === NO_END ? 'unfinished' : isError ? 'failed' : 'completed', call.word);
    call.word.before(make('span', 'quiet took', duration(at - call.at)));
    const showResult = () => call.view.append(make('div', 'inside', preformatted(text ?? '')));
    if (text && call.view.open) showResult();
    else if (text) call.view.addEventListener('toggle', showResult, { once: true });
  }

  /**
   * Puts a session that this turn started under its step, or else in the flow.
   * @param {string} memo
   * @param {unknown} value
   * @returns {void}
   */
  linkChild(memo, value) {
    if (!memo.startsWith('child:')) return;
    const id = memo.slice('child:'.length);
    const { key } = /** @type {{key?: string}} */ (value ?? {});
    const step = this.calls.get(key?.replace(/:\d+$/, '') ?? '');
    if (step) step.view.after(make('p', 'child', jobLink(id, `Session of ${step.name}`)));
    else this.flow.append(make('p', 'child', jobLink(id, `Started the session ${id.slice(-8)}`)));
  }

  /**
   * @param {Permission} permission
   * @returns {void}
   */
  ask(permission) {
    const [word, by] = [state('waiting'), make('span', 'quiet took')];
    const summary = [make('span', 'kind', permission.gate ? 'gate' : 'request'), make('span', 'grow', spelledOut(permission.title)), by, word];
    this.flow.append(folded('line request', summary, () => [requestView(permission)]));
    // A request does not name its call. Most have its title, and Codex and opencode ask right after they announce it.
    const [names, open] = [[permission.title, permission.tool], [...this.calls.values()].filter(({ kind }) => kind !== 'step')];
    const call = open.findLast(({ name }) => names.includes(name)) ?? open.findLast(({ kind }) => kind === permission.kind) ?? open.at(-1);
    this.asking = { permission, word, by, call };
    setText(this.note, '');
    for (const waits of [this.word, call?.word]) if (waits) state('waiting', waits);
  }

  /**
   * Ends the open request, with the word that the receipt lists it under.
   * @param {'granted' | 'denied' | 'withdrawn'} how
   * @param {string} about
   * @returns {void}
   */
  settle(how, about = '') {
    if (!this.asking) return;
    const { word, by, call } = this.asking;
    this.asking = undefined;
    state(how, word);
    setText(by, about);
    if (call?.word.textContent === 'waiting') state(how === 'granted' ? 'running' : how, call.word);
    if (this.word.textContent === 'waiting') state('running', this.word);
  }

  /**
   * A run was parked at a gate, or lost its process. The steps that it takes up again are listed anew.
   * @returns {void}
   */
  suspend() {
    this.calls.forEach((call) => state(this.asking ? 'paused' : 'interrupted', call.word));
    this.calls.clear();
    state(this.asking ? 'waiting' : 'queued', this.word);
  }

  /**
   * @param {Outcome} outcome
   * @param {number} at
   * @returns {void}
   */
  finish(outcome, at) {
    const { failure, receipt, usage, model, costUsd, output, result } = outcome;
    this.settle('withdrawn');
    this.calls.forEach((call) => state('unfinished', call.word));
    for (const [label, value] of Object.entries({ Output: output, Result: result })) {
      if (value !== undefined && value !== null) this.flow.append(folded('line', [label], () => [preformatted(pretty(value))]));
    }
    if (failure) this.flow.append(make('p', 'text failure', forPerson(failure.error)));
    this.flow.append((receipt && receiptView(receipt)) || '');
    state(ending(outcome), this.word);
    const tokens = usage && `${usage.inputTokens.toLocaleString()} tokens in, ${usage.outputTokens.toLocaleString()} out`;
    setText(this.note, joined(duration(at - this.acceptedAt), model, tokens, money(costUsd)));
  }
}
