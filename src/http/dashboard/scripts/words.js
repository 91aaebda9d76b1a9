// How states, amounts and other programs' text are put to a person.
import { make, setText } from './dom.js';

export const RUN = 'callboard:workflow';
export const FAN_OUT = 'callboard:fanout';

const TONES = new Map(
  Object.entries({
    good: ['ready', 'healthy', 'done', 'completed', 'granted', 'passed', 'applied', 'best'],
    busy: ['running', 'starting', 'restarting', 'queued', 'in_progress', 'stopping'],
    ask: ['needs you', 'waiting'],
    review: ['to review'],
    bad: ['failed', 'fell short', 'check failed', 'unavailable', 'unhealthy', 'offline', 'not answering', 'denied', 'interrupted'],
  }).flatMap(([name, words]) => words.map((word) => [word, name])),
);

/**
 * A word in its colour.
 * @param {string} word
 * @param {HTMLElement} element
 * @returns {HTMLElement}
 */
export function state(word, element = make('span', 'state')) {
  element.dataset.tone = tone(word);
  setText(element, word.replaceAll('_', ' '));
  return element;
}

/**
 * @param {string} word
 * @returns {string}
 */
export function tone(word) {
  return TONES.get(word) ?? '';
}

/**
 * Where a session stands, in the words of `callboard sessions list`.
 * @param {Session} session
 * @returns {string}
 */
export function standing({ waiting, status, success, stopReason, unapplied }) {
  if (waiting) return 'needs you';
  if (status === 'busy' || stopReason === 'running') return 'running';
  if (success === undefined) return 'new';
  if (success) return unapplied ? 'to review' : 'done';
  if (stopReason === 'cancelled' || stopReason === 'interrupted') return stopReason;
  return !stopReason || stopReason === 'error' ? 'failed' : 'fell short';
}

/**
 * How a turn ended.
 * @param {Outcome} outcome
 * @returns {string}
 */
export function ending({ stopReason, receipt, deniedAll }) {
  if (stopReason === 'error') return 'failed';
  if (stopReason !== 'end_turn') return stopReason;
  if (receipt?.check?.passed === false) return 'check failed';
  return deniedAll ? 'fell short' : 'done';
}

/**
 * @param {string} agentId
 * @returns {string}
 */
export function agentName(agentId) {
  return agentId === RUN ? 'workflow' : agentId === FAN_OUT ? 'several agents' : agentId.replace(/^callboard:/, '');
}

/**
 * @param {string | undefined} path
 * @returns {string | undefined}
 */
export function folderName(path) {
  return path?.split(/[/\\]/).findLast(Boolean);
}

/**
 * @param {number} count
 * @param {string} noun
 * @returns {string}
 */
export function counted(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? '' : 's'}`;
}

/**
 * @param {number | undefined} usd
 * @returns {string}
 */
export function money(usd) {
  if (typeof usd !== 'number') return '';
  const digits = usd > 0 && usd < 0.01 ? 4 : 2;
  return `$${usd.toLocaleString('en', { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
}

/**
 * @param {number} ms
 * @returns {string}
 */
export function duration(ms) {
  if (ms < 1000) return `${ms} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(ms < 10_000 ? 1 : 0)} s`;
  if (ms < 7_200_000) return `${Math.floor(ms / 60_000)} min`;
  return ms < 172_800_000 ? `${Math.floor(ms / 3_600_000)} h` : `${Math.floor(ms / 86_400_000)} days`;
}

/**
 * @param {number} at
 * @returns {string}
 */
export function ago(at) {
  const ms = Date.now() - at;
  return ms < 60_000 ? 'just now' : `${duration(ms)} ago`;
}

/**
 * @param {...(string | false | undefined)} facts
 * @returns {string}
 */
export function joined(...facts) {
  return facts.filter(Boolean).join(' · ');
}

/**
 * @param {unknown} value
 * @returns {string}
 */
export function pretty(value) {
  return typeof value === 'string' ? value : (JSON.stringify(value, null, 2) ?? '');
}

/**
 * The fields of an object. Anything else is one field, under `name`.
 * @param {unknown} value
 * @param {string} name
 * @returns {[string, unknown][]}
 */
export function fieldsOf(value, name) {
  if (value === undefined || value === null) return [];
  return typeof value === 'object' && !Array.isArray(value) ? Object.entries(value) : [[name, value]];
}

/**
 * Spells out the characters that control, hide or reorder, so that what is approved is what is seen.
 * @param {string} text
 * @returns {string}
 */
export function spelledOut(text) {
  return text.replace(/[^\P{Cc}\n\t]|[\p{Cf}\u2028\u2029]/gu, (char) => {
    const hex = (char.codePointAt(0) ?? 0).toString(16);
    return hex.length > 4 ? `\\u{${hex}}` : `\\u${hex.padStart(4, '0')}`;
  });
}

const TOOL_NAME = /\b(?:(?:sessions|tasks|agents)_[a-z]+|workflow_run|bridge_health|fromSessionId|skip_failed)\b/;

/**
 * A message of the server's without its advice to a caller of the tools. A page has buttons for that.
 * @param {string} message
 * @returns {string}
 */
export function forPerson(message) {
  const [cause, ...advice] = message.split('; ');
  return [cause, ...advice.filter((clause) => !TOOL_NAME.test(clause))].join('; ').replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase());
}
