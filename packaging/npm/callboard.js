#!/usr/bin/env node
// @ts-check
// Starts the binary for this machine. It never opens the standard streams, which Node would make non-blocking.
'use strict';
const { spawn } = require('node:child_process');
const { existsSync, writeSync } = require('node:fs');
const { constants } = require('node:os');
const { join } = require('node:path');

/** @type {boolean} */
const isWindows = process.platform === 'win32';
/** @type {string} Windows on Arm runs x64 programs. */
const platform = isWindows ? 'win32-x64' : `${process.platform}-${process.arch}`;
/** @type {string} */
const binary = join(__dirname, platform, isWindows ? 'callboard.exe' : 'callboard');
/** @type {string[]} */
const args = process.argv.slice(2);

/**
 * @param {string} message
 * @returns {never}
 */
function fail(message) {
  writeSync(2, `callboard: ${message}\n`);
  process.exit(1);
}

if (!existsSync(binary)) fail(`this package has no binary for ${platform}; build one with cargo install`);

// From Node 22.15 the binary takes this process's place, so nothing stands between it and its client.
if (process.execve && !isWindows) {
  // It would warn that it is experimental.
  process.removeAllListeners('warning');
  process.execve(binary, [binary, ...args], process.env);
}

const child = spawn(binary, args, { stdio: 'inherit' });
/** @type {boolean} Ctrl-C at a terminal reaches the child by itself, and a second one would mean "hurry". */
const hasTerminal = [0, 1, 2].some((descriptor) => require('node:tty').isatty(descriptor));
for (const signal of /** @type {const} */ (['SIGINT', 'SIGTERM', 'SIGHUP'])) {
  // On Windows the child shares the console and its events, and `kill` would give it no time.
  process.on(signal, () => isWindows || (signal === 'SIGINT' && hasTerminal) || child.kill(signal));
}
child.on('error', (error) => fail(`${binary} could not be run: ${error.message}`));
child.on('exit', (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : code));
