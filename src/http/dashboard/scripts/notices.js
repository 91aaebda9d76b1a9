// What the user sets off: buttons that act once, questions before what cannot be undone, and word of how it went.
import { happenings } from './client.js';
import { fill, make, part, rescueFocus } from './dom.js';

const SHOWN_MS = { good: 5000, bad: 20_000 };
/** How long a button that has just appeared stays dead. It may have come under a pointer that was aimed at another. */
const ARMING_MS = 700;

let clearing = 0;

/**
 * Shows a message over the view, wherever that is scrolled to. An empty one clears it.
 * @param {string} message
 * @param {'good' | 'bad'} tone
 * @returns {void}
 */
export function notify(message, tone = 'good') {
  const notice = part('notice', HTMLElement);
  const close = make('button', { type: 'button', className: 'plain', ariaLabel: 'Close the notice' }, '×');
  close.addEventListener('click', () => notify(''));
  fill(notice, message ? [make('p', '', message), close] : []).dataset.tone = tone;
  clearTimeout(clearing);
  if (message) clearing = setTimeout(notify, SHOWN_MS[tone], '');
}

/**
 * Runs something that the user asked for, and shows its failure.
 * @param {() => unknown} action
 * @returns {Promise<void>}
 */
export async function attempt(action) {
  notify('');
  try {
    await action();
  } catch (error) {
    notify(error instanceof Error ? error.message : String(error), 'bad');
  }
  happenings.dispatchEvent(new Event('changed'));
  rescueFocus();
}

/**
 * A button that acts once for a double click or a held key, and not while it is acting.
 * @param {string} label
 * @param {() => unknown} action
 * @param {string} className
 * @returns {HTMLButtonElement}
 */
export function button(label, action, className = '') {
  const element = make('button', { type: 'button', className }, label);
  element.addEventListener('keydown', (event) => event.repeat && event.key === 'Enter' && event.preventDefault());
  element.addEventListener('click', async ({ detail }) => {
    // A button that is really disabled would lose the keyboard's focus.
    if (detail > 1 || element.ariaDisabled) return;
    element.ariaDisabled = 'true';
    await attempt(action);
    element.ariaDisabled = null;
  });
  return element;
}

/**
 * Keeps a button dead for a moment.
 * @param {HTMLButtonElement} element
 * @returns {HTMLButtonElement}
 */
export function armLater(element) {
  element.ariaDisabled = 'true';
  setTimeout(() => (element.ariaDisabled = null), ARMING_MS);
  return element;
}

/**
 * Asks before something that cannot be undone. The focus starts on a field if there is one, or else on the way out.
 * @param {string} title
 * @param {Child} content
 * @param {string} verb
 * @returns {Promise<boolean>}
 */
export function confirmed(title, content, verb) {
  const [back, go] = [make('button', { type: 'button' }, 'Go back'), make('button', 'primary', verb)];
  const form = make('form', '', make('h2', '', title), make('div', '', content), make('div', 'bar end', back, go));
  const dialog = document.body.appendChild(make('dialog', { ariaLabel: title }, form));
  back.addEventListener('click', () => dialog.close());
  go.addEventListener('click', (event) => event.detail > 1 && event.preventDefault());
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    dialog.close('yes');
  });
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener('close', () => {
      dialog.remove();
      resolve(dialog.returnValue === 'yes');
    });
  });
}
