// A session's journal as a transcript. Each entry only adds to the page or amends one element.

/**
 * @param {string} label
 * @param {...(Node | string)} content
 * @returns {HTMLDetailsElement}
 */
function folded(label, ...content) {
  return make('details', '', make('summary', '', label), ...content);
}

/**
 * @param {Record<string, any>} receipt
 * @returns {HTMLElement}
 */
function receiptView(receipt) {
  /** @type {(items: any[] | undefined, line: (item: any) => string) => string} */
  const lines = (items, line) => (Array.isArray(items) ? items.map(line).join('\n') : '');
  /** @type {(action: any) => string} */
  const decided = (action) => (action.rule ? `${action.title} [${action.rule}]` : action.title);
  const facts = {
    'Tool calls': lines(receipt.toolCalls, (call) => `${call.title} (${call.status})`) || 'none',
    Allowed: lines(receipt.permissions?.granted, decided),
    Denied: lines(receipt.permissions?.denied, decided),
    'Files changed': lines(receipt.filesChanged, (file) => `${file.path} (${file.change})`),
    Cost: receipt.cost && `${receipt.cost.amount} ${receipt.cost.currency}`,
    Context: receipt.context && pretty(receipt.context),
    'Not listed': receipt.omitted && pretty(receipt.omitted),
  };
  const given = Object.entries(facts).filter(([, fact]) => fact);
  const view = folded('Receipt', make('dl', '', ...given.flatMap(([name, fact]) => [make('dt', '', name), make('dd', 'text', fact)])));
  view.open = Boolean(facts['Files changed']);
  return view;
}

/**
 * Spells out the characters that control, hide or reorder, so that what is approved is what is seen.
 * @param {string} text
 * @returns {string}
 */
