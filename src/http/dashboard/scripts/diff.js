// Unified diffs: their lines with numbers, and a patch of git's file by file.
import { fill, folded, make } from './dom.js';
import { spelledOut } from './words.js';

/** Lines are laid out in blocks, and the browser skips those that are out of sight. */
const BLOCK_LINES = 100;
/** Files start open for as long as their lines stay within this. */
const OPEN_LINES = 1500;

/** @typedef {{kind: 'add' | 'remove' | 'same' | 'hunk' | 'note', text: string, number?: number}} Line */
/** @typedef {{path: string, lines: Line[], additions: number, deletions: number, change: string}} FileDiff */

/**
 * A hunk's head says how many lines it has, so a removed line that starts with `--` is not taken for a file's name.
 * @param {string} diff
 * @returns {Line[]}
 */
function parseLines(diff) {
  let [oldAt, oldLeft, newAt, newLeft] = [0, 0, 0, 0];
  return diff.replace(/\n$/, '').split('\n').map((text) => {
    const head = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/.exec(text);
    if (head) {
      [oldAt, oldLeft, newAt, newLeft] = head.slice(1).map((count) => Number(count ?? 1));
      return { kind: 'hunk', text };
    }
    const [inOld, inNew] = [oldLeft > 0 && /^[- ]/.test(text), newLeft > 0 && /^[+ ]/.test(text)];
    if (!inOld && !inNew) return { kind: 'note', text };
    const number = inNew ? newAt : oldAt;
    if (inOld) [oldAt, oldLeft] = [oldAt + 1, oldLeft - 1];
    if (inNew) [newAt, newLeft] = [newAt + 1, newLeft - 1];
    return { kind: inOld && inNew ? 'same' : inNew ? 'add' : 'remove', text, number };
  });
}

/**
 * A path that git has written in quotes, with its bytes in octal.
 * @param {string} path
 * @returns {string}
 */
function unquoted(path) {
  if (!path.startsWith('"')) return path;
  return path.slice(1, -1).replace(/\\(["\\])|(?:\\[0-7]{3})+/g, (run, char) => {
    return char ?? new TextDecoder().decode(Uint8Array.from(run.slice(1).split('\\'), (octal) => parseInt(octal, 8)));
  });
}

/**
 * @param {string} section
 * @returns {FileDiff}
 */
function parseFile(section) {
  const [text, binary] = section.split('\nGIT binary patch\n');
  const all = parseLines(text);
  const start = all.findIndex(({ kind }) => kind === 'hunk');
  const head = (start < 0 ? all : all.slice(0, start)).map((line) => line.text);
  /** @type {(name: string) => string | undefined} */
  const said = (name) => head.find((line) => line.startsWith(`${name} `))?.slice(name.length + 1);
  // Unless it was renamed, the first line has the same path twice.
  const both = said('diff --git') ?? '';
  const [from, to] = [said('rename from'), said('rename to')];
  const path = from && to ? `${unquoted(from)} → ${unquoted(to)}` : unquoted(both.slice((both.length + 1) / 2)).slice(2);
  const change = said('new file') ? 'added' : said('deleted file') ? 'deleted' : to ? 'renamed' : '';
  const notes = head.filter((line) => /^(old|new) mode |^new file mode (?!100644)/.test(line));
  if (binary !== undefined) notes.push('A binary file');
  /** @type {Line[]} */
  const lines = notes.map((note) => ({ kind: 'note', text: note }));
  /** @type {(wanted: string) => number} */
  const count = (wanted) => all.filter(({ kind }) => kind === wanted).length;
  return { path, change, lines: lines.concat(start < 0 ? [] : all.slice(start)), additions: count('add'), deletions: count('remove') };
}

/**
 * @param {string} patch
 * @returns {FileDiff[]}
 */
export function parsePatch(patch) {
  // Only a line feed ends a line here. For `^` a carriage return inside a file's line would too.
  return patch.split(/\n(?=diff --git )/).filter(Boolean).map(parseFile);
}

/**
 * @param {Line[]} lines
 * @returns {HTMLElement}
 */
function linesView(lines) {
  const view = make('div', 'diff');
  for (let first = 0; first < lines.length; first += BLOCK_LINES) {
    const rows = lines.slice(first, first + BLOCK_LINES).map(({ kind, text, number }) => {
      const row = make('div', kind, spelledOut(text.replace(/\r$/, '␍')));
      if (number !== undefined) row.dataset.number = String(number);
      return row;
    });
    view.append(fill(make('div', first ? 'block later' : 'block'), rows));
  }
  return view;
}

/**
 * Every line of a diff, with nothing folded.
 * @param {string} diff
 * @returns {HTMLElement}
 */
export function diffView(diff) {
  return linesView(parseLines(diff));
}

/**
 * @param {{additions: number, deletions: number}} counts
 * @returns {HTMLElement}
 */
export function tally({ additions, deletions }) {
  return make('span', 'tally', make('span', 'good', `+${additions.toLocaleString()}`), ' ', make('span', 'bad', `−${deletions.toLocaleString()}`));
}

/**
 * @param {FileDiff[]} files
 * @returns {HTMLElement[]}
 */
export function fileViews(files) {
  let room = OPEN_LINES;
  return files.map((file) => {
    const open = file.lines.length > 0 && file.lines.length <= room;
    if (open) room -= file.lines.length;
    const summary = [make('code', 'grow', spelledOut(file.path)), file.change && make('span', 'quiet', file.change), tally(file)];
    return folded('file', summary, () => [linesView(file.lines)], open);
  });
}
