// Chromium, as the dashboard's tests use it.
//
// CALLBOARD_SCREENSHOTS names a folder to save pictures in. With CALLBOARD_PAGE_FROM_DISK set, the page's files come from
// the source tree and not from the binary, so a change to them needs no build.
import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';
import { modules } from '../support.mjs';

/** @typedef {import('playwright-core').Page} Page */

export const source = join(import.meta.dirname, '../../../src/http/dashboard');
export const [WIDE, PHONE] = [{ width: 1360, height: 820 }, { width: 390, height: 780 }];

const folders = process.env.PATH.split(delimiter);
const executablePath = ['chromium', 'chromium-browser'].flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
export const skip = !executablePath && 'chromium is not on PATH';

/** @type {(name: string) => string} */
const read = (name) => readFileSync(join(source, name), 'utf8');

/**
 * @param {import('playwright-core').BrowserContext} context
 * @returns {Promise<void>}
 */
async function serveFromDisk(context) {
  await context.route('**/dashboard/*.js', (route) => route.fulfill({ path: join(source, 'scripts', route.request().url().split('/').at(-1)) }));
  await context.route((url) => url.pathname === '/', async (route) => {
    const response = await route.fetch();
    const [, style, script] = (await response.text()).match(/(<style .*?>)[^]*(<\/style>.*)/);
    const rules = ['base', 'shell', 'job', 'text'].map((name) => read(`styles/${name}.css`)).join('');
    await route.fulfill({ response, body: read('page.html').replace('<!-- assets -->', () => style + rules + script) });
  });
}

/**
 * Starts the browser. `faults` gathers its script errors, what its policy blocked, and requests to anywhere but `url`.
 * @param {string} url
 * @returns {Promise<{context: import('playwright-core').BrowserContext, faults: string[], close: () => Promise<void>}>}
 */
export async function launch(url) {
  const args = ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update', '--disable-sync'];
  const browser = await chromium.launch({ executablePath, args });
  const [context, faults] = [await browser.newContext({ viewport: WIDE }), []];
  context.setDefaultTimeout(Number(process.env.CALLBOARD_PATIENCE_MS ?? 60_000));
  context.on('weberror', (error) => faults.push(error.error().stack));
  context.on('console', (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  context.on('request', (request) => request.url().startsWith(url) || faults.push(`an outside request: ${request.url()}`));
  if (process.env.CALLBOARD_PAGE_FROM_DISK) await serveFromDisk(context);
  return { context, faults, close: () => browser.close() };
}

/**
 * Fails on what axe finds in the page as it stands, and if it scrolls sideways.
 * @param {Page} page
 * @returns {Promise<void>}
 */
async function assertAccessible(page) {
  if (!(await page.evaluate(() => 'axe' in window))) await page.evaluate(readFileSync(join(modules, 'axe-core/axe.min.js'), 'utf8'));
  const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ['violations'], preload: false }));
  assert.deepEqual(violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html.slice(0, 120)} ${node.failureSummary}`)), []);
  const spilled = (all) => all.filter((one) => one.scrollWidth > one.clientWidth).map((one) => one.className || one.tagName);
  assert.deepEqual(await page.locator('body, #view, .transcript, .beside, .desk').evaluateAll(spilled), []);
}

/**
 * Checks a screen wide and light, and narrow and dark. With a folder for pictures, it is all four ways.
 * @param {Page} page
 * @param {string} name
 * @returns {Promise<void>}
 */
export async function inspect(page, name) {
  const folder = process.env.CALLBOARD_SCREENSHOTS;
  const ways = [[PHONE, 'dark'], ...(folder ? [[PHONE, 'light'], [WIDE, 'dark']] : []), [WIDE, 'light']];
  try {
    for (const [size, colorScheme] of ways) {
      await Promise.all([page.setViewportSize(size), page.emulateMedia({ colorScheme })]);
      if (folder) await page.screenshot({ path: join(folder, `${name}-${size.width}-${colorScheme}.png`) });
      await assertAccessible(page);
    }
  } finally {
    await Promise.all([page.setViewportSize(WIDE), page.emulateMedia({ colorScheme: 'light' })]);
  }
}
