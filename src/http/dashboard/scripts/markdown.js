// An agent's Markdown as elements. The server parses it into a tree, and only the tags named here are made from that.
import { call } from './client.js';
import { fill, make } from './dom.js';

/** With three bytes to a character, this stays below the server's limit for one request. */
const BATCH_CHARS = 160_000;
const BATCH_TEXTS = 200;
/** @type {(keyof HTMLElementTagNameMap)[]} */
const PLAIN_TAGS = ['p', 'blockquote', 'ul', 'li', 'tr', 'em', 'strong', 'del', 'code', 'br', 'hr'];

/**
 * The texts that wait to be parsed. An answer that streams has only its latest here.
 * @type {Map<HTMLElement, string>}
 */
const waiting = new Map();
let isParsing = false;

/**
 * Shows `text` in `element`: as it is at first, and then rendered.
 * @param {HTMLElement} element
 * @param {string} text
 * @returns {void}
 */
export function showMarkdown(element, text) {
  waiting.delete(element);
  if (!element.classList.contains('prose') || text.length > BATCH_CHARS) showRaw(element, text);
  if (text.length > BATCH_CHARS) return;
  waiting.set(element, text);
  if (!isParsing) parseAll();
}

/**
 * @param {HTMLElement} element
 * @param {string} text
 * @returns {void}
 */
function showRaw(element, text) {
  element.classList.remove('prose');
  element.textContent = text;
}

/** @returns {Promise<void>} */
async function parseAll() {
  isParsing = true;
  // The rest of a page of the journal is still to be shown, and its texts go in the same request.
  await Promise.resolve();
  while (waiting.size) {
    let room = BATCH_CHARS;
    const batch = [...waiting].slice(0, BATCH_TEXTS).filter(([, text]) => (room -= text.length) >= 0);
    const body = { texts: batch.map(([, text]) => text) };
    /** @type {{documents?: MarkdownNode[][]}} */
    const { documents } = await call('/markdown', { body }).catch(() => ({}));
    batch.forEach(([element, text], index) => {
      // It has grown too long meanwhile, and is shown whole.
      if (!waiting.has(element)) return;
      if (waiting.get(element) === text) waiting.delete(element);
      if (documents) fill(element, documents[index].map(render)).classList.add('prose');
      else showRaw(element, text);
    });
  }
  isParsing = false;
}

/**
 * @param {MarkdownNode} node
 * @returns {Node | string}
 */
function render(node) {
  if (typeof node === 'string') return node;
  const { tag, detail = '' } = node;
  const children = node.children.map(render);
  switch (tag) {
    case 'a':
      return fill(make('a', { href: detail, title: detail, target: '_blank', rel: 'noreferrer' }), children.length ? children : [detail]);
    case 'pre':
      return make('pre', { tabIndex: 0 }, fill(make('code'), children));
    case 'ol':
      return fill(make('ol', { start: Number(detail) }), children);
    case 'table':
      return make('div', { className: 'scrolls', tabIndex: 0 }, make('table', '', children[0], fill(make('tbody'), children.slice(1))));
    case 'thead':
      return make('thead', '', fill(make('tr'), children));
    case 'th':
    case 'td':
      return fill(make(tag, detail), children);
    default:
      // An answer's headings rank below the page's own.
      if (/^h[1-6]$/.test(tag)) return fill(make('h3', tag), children);
      return fill(make(PLAIN_TAGS.find((known) => known === tag) ?? 'span', detail && { title: detail }), children);
  }
}
