// The first screen: requests, failures and changes to review, and then what is running.
import { attention } from './attention.js';
import { call, sessionPath } from './client.js';
import { address, heading, keyed, make, setText } from './dom.js';
import { button } from './notices.js';
import { idOf, parentRow } from './rows.js';
import { counted, forPerson, joined, spelledOut } from './words.js';

const NOTE_CHARS = 300;

/**
 * What a job asks, why it failed, or what came of it.
 * @param {Status} status
 * @returns {string}
 */
function noteOf({ permission, failure, receipt, deniedAll, results, activity }) {
  if (permission) return spelledOut(permission.command ?? permission.title);
  if (failure) return forPerson(failure.error);
  const [check, files] = [receipt?.check, receipt?.filesChanged?.length ?? 0];
  const made = results ? counted(results.length, 'candidate') : files > 0 && `${counted(files, 'file')} changed`;
  return joined(activity, made, check && `the check ${check.passed ? 'passed' : 'did not pass'}`, deniedAll && 'every request was denied');
}

/**
 * @param {Visit} visit
 * @returns {HTMLElement}
 */
export function inboxView({ signal }) {
  // The notes are read one after another, so that the user's own calls find a free connection.
  let reading = Promise.resolve();

  /** @type {(first: Session) => ReturnType<typeof parentRow>} */
  const notedRow = (first) => {
    const row = parentRow(first);
    let readAt = 0;
    const read = async () => {
      if (!signal.aborted) setText(row.note, noteOf(await call(sessionPath(first.sessionId))).slice(0, NOTE_CHARS));
    };
    return {
      ...row,
      show(session) {
        row.show(session);
        if (session.lastActivityAt !== readAt) reading = reading.then(read).catch(() => void (readAt = 0));
        readAt = session.lastActivityAt;
      },
    };
  };

  /** @type {(first: Session) => Row<Session>} */
  const failureRow = (first) => {
    const row = notedRow(first);
    const latest = () => attention.needing.filter((session) => session.sessionId === first.sessionId);
    row.line.append(button('Dismiss', () => attention.dismiss(latest()), 'plain'));
    return row;
  };

  /** @type {(key: keyof import('./attention.js').Groups, title: string, row: (first: Session) => Row<Session>, action?: Child) => HTMLElement} */
  const section = (key, title, row, action) => {
    const [count, list] = [make('span', 'count'), make('ul', 'rows card')];
    const more = make('a', { href: address({ view: 'jobs', state: key }) }, 'There are more');
    const element = make('section', { className: 'stack', ariaLabel: title, hidden: true }, make('div', 'bar', make('h2', 'grow', title, ' ', count), more, action), list);
    const show = keyed(list, idOf, row);
    attention.watch(signal, (groups) => {
      const { sessions, hasMore } = groups[key];
      [element.hidden, more.hidden] = [!sessions.length, !hasMore];
      setText(count, `${sessions.length}${hasMore ? '+' : ''}`);
      show(sessions);
    });
    return element;
  };

  const start = make('a', { href: address({ view: 'new' }) }, 'start a job');
  const quiet = make('div', { className: 'card empty', hidden: true }, make('h2', '', 'Nothing needs you'));
  quiet.append(make('p', 'quiet', 'Requests, failures and changes to review gather here. Meanwhile, ', start, '.'));
  attention.watch(signal, () => (quiet.hidden = attention.needing.length > 0));
  return make(
    'div',
    'page',
    heading('Needs you'),
    quiet,
    section('requests', 'Requests', notedRow),
    section('failures', 'Failures', failureRow, button('Dismiss all', () => attention.dismiss(attention.groups?.failures.sessions ?? []), 'plain')),
    section('reviews', 'Changes to review', notedRow),
    section('running', 'Running', parentRow),
  );
}
