// `run`, `chat` and `tui` in a real terminal: tmux, on a socket of its own, with the scripted worker as the agent.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as pause } from 'node:timers/promises';
import { binary, home } from './support.mjs';

const options = { skip: spawnSync('tmux', ['-V']).status !== 0 && 'tmux is not installed' };
const COLOUR = /\x1b\[(?:[\d;]*;)?(?:3[0-8]|9[0-7])[;m]/;

/** A shell in a window of the given size, closed after the test `t`. */
function terminal(t, columns, rows, env = {}) {
  const config = { workers: { w: { command: join(dirname(binary), 'examples', 'scripted-worker') } } };
  const place = home(config, { LANG: 'C.UTF-8', PATH: `${dirname(binary)}:${process.env.PATH}`, ...env });
  const how = { cwd: place.path, env: place.env, encoding: 'utf8' };
  const tmux = (...args) => execFileSync('tmux', ['-u', '-f', '/dev/null', '-S', join(place.path, 'tmux'), ...args], how);
  tmux('new', '-d', '-x', `${columns}`, '-y', `${rows}`, 'env PS1="$ " sh', ';', 'set', 'status', 'off');
  t.after(() => tmux('kill-server'));
  const keys = (...names) => tmux('send-keys', ...names);
  return {
    tmux,
    keys,
    callboard: (...args) => execFileSync(binary, args, { ...how, stdio: 'pipe' }),
    enter: (text) => keys('-l', '--', `${text}\r`),
    /** Waits until the window shows `pattern`, and gives all that it shows. */
    async shows(pattern) {
      for (const deadline = Date.now() + 30_000; ; await pause(40)) {
        const shown = tmux('capture-pane', '-p').trimEnd();
        if (pattern.test(shown)) return shown;
        assert.ok(Date.now() < deadline, `${pattern} did not appear in:\n${shown}`);
      }
    },
    /** Ends the shell's one child with SIGTERM. */
    terminate() {
      const shell = tmux('display', '-p', '#{pane_pid}').trim();
      process.kill(Number(execFileSync('pgrep', ['-P', shell], how)));
    },
  };
}

test('run asks on the terminal even with piped input, and shows tool calls there', options, async (t) => {
  const { enter, shows, tmux } = terminal(t, 80, 24);
  enter('echo ask edit execute | callboard run > answer; cat answer');
  await shows(/● do e\w+\n[^]*path: a\n {2}Allow\?.*:$/);
  assert.match(tmux('capture-pane', '-p', '-e'), COLOUR);
  enter('a');
  await shows(/go on with: callboard resume \S+\n<allow_once> <allow_once>\n\$$/);
});

test('run and tui offer to remember an approval', options, async (t) => {
  const { enter, keys, shows } = terminal(t, 100, 24);
  enter('callboard run ask edit edit');
  await shows(/\[r\]emember this for this file.*:$/);
  enter('r');
  await shows(/<allow_once>[^]*<allow_once>[^]*\$$/);
  enter('clear; callboard tui');
  await shows(/w idle/);
  enter('ask edit edit');
  await shows(/r remember/);
  // Keys that come at once were typed before the question could be read.
  await pause(600);
  keys('r');
  await shows(/<allow_once>[^]*<allow_once>/);
});

test('a question that is answered elsewhere leaves the terminal', options, async (t) => {
  const { enter, shows, callboard } = terminal(t, 80, 24);
  enter('callboard run ask edit');
  await shows(/Allow\?.*:$/);
  callboard('sessions', 'permit', 'last', '--deny');
  await shows(/denied elsewhere\n[^]*<reject_once>[^]*\$$/);
});

test('a request that is taller than the window says so', options, async (t) => {
  const { enter, shows } = terminal(t, 80, 2);
  enter('callboard run ask edit');
  await shows(/scroll up to read it from its start\n {2}Allow\?/);
  enter('y');
  await shows(/\$$/);
});

test('chat edits wide text, outlives Ctrl-C and failures, and remembers its lines', options, async (t) => {
  const { enter, keys, shows, tmux, terminate } = terminal(t, 30, 12, { NO_COLOR: '1' });
  const prompt = (before) => shows(new RegExp(`${before}[^]*\\nw>$`));
  enter('callboard chat');
  await prompt('/help');
  keys('舞台監督は開演の前に全員を呼ぶ', 'Left', 'BSpace', 'Enter');
  await prompt('\\n舞台監督は開演の前に全員をぶ\\n');
  enter('wait');
  await shows(/waiting$/);
  keys('C-c');
  await prompt('cancelled');
  enter('typed\rahead');
  await prompt('\\nahead\\n');
  enter('fail');
  await prompt('callboard: ');
  enter('ask edit');
  await shows(/Allow\?[^]*:$/);
  assert.doesNotMatch(tmux('capture-pane', '-p', '-e', '-S', '-'), COLOUR);
  enter('');
  await prompt('<reject_once>');
  keys('C-d');
  await shows(/go on with[^]*\$$/);

  enter('clear; callboard resume last; stty -a | grep -o ".icanon"');
  await prompt('│ <reject_once>');
  keys('Up');
  await shows(/w> ask edit$/);
  keys('C-u', '/ag', 'Tab', ' e', 'Tab');
  await shows(/w> \/agent echo$/);
  terminate();
  await shows(/\n icanon\n\$$/);
});

test('tui streams, asks, shows restarts, and fits a small window', options, async (t) => {
  const { enter, keys, shows, tmux, callboard } = terminal(t, 100, 24, { NO_COLOR: '1' });
  callboard('run', '--agent', 'echo', '**earlier** \x1b]0;title\x07words');
  enter('callboard tui; echo status $?');
  await shows(/w idle/);
  enter('crash');
  await shows(/so far[^]*out of cheese[^]*w \w+ ↻1/);
  assert.doesNotMatch(tmux('capture-pane', '-p', '-e'), COLOUR);

  tmux('resize-window', '-x', '30', '-y', '10');
  enter('ask edit');
  await shows(/Allow do edit/);
  keys('C-y');
  await shows(/<allow_once>[^]*Tab sessions/);
  enter('wait');
  await shows(/waiting[^]*answering/);
  keys('C-c');
  await shows(/! cancelled/);
  keys('-l', '舞台監督は開演の三十分前に全員を呼ぶ');
  await shows(/\n舞台監督は開演の三十分前に全員\nを呼ぶ\n/);
  assert.equal(tmux('display', '-p', '#{cursor_x}').trim(), '6');

  keys('C-u', 'Tab', 'Down', 'Enter');
  await shows(/\nearlier words\n[^]* echo ━/);
  assert.notEqual(tmux('display', '-p', '#{pane_title}').trim(), 'title');
  keys('Tab', 'Tab', 'r');
  await shows(/w \w+ ↻2/);
  keys('C-d');
  await shows(/status 0\n\$$/);
});
