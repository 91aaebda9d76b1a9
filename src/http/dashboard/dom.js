// The scripts of this folder are joined into one module. Everything shown is set as text, never as markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function make(tag, className = '', ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 * @returns {Kind}
 */
function part(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new Error(`the page has no ${id}`);
  return element;
}

/**
 * Leaves an unchanged text alone, so that a selection in it lasts and a screen reader does not repeat it.
 * @param {Element} element
 * @param {string} text
 * @returns {void}
 */
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @type {Map<string, string>} */
const TONES = new Map(
  Object.entries({
    good: ['ready', 'healthy', 'done', 'completed', 'allowed'],
    wait: ['busy', 'starting', 'restarting', 'queued', 'running', 'in_progress', 'waiting', 'stopping'],
    bad: ['failed', 'unavailable', 'unhealthy', 'offline', 'denied', 'interrupted'],
  }).flatMap(([tone, words]) => words.map((word) => /** @type {[string, string]} */ ([word, tone]))),
);

/**
 * A word with a coloured dot.
 * @param {string} word
 * @param {HTMLElement} element
 * @returns {HTMLElement}
 */
function state(word, element = make('span', 'state')) {
  element.dataset.tone = TONES.get(word) ?? '';
  setText(element, word.replaceAll('_', ' '));
  return element;
}

/**
 * A button that runs `action`, and shows its failure.
 * @param {string} label
 * @param {() => Promise<unknown>} action
 * @param {string} className
 * @returns {HTMLButtonElement}
 */
function button(label, action, className = '') {
  const element = make('button', className, label);
  element.addEventListener('click', () => attempt(action));
  return element;
}

/**
 * @param {() => Promise<unknown>} action
 * @returns {Promise<void>}
 */
async function attempt(action) {
  notify('');
  await action().catch((/** @type {Error} */ error) => notify(error.message));
}

/**
 * @param {string} message
 * @returns {void}
 */
function notify(message) {
  const notice = part('notice', HTMLElement);
  notice.textContent = message;
  notice.hidden = !message;
}

/**
 * Keeps a list's rows in step with items. A row stays the same element, so it keeps the keyboard's focus.
 * @template Item
 * @param {HTMLElement} list
 * @param {(item: Item) => string} key
 * @param {(item: Item) => {element: HTMLElement, show: (item: Item) => void}} create
 * @returns {(items: Item[]) => void}
 */
function rows(list, key, create) {
  /** @type {Map<string, ReturnType<typeof create>>} */
  let known = new Map();
  return (items) => {
    const focused = document.activeElement;
    const next = new Map(items.map((item) => [key(item), known.get(key(item)) ?? create(item)]));
    known.forEach((row, name) => next.has(name) || row.element.remove());
    items.forEach((item) => next.get(key(item))?.show(item));
    [...next.values()].forEach(({ element }, index) => {
      if (list.children[index] !== element) list.insertBefore(element, list.children[index] ?? null);
    });
    known = next;
    if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus();
  };
}

/**
 * @param {number} ms
 * @returns {string}
 */
function duration(ms) {
  if (ms < 1000) return `${ms} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(ms < 10_000 ? 1 : 0)} s`;
  return ms < 7_200_000 ? `${Math.floor(ms / 60_000)} min` : `${Math.floor(ms / 3_600_000)} h`;
}

/**
 * @param {unknown} value
 * @returns {string}
 */
function pretty(value) {
  return typeof value === 'string' ? value : JSON.stringify(value, null, 2);
}
