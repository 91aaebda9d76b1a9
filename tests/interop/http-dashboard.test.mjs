// The dashboard in Chromium. CALLBOARD_SCREENSHOTS names a folder to save pictures in.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { delimiter, join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { chromium } from 'playwright-core';
import { serve } from './http/server.mjs';
import { home } from './support.mjs';

const folders = process.env.PATH.split(delimiter);
const executablePath = ['chromium', 'chromium-browser'].flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
const token = 'interop';

describe('the dashboard', { skip: !executablePath && 'chromium is not on PATH' }, () => {
  let browser, place, server, page;
  const faults = [];
  const shoot = async (name) => process.env.CALLBOARD_SCREENSHOTS && page.screenshot({ path: join(process.env.CALLBOARD_SCREENSHOTS, `${name}.png`) });
  const button = (name) => page.getByRole('button', { name, exact: true });
  const lastTurn = () => page.locator('.turn').last();
  const ends = (word) => lastTurn().locator('footer').getByText(word, { exact: true }).waitFor();

  async function send(prompt) {
    await page.getByLabel('Prompt').fill(prompt);
    await page.keyboard.press('Enter');
    await lastTurn().locator('.asked').getByText(prompt, { exact: true }).waitFor();
  }

  /** Reaches a control with the Tab key alone. */
  async function tabTo(target) {
    for (let presses = 0; !(await target.evaluate((element) => element === document.activeElement)); presses++) {
      assert.ok(presses < 60, 'Tab never reached it');
      await page.keyboard.press('Tab');
    }
  }

  before(async () => {
    // A provider for the tree to show. No test prompts it.
    const model = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1').unref();
    await once(model, 'listening');
    const agent = { command: process.execPath, args: [join(import.meta.dirname, 'http/agent.mjs')], cwd: 'work' };
    place = home({
      providers: { openai: { baseUrl: `http://127.0.0.1:${model.address().port}`, models: ['unused'] } },
      workers: { coder: agent, reviewer: { ...agent, instances: 2 } },
    });
    execFileSync('git', ['init', '--quiet', join(place.path, 'work')]);
    writeFileSync(join(place.path, 'work/upload.toml'), 'retries = 1\n');
    server = await serve(place, { token });
    await server.api('/tasks', { agentId: 'echo', prompt: 'Is anybody there?' });

    const args = ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update', '--disable-sync'];
    browser = await chromium.launch({ executablePath, args });
    page = await browser.newPage({ viewport: { width: 1280, height: 760 } });
    page.setDefaultTimeout(60_000);
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
    page.on('request', (request) => request.url().startsWith(server.url) || faults.push(`an outside request: ${request.url()}`));
  });

  after(async () => {
    await browser?.close();
    await server?.stop();
  });

  test('asks for a token, and refuses a wrong one', async () => {
    await page.goto(server.url);
    await page.getByLabel('Token').fill('wrong');
    await page.keyboard.press('Enter');
    await page.getByRole('alert').getByText('not accepted').waitFor();
    await shoot('sign-in');
    await page.getByLabel('Token').fill(token);
    await page.keyboard.press('Enter');
    await page.getByRole('link', { name: 'Is anybody there?' }).waitFor();
  });

  test('sends a prompt and answers its permission request, by keyboard alone', async () => {
    await tabTo(page.getByLabel('Prompt'));
    await page.keyboard.type('Uploads fail on a weak connection. Make them retry.');
    await tabTo(page.getByLabel('Agent'));
    await page.keyboard.type('coder');
    await tabTo(button('Send'));
    await page.keyboard.press('Enter');
    await lastTurn().getByText('I will allow five.').waitFor();
    await tabTo(button('Allow'));
    assert.match(await lastTurn().locator('.permission').innerText(), /coder asks for permission \(edit\): Edit upload\.toml[^]*-retries = 1\n\+retries = 5\\u202e/);
    await shoot('permission');
    await page.keyboard.press('Enter');
    await ends('done');
    await lastTurn().getByText('upload.toml (modified)').waitFor();
    assert.equal(readFileSync(join(place.path, 'work/upload.toml'), 'utf8'), 'retries = 5\n');
    assert.equal(await page.getByLabel('Prompt').inputValue(), '');
  });

  test('restarts a worker, and shows one that was killed coming back', async () => {
    const row = page.locator('.backend', { hasText: 'coder' });
    const pid = async () => (await server.api('/health')).workers.find((worker) => worker.id === 'coder').pid;
    const first = await pid();
    await button('Restart coder').click();
    await row.filter({ hasText: '1 restart ' }).filter({ hasText: 'ready' }).waitFor();
    assert.notEqual(await pid(), first);
    await page.locator('#transcript').evaluate((log) => log.scrollTo(0, 0));
    await page.mouse.click(640, 20);
    await shoot('dashboard');

    await send('wait');
    await lastTurn().getByText('Waiting').waitFor();
    process.kill(await pid(), 'SIGKILL');
    await ends('failed');
    await row.filter({ hasText: '2 restarts' }).filter({ hasText: 'ready' }).waitFor();
  });

  test('follows the colour scheme, and can be told otherwise', async () => {
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await background();
    await page.emulateMedia({ colorScheme: 'dark' });
    assert.notEqual(await background(), light);
    await shoot('dark');
    await button('Light / dark').click();
    assert.equal(await background(), light);
  });

  test('cancels a turn', async () => {
    await button('New session').click();
    await page.getByLabel('Agent').selectOption('coder');
    await send('wait');
    await lastTurn().getByText('Waiting').waitFor();
    await button('Cancel work').click();
    await ends('cancelled');
  });

  test('shows markup from an agent as text', async () => {
    const markup = '<b id="bold">&amp;</b><img src="/x"></script>';
    await send(markup);
    await button('Deny').click();
    await ends('done');
    const copies = (await lastTurn().textContent()).split(markup).length - 1;
    assert.ok(copies >= 8, `${copies} copies`);
    assert.equal(await page.locator('#bold, img').count(), 0);
    await page.setViewportSize({ width: 420, height: 1300 });
    await shoot('narrow');
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 420);
    await page.setViewportSize({ width: 1280, height: 760 });
  });

  test('goes on after the server restarts, with nothing shown twice', async () => {
    await server.stop();
    await page.getByRole('status').getByText('offline').waitFor();
    server = await serve(place, { token, port: new URL(server.url).port });
    await send('once more');
    await button('Deny').click();
    await ends('done');
    assert.equal(await page.locator('.turn').count(), 3);
  });

  test('takes a token from its address, and removes it from there', async () => {
    await page.evaluate(() => sessionStorage.clear());
    await page.goto(`${server.url}/healthz`);
    await page.goto(`${server.url}/#token=${token}`);
    await page.getByRole('link', { name: 'Is anybody there?' }).click();
    await page.getByText('The session is closed').waitFor();
    assert.ok(!page.url().includes(token));
  });

  test('had no script error and made no outside request', () => assert.deepEqual(faults, []));
});
