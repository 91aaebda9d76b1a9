// A job as one row of a list.
import { attention } from './attention.js';
import { call, sessionPath } from './client.js';
import { jobLink, keyed, make, setText } from './dom.js';
import { button } from './notices.js';
import { agentName, ago, FAN_OUT, folderName, joined, money, RUN, standing, state } from './words.js';

/** @typedef {Row<Session> & {line: HTMLElement, note: HTMLElement}} JobRow */

/**
 * @param {Session} session
 * @returns {string}
 */
export function idOf(session) {
  return session.sessionId;
}

/**
 * @param {Session} first
 * @returns {JobRow}
 */
export function jobRow(first) {
  const [title, note, about, word] = [make('span', 'title'), make('span', 'note'), make('span', 'quiet'), state('')];
  const line = make('div', 'row', jobLink(first.sessionId, word, make('span', 'grow', title, note, about)));
  return {
    element: make('li', '', line),
    line,
    note,
    show(listed) {
      const session = attention.withChildren(listed);
      const { agentId, cwd, costUsd, lastActivityAt, unapplied, success } = session;
      setText(title, session.title || 'No prompt yet');
      setText(about, joined(agentName(agentId), folderName(cwd), unapplied && success === false && 'has changes', money(costUsd), ago(lastActivityAt)));
      state(standing(session), word);
    },
  };
}

/**
 * A row that opens to the sessions which its job started, if it is a run or a fan-out.
 * @param {Session} first
 * @returns {JobRow}
 */
export function parentRow(first) {
  const row = jobRow(first);
  if (first.agentId !== RUN && first.agentId !== FAN_OUT) return row;
  const list = make('ul', 'rows');
  const showChildren = keyed(list, idOf, parentRow);
  /** @type {Session[]} */
  let children = [];
  let [next, readAt] = [0, 0];
  const read = async (/** @type {number} */ after) => {
    const { sessions, nextAfter = 0 } = await call(`${sessionPath(first.sessionId)}/children?after=${after}`);
    [children, next] = [after ? [...children, ...sessions] : sessions, nextAfter];
    showChildren(children);
    [more.hidden, none.hidden] = [!next, children.length > 0 || next > 0];
  };
  const [more, none] = [button('Show more', () => read(next), 'plain'), make('p', 'quiet', 'It has no sessions to show.')];
  const inside = make('div', { className: 'children', hidden: true }, list, none, more);
  const opener = button('Sessions', async () => {
    if (inside.hidden) await read(0);
    inside.hidden = !inside.hidden;
    opener.ariaExpanded = String(!inside.hidden);
  }, 'plain opener');
  opener.ariaExpanded = 'false';
  row.line.append(opener);
  row.element.append(inside);
  return {
    ...row,
    show(session) {
      row.show(session);
      // Reading anew would drop the further pages that the user has asked for.
      if (!inside.hidden && session.lastActivityAt !== readAt && !next) read(0).catch(() => {});
      readAt = session.lastActivityAt;
    },
  };
}
