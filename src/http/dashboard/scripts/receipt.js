// What a turn did, and what its check said.
import { folded, make, preformatted } from './dom.js';
import { counted, joined, pretty, spelledOut, state } from './words.js';

/**
 * An agent of a host's own may put anything in its receipt.
 * @template Item
 * @param {Item[] | undefined} items
 * @param {(item: Item) => string} line
 * @returns {string}
 */
function lines(items, line) {
  return Array.isArray(items) ? items.filter(Boolean).map(line).join('\n') : '';
}

/**
 * @param {Action} action
 * @returns {string}
 */
function actionLine({ title, status, rule }) {
  return joined(title, status, rule && `by the rule ${rule}`);
}

/**
 * @param {Receipt} receipt
 * @returns {HTMLElement | false}
 */
export function receiptView({ toolCalls, permissions, filesChanged, context, omitted }) {
  const facts = Object.entries({
    'tool calls': lines(toolCalls, actionLine),
    granted: lines(permissions?.granted, actionLine),
    denied: lines(permissions?.denied, actionLine),
    withdrawn: lines(permissions?.withdrawn, actionLine),
    'files changed': lines(filesChanged, (file) => joined(file.path, file.change)),
    context: pretty(context),
    'not listed': pretty(omitted),
  }).filter(([, fact]) => fact);
  const files = filesChanged?.length && make('span', 'quiet', `${counted(filesChanged.length, 'file')} changed`);
  const content = () => [make('dl', 'facts', ...facts.flatMap(([name, fact]) => [make('dt', '', name), make('dd', 'text', spelledOut(fact))]))];
  return facts.length > 0 && folded('line receipt', [make('span', 'grow', 'Receipt'), files || ''], content);
}

/**
 * @param {CheckResult} check
 * @param {string} command
 * @returns {HTMLElement}
 */
export function checkView({ passed, exitCode, attempts = 0, output }, command = '') {
  const how = joined(!passed && typeof exitCode === 'number' && `exit code ${exitCode}`, attempts > 1 && counted(attempts, 'attempt'));
  const word = passed ? 'passed' : attempts ? 'failed' : 'not run';
  const summary = [make('strong', '', 'Check'), make('code', 'grow', spelledOut(command)), make('span', 'quiet', how), state(word)];
  return folded('file check', summary, () => [preformatted(output || 'It printed nothing.')], word === 'failed');
}

/**
 * @param {Checking | undefined} checking
 * @returns {string}
 */
export function checkName(checking) {
  const words = [checking?.check ?? []].flat();
  return words.slice(words[0] === 'sh' && words[1] === '-c' ? 2 : 0).join(' ');
}
