// Times the dashboard on a large store. It is a benchmark, and asserts nothing about speed.
//
//   CALLBOARD_BIN=$PWD/target/release/callboard node tests/interop/dashboard/scale.mjs [SESSIONS]
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { dashboard } from '../http/server.mjs';
import { launch } from './browser.mjs';
import { workshop } from './project.mjs';

const sessions = Number(process.argv[2] ?? 100_000);
const place = workshop();
const server = await dashboard({ ...place, cwd: place.project });

// What needs a person is the oldest, so that every other session has to be passed over.
await server.api('/tasks', { agentId: 'coder', prompt: 'Publish the next release' });
const large = await server.api('/tasks', { agentId: 'coder', prompt: 'Generate the table', workspace: 'isolated' });
const { sessionId: model } = await server.api('/tasks', { agentId: 'echo', prompt: 'Summarize the latest report from the field.' });

// The rest are copies of that one's rows, which takes seconds where the API takes minutes. Lists read no other table.
const db = new DatabaseSync(join(place.env.CALLBOARD_STATE_DIR, 'callboard.db'), { timeout: 10_000 });
const columns = db.prepare('PRAGMA table_info(sessions)').all().map(({ name }) => name).filter((name) => name !== 'key' && name !== 'id');
db.exec(`BEGIN IMMEDIATE;
  WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ${sessions})
  INSERT INTO sessions (id, ${columns}) SELECT printf('copy-%031d', n), ${columns} FROM numbers, sessions WHERE id = '${model}';
  INSERT INTO session_info (session, info) SELECT copy.key, json_set(info, '$.id', copy.id)
  FROM sessions AS copy, sessions AS model JOIN session_info ON session = model.key WHERE model.id = '${model}' AND copy.id LIKE 'copy-%';
  COMMIT`);
db.close();

const { context, close } = await launch(server.url);
const page = await context.newPage();

/**
 * From an action until what it brings has been painted.
 * @param {string} name
 * @param {() => Promise<unknown>} action
 * @param {string} selector
 * @param {string} text
 * @returns {Promise<void>}
 */
async function time(name, action, selector, text) {
  const began = performance.now();
  await action();
  await page.waitForFunction(([where, what]) => document.querySelector(where)?.textContent.includes(what), [selector, text]);
  await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))));
  console.log(`${name}: ${Math.round(performance.now() - began)} ms`);
}

try {
  console.log(`${sessions} sessions`);
  await time('the first screen', () => page.goto(server.link), '[aria-label=Requests]', 'Publish');
  await time('the list of jobs', () => page.keyboard.press('/'), '.page', 'Jobs 1 to 50');
  await time('a search that finds only the oldest', () => page.locator('#search').fill('publish'), '.page .rows', 'Publish');
  await time('a job with 10,000 changed lines', () => page.goto(`${server.url}/#session=${large.sessionId}`), '.files', 'table.txt');
  await time('opening that file', () => page.locator('.files summary').evaluate((summary) => summary.click()), '.block:last-child', 'row 10000');
} finally {
  await close();
  await server.stop();
}
