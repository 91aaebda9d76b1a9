// A session's journal as a conversation, and what that says of the session.
import { jobLink, make } from './dom.js';
import { TurnView } from './turn.js';

/** How near to its end the reader must be for the transcript to follow what is added. */
const NEAR_END_PX = 40;

export class Transcript {
  turns = make('div', 'turns');
  element = make('div', { className: 'transcript', role: 'log', ariaLabel: 'Transcript', tabIndex: 0 }, this.turns);
  /**
   * Turns that have not ended, of which the first may be running.
   * @type {Map<string | undefined, TurnView>}
   */
  open = new Map();
  /** @type {{requestId?: string, outcome: Outcome} | undefined} */
  last;
  /**
   * The check that was last asked for.
   * @type {Checking | undefined}
   */
  checking;
  isClosed = false;
  isAtEnd = true;

  constructor() {
    const { element } = this;
    let top = 0;
    element.addEventListener('scroll', () => {
      // Only the reader scrolls up. A gap that opens because the text has grown is no sign that they have left the end.
      const isNear = element.scrollHeight - element.scrollTop - element.clientHeight < NEAR_END_PX;
      this.isAtEnd = isNear || (this.isAtEnd && element.scrollTop >= top);
      top = element.scrollTop;
    });
    element.addEventListener('click', ({ target }) => {
      if (target instanceof Element && target.closest('summary')) this.isAtEnd = false;
    });
    // Text is rendered a moment after it is added, and a request takes room from the transcript.
    const follower = new ResizeObserver(() => this.isAtEnd && element.scrollTo(0, element.scrollHeight));
    follower.observe(this.turns);
    follower.observe(element);
  }

  /** @returns {Permission | undefined} */
  get request() {
    return [...this.open.values()].find((turn) => turn.asking)?.asking?.permission;
  }

  /**
   * @param {Entry} entry
   * @returns {void}
   */
  add(entry) {
    const { event, requestId, at } = entry;
    const turn = this.open.get(requestId);
    turn?.add(entry);
    switch (event.type) {
      case 'accepted': {
        const accepted = new TurnView(event, at);
        this.open.set(requestId, accepted);
        this.checking = event.checking ?? this.checking;
        return this.turns.append(accepted.element);
      }
      case 'steered': {
        // The prompt belongs where the agent heard it, and has no turn of its own.
        const steering = this.open.get(event.by);
        this.open.delete(event.by);
        steering?.element.remove();
        return steering && turn?.flow.append(steering.asked);
      }
      case 'finished':
        if (this.open.delete(requestId)) this.last = { requestId, outcome: event };
        return;
      case 'followed_up':
        return this.turns.append(make('p', 'quiet', 'It goes on in ', jobLink(event.sessionId, 'a follow-up'), '.'));
      case 'closed':
        this.isClosed = true;
        return this.turns.append(event.reason ? make('p', 'quiet', `The session was closed: ${event.reason}`) : '');
      default:
    }
  }
}
