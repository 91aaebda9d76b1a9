// A request for permission: all that it says, and the desk where it is decided.
import { call, failedFor, Failure, sessionPath } from './client.js';
import { diffView } from './diff.js';
import { fill, make } from './dom.js';
import { formOf } from './form.js';
import { armLater, button } from './notices.js';
import { agentName, fieldsOf, pretty, spelledOut } from './words.js';

/** The fields that have a place of their own, or are only for programs. */
const PLACED = new Set(['type', 'permissionId', 'gate', 'reserved', 'agentId', 'title', 'kind', 'command', 'paths', 'diff', 'detail']);

/**
 * All of a request, with any field that a newer Callboard has added. Nothing is folded or clipped.
 * @param {Permission} permission
 * @returns {HTMLElement}
 */
export function requestView(permission) {
  const { title, command, paths = [], diff, detail, kind } = permission;
  const list = make('dl', 'facts');
  /** @type {(name: string, content: Node | string) => void} */
  const add = (name, content) => {
    list.append(make('dt', '', spelledOut(name)), make('dd', '', typeof content === 'string' ? make('pre', 'whole', spelledOut(content)) : content));
  };
  if (command) add('command', command);
  for (const path of paths) add('path', path);
  // The head of one file's diff only repeats its path.
  const head = `--- ${paths[0]}\n+++ ${paths[0]}\n`;
  if (diff) add('diff', diffView(paths.length === 1 && diff.startsWith(head) ? diff.slice(head.length) : diff));
  const changed = textsOf(diff ?? '');
  for (const [name, value] of [...fieldsOf(detail, 'input'), ...Object.entries(permission).filter(([key]) => !PLACED.has(key))]) {
    const text = pretty(value);
    const isShown = text === command || text === title || paths.includes(text) || changed.includes(text.replace(/\n$/, ''));
    if (!isShown && !(kind === 'input' && name === 'form')) add(name, text);
  }
  return list;
}

/**
 * The text before and after a diff. An agent often gives one of them as its input too.
 * @param {string} diff
 * @returns {string[]}
 */
function textsOf(diff) {
  const lines = diff.split('\n').slice(2);
  const side = (/** @type {string} */ sign) => lines.filter((line) => line[0] === sign || line[0] === ' ').map((line) => line.slice(1));
  return [side('-').join('\n'), side('+').join('\n')].filter(Boolean);
}

/**
 * What an approval that is remembered would cover, if the request says enough for that.
 * @param {Permission} permission
 * @returns {string | undefined}
 */
function rememberable({ gate, tool, kind, command, paths = [] }) {
  if (gate) return undefined;
  if (tool) return 'this tool';
  if (command && (kind === 'execute' || kind === 'other')) return 'this command';
  if (kind === 'execute' || kind === 'fetch' || !paths.length) return undefined;
  return paths.length === 1 ? 'this file' : 'these files';
}

/** Shows a session's open request. Its buttons come after all of it, and are new for each request. */
export class Desk {
  element = make('section', { className: 'desk', ariaLabel: 'Request', tabIndex: 0, hidden: true });
  /** @type {Permission | undefined} */
  shown;

  /**
   * @param {string} session
   * @param {HTMLElement} neighbour Takes the keyboard's focus while there is no request.
   */
  constructor(session, neighbour) {
    this.session = session;
    this.neighbour = neighbour;
    // While the buttons are out of sight, the style says that there is more to read.
    this.sight = new IntersectionObserver((seen) => this.element.classList.toggle('long', !seen.at(-1)?.isIntersecting));
  }

  /**
   * @param {Permission | undefined} permission
   * @returns {void}
   */
  show(permission) {
    if (permission === this.shown) return;
    this.shown = permission;
    const { element, neighbour } = this;
    const holder = document.activeElement;
    const hadFocus = element.contains(holder);
    fill(element, permission ? this.contents(permission) : []).hidden = !permission;
    element.scrollTop = 0;
    this.sight.disconnect();
    if (element.lastElementChild) this.sight.observe(element.lastElementChild);
    // The focus goes to the request and never to a button, so a key that was meant for something else decides nothing.
    if (permission && (hadFocus || holder === neighbour || holder?.matches('body, h1'))) element.focus();
    else if (hadFocus) neighbour.focus();
  }

  /**
   * @param {Permission} permission
   * @returns {Child[]}
   */
  contents(permission) {
    const { permissionId, agentId, kind, title, gate, command } = permission;
    const [form, scope] = [formOf(permission), rememberable(permission)];
    const reason = make('input', { className: 'grow', ariaLabel: 'Reason', placeholder: gate ? 'A comment (optional)' : 'Why not? (optional)' });
    /** @type {(label: string, decision: () => object, className?: string) => HTMLButtonElement} */
    const choice = (label, decision, className) => {
      return armLater(button(label, () => this.decide({ permissionId, reason: reason.value, ...decision() }), className));
    };
    const asker = gate ? 'The run waits at a gate' : `${agentName(agentId ?? 'An agent')} asks for permission (${kind})`;
    return [
      make('p', 'asker', spelledOut(asker)),
      make('h2', '', title === command ? 'Run a command' : spelledOut(title)),
      requestView(permission),
      form?.element,
      make(
        'div',
        'bar',
        choice('Allow', () => ({ allow: true, values: form?.values() }), 'primary'),
        choice('Deny', () => ({ allow: false })),
        scope && choice(`Allow ${scope} for the session`, () => ({ allow: true, remember: true })),
        reason,
      ),
    ];
  }

  /**
   * @param {object} decision
   * @returns {Promise<void>}
   */
  async decide(decision) {
    await call(`${sessionPath(this.session)}/permit`, { body: { ...decision, waitMs: 0 } }).catch((error) => {
      if (failedFor(error, 'permission_not_found')) throw new Error('That request was already decided or withdrawn.');
      // The decision was taken and the turn then failed, which the transcript shows.
      if (!(error instanceof Failure && error.facts.requestId && error.facts.status === 502)) throw error;
    });
  }
}