function spelledOut(text) {
  const hiding = /[^\P{Cc}\n\t]|[\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu;
  return text.replace(hiding, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/**
 * @param {string} diff
 * @returns {HTMLElement}
 */
function diffView(diff) {
  const view = make('span');
  for (const line of diff.split(/^/m)) view.append(make('span', line[0] === '+' ? 'good' : line[0] === '-' ? 'bad' : '', line));
  return view;
}

/**
 * All of a request for permission, with any field that a newer Callboard has added. Nothing is folded or clipped.
 * @param {Record<string, any>} permission
 * @returns {HTMLElement[]}
 */
function requestView({ type, permissionId, gate, agentId, title, kind, command, paths = [], diff, detail, ...newer }) {
  /** @type {(name: string, content: Node | string) => HTMLElement[]} */
  const field = (name, content) => [make('dt', 'text', spelledOut(name)), make('dd', '', make('pre', '', content))];
  const inputs = detail == null ? {} : typeof detail === 'object' && !Array.isArray(detail) ? detail : { input: detail };
  const rest = [...Object.entries(inputs), ...Object.entries(newer)].filter(([, value]) => value !== command && !paths.includes(value));
  const fields = [
    command ? field('command', spelledOut(command)) : [],
    ...paths.map((/** @type {string} */ path) => field('path', spelledOut(path))),
    diff ? field('diff', diffView(spelledOut(diff))) : [],
    ...rest.map(([name, value]) => field(name, spelledOut(pretty(value)))),
  ];
  const asker = make('span', 'quiet', spelledOut(`${agentId ?? 'An agent'} asks for permission (${kind}): `));
  const list = make('dl');
  fields.forEach((pair) => list.append(...pair));
  return [make('p', 'text', asker, make('strong', '', spelledOut(title))), list];
}

class TurnView {
  flow = make('div', 'flow');
  word = state('queued');
  note = make('span', 'quiet');
  /** @type {Map<string, {view: HTMLElement, word: HTMLElement, at: number, items?: HTMLElement}>} */
  calls = new Map();
  /** @type {Map<string, HTMLElement>} */
  questions = new Map();
  /** @type {HTMLElement | undefined} */
  plan;
  /** @type {HTMLElement | undefined} */
  steps;

  /**
   * @param {string} session
   * @param {Entry} accepted
   */
  constructor(session, { at, event }) {
    this.session = session;
    this.acceptedAt = at;
    const attached = event.attachments?.length ? [make('p', 'quiet', `${event.attachments.length} attached`)] : [];
    const asked = make('div', 'asked text', event.prompt ?? '', ...attached);
    this.element = make('article', 'turn', asked, this.flow, make('footer', '', this.word, this.note));
  }

  /**
   * @param {Entry} entry
   * @returns {void}
   */
  add({ at, event }) {
    switch (event.type) {
      case 'started': return void state(this.questions.size ? 'waiting' : 'running', this.word);
      case 'suspended': return this.suspend();
      case 'cancel_requested': return void state('stopping', this.word);
      case 'activity': return setText(this.note, event.text);
      case 'text': return this.last('answer', () => make('p', 'text')).append(event.text);
      case 'thought': return this.last('thought', () => folded('Thinking', make('p', 'text quiet'))).lastElementChild?.append(event.text);
      case 'warning': return this.flow.append(make('p', 'text warning', `Warning: ${event.text}`));
      case 'plan': return this.showPlan(event.steps);
      case 'memo': return void (event.key === 'recipe' && this.flow.append(folded('Recipe', make('pre', '', pretty(event.value)))));
      case 'tool_call': return this.startCall(event, at);
      case 'tool_result': return this.endCall(event, at);
      case 'permission_asked': return this.ask(event);
      case 'permission_decided': return this.settle(event.permissionId, event.allow ? 'allowed' : 'denied');
      case 'finished': return this.finish(event, at);
    }
  }

  /**
   * The last block if it is of this kind, so that streamed pieces join.
   * @param {string} kind
   * @param {() => HTMLElement} create
   * @returns {Element}
   */
  last(kind, create) {
    if (this.flow.lastElementChild?.classList.contains(kind)) return this.flow.lastElementChild;
    const block = this.flow.appendChild(create());
    block.classList.add(kind);
    return block;
  }

  /**
   * @param {string} title
   * @returns {HTMLElement}
   */
  list(title) {
    const list = make('ol');
    this.flow.append(make('section', 'steps', make('h3', '', title), list));
    return list;
  }

  /**
   * @param {{content: string, status: string}[]} steps
   * @returns {void}
   */
  showPlan(steps) {
    this.plan ??= this.list('Plan');
    this.plan.replaceChildren(...steps.map((step) => make('li', '', step.content, state(step.status))));
  }

  /**
   * @param {Record<string, any>} call
   * @param {number} at
   * @returns {void}
   */
  startCall({ id, name, kind, arguments: input }, at) {
    const word = state('running');
    const label = kind === 'step' ? [] : [make('span', 'quiet', kind ?? 'tool')];
    const view = make('details', 'call', make('summary', '', word, ...label, name));
    if (input != null) view.append(make('pre', '', pretty(input)));
    this.calls.set(id, { view, word, at });
    if (kind === 'step') this.listOf(id).append(make('li', '', view));
    else this.flow.append(view);
  }

  /**
   * Where a step of a run goes. An item, such as `label[2]`, goes under the step that maps over its list.
   * @param {string} id
   * @returns {HTMLElement}
   */
  listOf(id) {
    const step = id.endsWith(']') && this.calls.get(id.slice(0, id.lastIndexOf('[')));
    if (!step) return (this.steps ??= this.list('Steps'));
    if (!step.items) step.view.after((step.items = make('ul', 'items')));
    return step.items;
  }

  /**
   * The run lost its process. The steps that it takes up again are listed anew.
   * @returns {void}
   */
  suspend() {
    this.calls.forEach((call) => state('interrupted', call.word));
    this.calls.clear();
    state(this.questions.size ? 'waiting' : 'queued', this.word);
  }

  /**
   * @param {Record<string, any>} result
   * @param {number} at
   * @returns {void}
   */
  endCall({ id, text, isError }, at) {
    const call = this.calls.get(id);
    if (!call) return;
    this.calls.delete(id);
    state(isError ? 'failed' : 'done', call.word);
    call.view.firstElementChild?.append(make('span', 'quiet took', duration(at - call.at)));
    if (text) call.view.append(make('pre', '', text));
  }

  /**
   * @param {Record<string, any>} permission
   * @returns {void}
   */
  ask(permission) {
    const { permissionId } = permission;
    /** @type {(allow: boolean, remember?: boolean) => () => Promise<void>} */
    const decide = (allow, remember) => async () => {
      await call(`${sessionPath(this.session)}/permit`, { permissionId, allow, remember, waitMs: 0 });
      part('prompt', HTMLElement).focus();
    };
    const answers = make('div', 'bar', button('Allow', decide(true), 'primary'), button('Deny', decide(false)));
    const { gate, tool, command, paths } = permission;
    if (!gate && (tool || command || paths)) answers.append(button('Remember for this session', decide(true, true)));
    this.flow.append(make('div', 'permission', ...requestView(permission), answers));
    this.questions.set(permissionId, answers);
    state('waiting', this.word);
  }

  /**
   * @param {string} id
   * @param {string} answer
   * @returns {void}
   */
  settle(id, answer) {
    this.questions.get(id)?.replaceChildren(state(answer));
    this.questions.delete(id);
    state('running', this.word);
  }

  /**
   * @param {Record<string, any>} outcome
   * @param {number} at
   * @returns {void}
   */
  finish({ stopReason, failure, receipt, usage, model, costUsd, output, result, results }, at) {
    [...this.questions.keys()].forEach((id) => this.settle(id, 'unanswered'));
    this.calls.forEach((call) => state('unfinished', call.word));
    for (const [label, value] of Object.entries({ Output: output, Result: result, Results: results })) {
      if (value != null) this.flow.append(folded(label, make('pre', '', pretty(value))));
    }
    if (failure) this.flow.append(make('p', 'text bad', failure.error));
    if (receipt) this.flow.append(receiptView(receipt));
    state(stopReason === 'end_turn' ? 'done' : stopReason === 'error' ? 'failed' : stopReason, this.word);
    const tokens = usage && `${usage.inputTokens} tokens in, ${usage.outputTokens} out`;
    const facts = [duration(at - this.acceptedAt), model, tokens, costUsd && `$${costUsd.toFixed(4)}`];
    setText(this.note, facts.filter(Boolean).join(' · '));
  }
}

class Transcript {
  /**
   * Turns that have not ended.
   * @type {Map<string | undefined, TurnView>}
   */
  open = new Map();
  closed = false;
  /** It is a run of a workflow, which takes no prompts. */
  isRun = false;
  /** Its latest turn stopped short of the end. */
  stopped = false;

  /**
   * @param {HTMLElement} element
   * @param {string} session
   */
  constructor(element, session) {
    this.element = element;
    this.session = session;
    element.replaceChildren();
  }

  /**
   * @param {Entry[]} entries
   * @returns {void}
   */
  add(entries) {
    const { element } = this;
    const atEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 40;
    for (const entry of entries) {
      const { type, reason } = entry.event;
      if (type === 'accepted') {
        const turn = new TurnView(this.session, entry);
        this.open.set(entry.requestId, turn);
        element.append(turn.element);
      } else if (type === 'closed') {
        this.closed = true;
        element.append(make('p', 'quiet', `The session is closed${reason ? `: ${reason}` : '.'}`));
      }
      this.open.get(entry.requestId)?.add(entry);
      if (type === 'finished') {
        this.open.delete(entry.requestId);
        this.stopped = !['end_turn', 'max_turns'].includes(entry.event.stopReason);
      }
    }
    if (atEnd) element.scrollTop = element.scrollHeight;
  }
}
