// What needs a person, kept up to date for the first screen, the side bar and the tab's title.
import { keep, recall } from './account.js';
import { list, poll, summary } from './client.js';
import { standing } from './words.js';

const POLL_MS = { shown: 2000, hidden: 5000 };
/** Of each sort. The list of jobs has the rest. */
const LIMIT = 100;
/** An older failure needs nobody any more. */
const FAILURE_MS = 7 * 86_400_000;

/** @typedef {{sessions: Session[], hasMore: boolean}} Group */
/** @typedef {{requests: Group, failures: Group, reviews: Group, running: Group}} Groups */

class Attention extends EventTarget {
  /** @type {Groups | undefined} */
  groups;
  /** Where this user's dismissals are kept. */
  key = '';
  /**
   * The parents of children with changes, as they were when they had ended.
   * @type {Map<string, Session>}
   */
  parents = new Map();
  /**
   * The sessions that have changes to review, children too.
   * @type {Session[]}
   */
  changed = [];

  /**
   * @param {string} parent
   * @returns {Session[]}
   */
  changedBy(parent) {
    return this.changed.filter((session) => session.parentSessionId === parent);
  }

  /**
   * A session with its children's changes counted as its own.
   * @param {Session} session
   * @returns {Session}
   */
  withChildren(session) {
    return { ...session, unapplied: session.unapplied || this.changedBy(session.sessionId).length > 0 };
  }

  /** @returns {Session[]} */
  get needing() {
    const { groups } = this;
    return groups ? [groups.requests, groups.failures, groups.reviews].flatMap((group) => group.sessions) : [];
  }

  /**
   * @param {Identity} me
   * @param {AbortSignal} signal
   * @returns {void}
   */
  start(me, signal) {
    this.key = `dismissed ${me.name}`;
    poll(signal, () => this.refresh(), { whenHidden: true });
  }

  /**
   * Calls `listener` now, if anything is known yet, and after each look.
   * @param {AbortSignal} signal
   * @param {(groups: Groups) => void} listener
   * @returns {void}
   */
  watch(signal, listener) {
    const tell = () => this.groups && listener(this.groups);
    this.addEventListener('look', tell, { signal });
    tell();
  }

  /**
   * For each dismissed session, the time of its failure. A later one shows again.
   * @returns {Record<string, number>}
   */
  dismissed() {
    return recall(this.key, localStorage) ?? {};
  }

  /**
   * @param {Session[]} sessions
   * @returns {void}
   */
  dismiss(sessions) {
    const recent = Object.entries(this.dismissed()).filter(([, at]) => at > Date.now() - FAILURE_MS);
    keep(this.key, Object.fromEntries([...recent, ...sessions.map((one) => [one.sessionId, one.lastActivityAt])]), localStorage);
  }

  /** @returns {Promise<number>} */
  async refresh() {
    // A child's request is put to its parent too, and its failure is its parent's to deal with.
    const top = { children: false, limit: LIMIT };
    const [waiting, busy] = await Promise.all([list({ ...top, waiting: true }), list({ ...top, status: 'busy', waiting: false })]);
    const [failed, reviews] = await Promise.all([this.failures(), this.reviews()]);
    const toReview = new Set(reviews.sessions.map((session) => session.sessionId));
    this.groups = {
      // The one that has waited longest comes first.
      requests: { sessions: waiting.sessions.toReversed(), hasMore: Boolean(waiting.nextCursor) },
      failures: { ...failed, sessions: failed.sessions.filter((session) => !toReview.has(session.sessionId)) },
      reviews,
      running: { sessions: busy.sessions, hasMore: Boolean(busy.nextCursor) },
    };
    this.dispatchEvent(new Event('look'));
    return document.hidden ? POLL_MS.hidden : POLL_MS.shown;
  }

  /** @returns {Promise<Group>} */
  async failures() {
    const [dismissed, since] = [this.dismissed(), Date.now() - FAILURE_MS];
    const limit = Math.min(LIMIT + Object.keys(dismissed).length, 1000);
    const { sessions, nextCursor } = await list({ children: false, success: false, limit });
    const recent = sessions.filter(({ lastActivityAt }) => lastActivityAt > since);
    const open = recent.filter((one) => one.stopReason !== 'cancelled' && dismissed[one.sessionId] !== one.lastActivityAt);
    return { sessions: open.slice(0, LIMIT), hasMore: open.length > LIMIT || (Boolean(nextCursor) && recent.length === sessions.length) };
  }

  /**
   * The changes of a fan-out's targets or of a run's steps are listed once, as their parent's.
   * @returns {Promise<Group>}
   */
  async reviews() {
    const { sessions, nextCursor } = await list({ unapplied: true, limit: LIMIT });
    this.changed = sessions;
    /** @type {Map<string, Session>} */
    const owners = new Map();
    for (const session of sessions) {
      const id = session.parentSessionId ?? session.sessionId;
      if (owners.has(id)) continue;
      owners.set(id, session.parentSessionId ? await this.parent(id).catch(() => session) : session);
    }
    this.parents = new Map([...owners].filter(([, owner]) => !['running', 'needs you'].includes(standing(owner))));
    return { sessions: [...this.parents.values()].map((owner) => ({ ...owner, unapplied: true })), hasMore: Boolean(nextCursor) };
  }

  /**
   * One that has succeeded stays as it is, and is not read again. Any other may be continued.
   * @param {string} id
   * @returns {Promise<Session>}
   */
  async parent(id) {
    const known = this.parents.get(id);
    return known?.success && known.sessionId === id ? known : summary(id);
  }
}

export const attention = new Attention();
