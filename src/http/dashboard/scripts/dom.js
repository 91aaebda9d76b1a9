// Making elements. Everything shown is set as text, never as markup.

/**
 * An element with classes or properties. Children that are absent are left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = '', ...children) {
  const element = document.createElement(tag);
  if (properties) Object.assign(element, typeof properties === 'string' ? { className: properties } : properties);
  return fill(element, children);
}

/**
 * Replaces an element's children.
 * @template {Element} Parent
 * @param {Parent} element
 * @param {Child[]} children
 * @returns {Parent}
 */
export function fill(element, children) {
  element.replaceChildren();
  for (const child of children) if (child) element.append(child);
  return element;
}

/**
 * An element of page.html.
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 * @returns {Kind}
 */
export function part(id, kind) {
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
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * A view's title, which takes the keyboard's focus when the view opens.
 * @param {string} text
 * @returns {HTMLElement}
 */
export function heading(text) {
  return make('h1', { tabIndex: -1 }, text);
}

/**
 * Text that keeps its lines. It may scroll, so the keyboard can reach it.
 * @param {string} text
 * @returns {HTMLElement}
 */
export function preformatted(text) {
  return make('pre', { tabIndex: 0 }, text);
}

/**
 * A section that opens. Its content is made when it first does.
 * @param {string} className
 * @param {Child[]} summary
 * @param {() => Child[]} content
 * @param {boolean} open
 * @returns {HTMLDetailsElement}
 */
export function folded(className, summary, content, open = false) {
  const details = make('details', { className, open }, make('summary', '', ...summary));
  const unfold = () => details.append(fill(make('div', 'inside'), content()));
  if (open) unfold();
  else details.addEventListener('toggle', unfold, { once: true });
  return details;
}

/**
 * @param {[value: string, label: string][]} choices
 * @param {string | null} chosen
 * @returns {HTMLSelectElement}
 */
export function menu(choices, chosen) {
  return make('select', '', ...choices.map(([value, label]) => new Option(label, value, false, value === chosen)));
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @returns {HTMLElement}
 */
export function field(label, control) {
  return make('label', 'field', make('span', '', label), control);
}

/**
 * Keeps a list's rows in step with items. A row stays the same element, so it keeps the keyboard's focus.
 * @template Item
 * @param {HTMLElement} list
 * @param {(item: Item) => string} key
 * @param {(item: Item) => Row<Item>} create
 * @returns {(items: Item[]) => void}
 */
export function keyed(list, key, create) {
  /** @type {Map<string, Row<Item>>} */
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
    if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
    rescueFocus();
  };
}

/**
 * Gives the focus to the view's title if its holder has gone, since the next Tab would start at the top of the page.
 * @returns {void}
 */
export function rescueFocus() {
  const holder = document.activeElement;
  const isLost = !holder || holder === document.body || holder.closest('[hidden]');
  // Selecting text also leaves the focus with nobody.
  if (!isLost || getSelection()?.isCollapsed === false) return;
  const title = document.querySelector('#view h1');
  if (title instanceof HTMLElement) title.focus({ preventScroll: true });
}

/**
 * The address of a view. Empty settings are left out.
 * @param {Record<string, string | undefined>} settings
 * @returns {string}
 */
export function address(settings) {
  return `#${new URLSearchParams(Object.entries(settings).flatMap(([name, value]) => (value ? [[name, value]] : [])))}`;
}

/**
 * @param {string} session
 * @param {...Child} children
 * @returns {HTMLAnchorElement}
 */
export function jobLink(session, ...children) {
  return make('a', { href: address({ session }) }, ...children);
}
