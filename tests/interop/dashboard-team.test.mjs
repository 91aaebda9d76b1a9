// The dashboard of a team's server, in Chromium: signing in and out, administration, and a server that fails.
import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { inspect, launch, skip } from './dashboard/browser.mjs';
import { workshop } from './dashboard/project.mjs';
import { serve } from './http/server.mjs';

describe("a team's dashboard", { skip }, () => {
  let browser, place, server, page;
  const [token, ada, bo] = ['root', 'a+d/a=', 'bo'];
  /** @type {(name: string) => import('playwright-core').Locator} */
  const button = (name) => page.getByRole('button', { name, exact: true });
  /** @type {(given: string) => Promise<void>} */
  const signIn = async (given) => {
    await page.getByLabel('Token').fill(given);
    await Promise.all([page.waitForEvent('load'), page.keyboard.press('Enter')]);
  };
  /** @type {(hash: string) => Promise<unknown>} */
  const go = (hash) => page.goto(`${server.url}/#${hash}`);

  before(async () => {
    const mcpServers = { everything: { command: 'mcp-server-everything', args: ['stdio'] } };
    place = workshop({ mcpServers, http: { tokens: { ada: { token: ada }, bo: { token: bo } }, drainMs: 0 } });
    server = await serve(place, { token, args: ['--tools', 'core,specialists'] });
    browser = await launch(server.url);
    page = await browser.context.newPage();
  });

  after(async () => {
    await browser?.close();
    await server?.stop();
  });

  test('a token that is wrong, or that no header can carry, brings the form', async () => {
    await go('token=wröng');
    await page.getByText('That token was not accepted.').waitFor();
    await inspect(page, 'sign-in');
    await signIn('wrong');
    await page.getByText('That token was not accepted.').waitFor();
  });

  test('a token with a plus signs in from the address, and its holder has no admin buttons', async () => {
    await go(`token=${ada}&view=system`);
    await button('ada').waitFor();
    await page.getByText('rival #1').waitFor();
    assert.equal(await page.getByRole('button', { name: 'Restart' }).count(), 0);
  });

  test('once a token is refused, the next user of the tab finds nothing of its holder', async () => {
    await page.getByRole('link', { name: 'New job' }).click();
    await page.getByLabel('echo').check();
    for (const other of await page.locator('[name=agent]:checked:not([value=echo])').all()) await other.uncheck();
    await page.getByLabel('Prompt').fill('A private title');
    await page.keyboard.press('Enter');
    await page.getByRole('heading', { name: 'A private title' }).waitFor();
    await page.getByLabel('Prompt').fill('A private draft');
    await page.route('**/api/health', (route) => route.continue({ headers: { authorization: 'Bearer revoked' } }), { times: 1 });
    await page.getByText('That token was not accepted.').waitFor();
    await signIn(bo);
    await page.getByText('Nothing needs you').waitFor();
    assert.doesNotMatch(await page.evaluate(() => document.body.textContent + JSON.stringify([sessionStorage, localStorage])), /A private/);
  });

  test('the colours follow the system, can be chosen, and can follow it again', async () => {
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await background();
    await button('bo').click();
    await inspect(page, 'menu');
    await page.getByLabel('Colours').selectOption('dark');
    const dark = await background();
    await page.getByLabel('Colours').selectOption('');
    assert.deepEqual([light === dark, await background()], [false, light]);
    await page.emulateMedia({ colorScheme: 'dark' });
    assert.equal(await background(), dark);
  });

  test("signing out signs out the user's other tabs too", async () => {
    const other = await browser.context.newPage();
    await other.goto(server.url);
    await other.getByText('Nothing needs you').waitFor();
    await button('Sign out').click();
    await Promise.all([page, other].map((tab) => tab.getByLabel('Token').waitFor()));
    await other.close();
    await signIn(token);
  });

  test('an admin restarts one instance of a pool, after a warning', async () => {
    await Promise.all([1, 2].map(() => server.api('/tasks', { agentId: 'rival', prompt: 'Profile it', waitMs: 1000 })));
    await go('view=system');
    const row = (name) => page.locator('.backend', { hasText: name });
    await Promise.all(['rival #0', 'rival #1'].map((name) => row(name).getByText('ready').waitFor()));
    await inspect(page, 'system');
    await button('Restart rival #1').click();
    await page.getByRole('dialog').getByText('Turns that are running on this process fail').waitFor();
    await button('Restart').click();
    await row('rival #1').getByText('1 restart ').waitFor();
    await page.waitForFunction(() => document.title === '(1) Callboard');
    assert.deepEqual((await server.api('/sessions?agentId=rival')).sessions.map(({ stopReason }) => stopReason).toSorted(), ['error', 'running']);
  });

  test('a run shows its graph, with a loop and a gate', async () => {
    const steps = [
      { id: 'draft', agentId: 'echo', inputs: { prompt: 'payload.topic' } },
      { id: 'spelling', agentId: 'echo', inputs: { prompt: 'draft.text' } },
      { id: 'facts', agentId: 'trusted', inputs: { prompt: 'draft.text' } },
      { id: 'approve', gate: 'Send the announcement?' },
      { id: 'send', agentId: 'echo', inputs: { prompt: 'draft.text' } },
    ];
    const pairs = [['draft', 'spelling'], ['draft', 'facts'], ['spelling', 'approve'], ['facts', 'approve'], ['approve', 'send']];
    const edges = [...pairs.map(([from, to]) => ({ from, to })), { from: 'approve', to: 'draft', on: 'denied' }];
    const run = await server.api('/tools/workflow_run', { recipe: { name: 'announce', steps, edges }, input: { topic: 'Version 2 is out' } });
    await go(`session=${run.run_id}`);
    await button('Allow').click({ trial: true });
    assert.deepEqual(await page.locator('.graph .about').allTextContents(), ['completed · echo', 'completed · echo', 'completed · trusted', 'waiting · gate', 'echo']);
    await inspect(page, 'run');
    await button('Allow').click();
    await page.locator('.ending').getByText('done').waitFor();
  });

  test("a hosted server's form is filled in", async () => {
    const steps = [{ id: 'ask', specialist: 'mcp_call', inputs: { server: 'everything', tool: 'trigger-elicitation-request', arguments: {} } }];
    const run = await server.api('/tools/workflow_run', { recipe: { name: 'survey', steps } });
    await go(`session=${run.run_id}`);
    await page.getByLabel('Your full, legal name').fill('Ada Lovelace');
    await inspect(page, 'form');
    await button('Allow').click();
    await page.locator('.answer').getByText('Ada Lovelace').waitFor();
  });

  test('a server that hangs is said to, until it answers again', async () => {
    process.kill(server.pid, 'SIGSTOP');
    try {
      await page.getByRole('alert').getByText('The server is not answering.').waitFor();
      assert.equal(await page.locator('#pulse').innerText(), 'not answering');
    } finally {
      process.kill(server.pid, 'SIGCONT');
    }
    await page.locator('#pulse').getByText('healthy').waitFor();
  });

  test('a request that a restart cuts off is withdrawn, as in its receipt, and nothing is shown twice', async () => {
    const { sessionId } = await server.api('/tasks', { agentId: 'coder', prompt: 'Publish it' });
    await go(`session=${sessionId}`);
    await button('Allow').waitFor();
    await server.stop();
    await page.getByText('The server cannot be reached.').waitFor();
    server = await serve(place, { token, port: new URL(server.url).port });
    await page.locator('.ending').getByText('interrupted').waitFor();
    assert.deepEqual(await page.locator('.request .state').allTextContents(), ['withdrawn']);
    const { permissions } = (await server.api(`/sessions/${sessionId}`)).receipt;
    assert.deepEqual([permissions.denied, permissions.withdrawn.length], [[], 1]);
  });

  test('had no script error and made no outside request', () => assert.deepEqual(browser.faults, []));
});
