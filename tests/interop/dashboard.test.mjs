// A day's jobs through `callboard dashboard`, in Chromium.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { inspect, launch, PHONE, skip, source, WIDE } from './dashboard/browser.mjs';
import { workshop } from './dashboard/project.mjs';
import { dashboard } from './http/server.mjs';
import { isolated } from './isolated.mjs';

test("the page's scripts pass the type checker and the linter", () => {
  for (const [program, ...args] of [['tsc', '--project', '.'], ['oxlint', '--config', 'oxlint.json', '--deny-warnings', 'scripts']]) {
    const { status, stdout, error } = spawnSync(program, args, { cwd: source, encoding: 'utf8' });
    assert.equal(status, 0, error ?? stdout);
  }
});

test("a patch of git's is split by file, whatever the names and the lines", async () => {
  const { parsePatch } = await import(join(source, 'scripts/diff.js'));
  const { project, git } = workshop();
  git('mv', 'upload.js', 'a b c.js');
  git('rm', '--quiet', 'settings.js');
  writeFileSync(join(project, 'é "q".txt'), '++ b/x\rdiff --git a/y b/y\n@@ -1 +1 @@\n');
  writeFileSync(join(project, 'image'), Buffer.from([0, 1, 2]));
  git('add', '.');
  assert.deepEqual(parsePatch(git('diff', '--cached', '--binary')).map(({ path, change, additions, deletions }) => [path, change, additions, deletions]), [
    ['upload.js → a b c.js', 'renamed', 0, 0],
    ['image', 'added', 0, 0],
    ['settings.js', 'deleted', 0, 2],
    ['é "q".txt', 'added', 2, 0],
  ]);
});

test('a message loses its advice to call a tool', async () => {
  const { forPerson } = await import(join(source, 'scripts/words.js'));
  assert.equal(forPerson('step "a": it failed; try again; workflow_run with run_id "r" continues the run'), 'Step "a": it failed; try again');
  assert.equal(forPerson('there is no session "s"; sessions_list shows the sessions that exist'), 'There is no session "s"');
});

describe('callboard dashboard', { skip }, () => {
  let browser, place, server, page;
  const RETRY = 'Make uploads retry on a weak connection';
  /** @type {(name: string, within?: object) => import('playwright-core').Locator} */
  const button = (name, within = page) => within.getByRole('button', { name, exact: true });
  /** @type {(name: string) => import('playwright-core').Locator} */
  const region = (name) => page.getByRole('region', { name, exact: true });
  /** @type {(word: string) => Promise<void>} */
  const stands = (word) => page.locator('.job-head .state').getByText(word, { exact: true }).waitFor();
  /** @type {(agentId: string, prompt: string, more?: object) => Promise<string>} */
  const task = async (agentId, prompt, more) => (await server.api('/tasks', { agentId, prompt, cwd: place.project, ...more })).sessionId;
  /** @type {(hash: string) => Promise<unknown>} */
  const go = (hash) => page.goto(`${server.url}/#${hash}`);
  /** @type {(id: string) => Promise<object[]>} */
  const events = async (id) => (await server.api(`/sessions/${id}/journal`)).entries.map(({ event }) => event);

  before(async () => {
    place = workshop();
    server = await dashboard({ ...place, cwd: place.project });
    browser = await launch(server.url);
    page = await browser.context.newPage();
  });

  after(async () => {
    await browser?.close();
    // Background jobs outlast the dashboard.
    for (const { sessionId } of (await server.api('/sessions?status=busy')).sessions) await server.api(`/sessions/${sessionId}/cancel`, {});
    await server.stop();
  });

  test('its link signs in, and leaves the address', async () => {
    await page.goto(server.link);
    await page.getByText('Nothing needs you').waitFor();
    assert.doesNotMatch(page.url(), /token/);
  });

  test('a job is started in a private copy, its edit is read and allowed, and its checked change is applied', async () => {
    await page.keyboard.press('c');
    await page.getByLabel('Prompt').fill(RETRY);
    await page.getByLabel('coder').check();
    for (const other of await page.locator('[name=agent]:checked:not([value=coder])').all()) await other.uncheck();
    assert.equal(await page.getByLabel('Folder', { exact: true }).inputValue(), place.project);
    await page.getByLabel('Work in').selectOption('isolated');
    await page.getByRole('combobox', { name: 'Check' }).selectOption('test');
    await inspect(page, 'new');
    await button('Start').click();
    await region('Request').locator('.remove').getByText('return put(url, file);').waitFor();
    assert.deepEqual(await page.locator('.line .state').allTextContents(), ['completed', 'waiting', 'waiting']);
    await button('Allow').click({ trial: true });
    await inspect(page, 'request');
    await button('Allow').click();
    await stands('to review');
    assert.match(await page.locator('.job-head').innerText(), /\$0\.14/);
    await region('Changes').locator('.check').getByText('passed').waitFor();
    await button('Apply').click({ trial: true });
    assert.deepEqual(await page.locator('.files summary code').allTextContents(), ['settings.js', 'upload.js']);
    assert.equal(place.git('status', '--short'), '');
    await button('Apply').click();
    await page.getByText('Applied 2 files to your working tree.').waitFor();
    assert.match(readFileSync(join(place.project, 'settings.js'), 'utf8'), /RETRIES = 5/);
    await stands('done');
    place.git('checkout', '--quiet', '.');
  });

  test('on a phone an answer is rendered, its code keeps its lines, and the prompt box is in view', async () => {
    await page.setViewportSize(PHONE);
    const answer = page.locator('.answer').last();
    await answer.getByRole('heading', { name: 'Uploads now retry' }).waitFor();
    assert.equal(await answer.getByRole('cell').count(), 6);
    const code = await answer.locator('pre').evaluate((pre) => [pre.scrollWidth > pre.clientWidth, getComputedStyle(pre).whiteSpace, getComputedStyle(pre).fontFamily]);
    assert.match(code.join(' '), /^true pre .*monospace$/);
    const box = await page.getByLabel('Prompt').boundingBox();
    assert.ok(box.y + box.height <= PHONE.height);
    await page.setViewportSize(WIDE);
  });

  test('a prompt whose reply was lost runs once, however often it is sent', async () => {
    await page.route('**/prompts', (route) => route.fetch().then(() => route.abort()), { times: 1 });
    await page.getByLabel('Check with').uncheck();
    await page.getByLabel('Prompt').fill('Thank you');
    await page.keyboard.press('Enter');
    await page.getByText('it will not run twice').waitFor();
    await page.getByText('Heard: Thank you').waitFor();
    await page.reload();
    await page.getByLabel('Prompt').press('Enter');
    await page.waitForFunction(() => document.querySelector('textarea').value === '');
    const accepted = (await events(page.url().split('=')[1])).filter(({ type }) => type === 'accepted');
    assert.deepEqual(accepted.map(({ prompt }) => prompt), [RETRY, 'Thank you']);
  });

  test('the first screen has what needs a person, however many jobs came after, and the title counts it', async () => {
    await task('coder', 'Publish the next release');
    await assert.rejects(task('coder', 'Upgrade the HTTP client to version 4'));
    await task('trusted', RETRY, { workspace: 'isolated', check: 'test' });
    await task('coder', 'Profile the thumbnail service', { waitMs: 0 });
    for (const verb of ['Summarize', 'Label']) await Promise.all(Array.from({ length: 30 }, (_, number) => task('echo', `${verb} report ${number}`)));
    await go('view=inbox');
    await region('Requests').getByText('npm publish --tag next').waitFor();
    await region('Failures').getByText('the package index could not be reached').waitFor();
    await region('Changes to review').getByText('2 files changed · the check passed').waitFor();
    await region('Running').getByText('Profile').waitFor();
    assert.equal(await page.title(), '(3) Callboard');
    await inspect(page, 'inbox');
    await region('Changes to review').getByRole('link').click();
    await button('Apply').click({ trial: true });
    await inspect(page, 'job');
  });

  test('a clash is told on a phone, within the view, and the notice clears', async () => {
    await page.setViewportSize(PHONE);
    place.git('rm', '--quiet', 'upload.js');
    await button('Apply').click();
    const notice = page.locator('#notice', { hasText: 'upload.js' });
    const { x, y, width, height } = await notice.boundingBox();
    assert.ok(x >= 0 && y >= 0 && x + width <= PHONE.width && y + height <= PHONE.height);
    assert.doesNotMatch(await notice.innerText(), /sessions_/);
    place.git('reset', '--quiet', '--hard');
    await page.setViewportSize(WIDE);
    await button('To a branch…').click();
    assert.equal(await page.locator('#notice').innerText(), '');
    await page.getByRole('textbox', { name: 'Branch' }).fill('retries');
    await page.keyboard.press('Enter');
    await page.getByText('Applied 2 files to the branch retries.').waitFor();
    assert.match(place.git('show', 'retries:settings.js'), /RETRIES = 5/);
  });

  test('a closed job is followed up, a running one is steered, and each keeps its own draft', async () => {
    await page.getByLabel('Prompt').fill('Now say goodbye');
    await page.getByRole('list', { name: 'Jobs in hand' }).getByText('Profile').click();
    await page.getByText('Measuring').waitFor();
    assert.equal(await page.getByLabel('Prompt').inputValue(), '');
    await page.getByLabel('Prompt').fill('Only the cache');
    await button('Steer').click();
    await page.getByText('Heard: Only the cache').waitFor();
    await stands('done');
    assert.equal(await page.locator('.turn').count(), 1);
    await page.goBack();
    await button('Follow up').click();
    await page.getByRole('link', { name: 'Follows an earlier job' }).waitFor();
    await page.getByText('Heard: Now say goodbye').waitFor();
  });

  test('three keys allow the open request, and the focus stays in the job', async () => {
    await go('view=inbox');
    await region('Requests').waitFor();
    await page.keyboard.press('n');
    await button('Allow').click({ trial: true });
    await page.keyboard.press('Tab');
    await page.keyboard.press('Enter');
    await stands('done');
    assert.equal(await page.evaluate(() => document.activeElement.ariaLabel), 'Transcript');
  });

  test('a double click allows one request, and never the next', async () => {
    const id = await task('coder', 'Ask twice');
    await go(`session=${id}`);
    await button('Allow').click({ trial: true });
    const { x, y } = await button('Allow').boundingBox();
    await page.mouse.move(x + 5, y + 5);
    // The two clicks are as far apart as it takes for the second request to come under the pointer.
    const second = region('Request').getByText('echo second').first().waitFor();
    for (const clickCount of [1, 2]) {
      await page.mouse.down({ clickCount });
      await page.mouse.up({ clickCount });
      await second;
      await button('Allow').click({ trial: true });
      await page.mouse.move(x + 5, y + 5);
    }
    await button('Cancel work').click();
    await stands('cancelled');
    const { permissions, toolCalls } = (await server.api(`/sessions/${id}`)).receipt;
    assert.deepEqual(Object.entries(permissions).map(([word, list]) => [word, list.map(({ title }) => title)]), [['granted', ['echo first']], ['denied', []], ['withdrawn', ['echo second']]]);
    await page.locator('.ending').getByText('cancelled').waitFor();
    assert.deepEqual(await page.locator('.request .state').allTextContents(), ['granted', 'withdrawn']);
    assert.deepEqual(await page.locator('.call .state').allTextContents(), toolCalls.map(({ status }) => status));
  });

  test('a request that has just appeared takes no click', async () => {
    const id = await task('coder', 'Run a long command');
    /** @type {(session: string) => Promise<void>} */
    const clickAtOnce = (session) => new Promise((resolve) => {
      const watcher = new MutationObserver(() => {
        const allow = document.querySelector('.desk .primary');
        if (!allow) return;
        watcher.disconnect();
        resolve(allow.click());
      });
      watcher.observe(document.body, { subtree: true, childList: true });
      location.hash = `session=${session}`;
    });
    await page.evaluate(clickAtOnce, id);
    assert.match(await region('Request').locator('pre').innerText(), /^echo "(padding ){400}"\ntouch the-end$/);
    await page.getByLabel('Reason').fill('Too long');
    await button('Deny').click();
    await page.locator('.request').getByText('Too long').waitFor();
    assert.deepEqual((await events(id)).filter(({ type }) => type === 'permission_decided').map(({ allow }) => allow), [false]);
  });

  test('markup from an agent stays text', async () => {
    const markup = '<b id="bold">&amp;</b><img src="/x"></script>';
    await go(`session=${await task('coder', markup)}`);
    await page.locator('.prose').getByText('<b id="bold">').waitFor();
    assert.ok((await region('Request').innerText()).includes(`+\\u202e${markup}`));
    assert.equal(await page.locator('#bold, img, a[href^=javascript]').count(), 0);
    await button('Deny').click();
  });

  test('best of two shows its candidates side by side, and under their parent', async () => {
    await go('view=new');
    await page.getByLabel('Prompt').fill(RETRY);
    await page.getByLabel('coder').uncheck();
    await page.getByLabel('trusted').check();
    await page.getByLabel('rival').check();
    await button('Start best of 2').click();
    const [best, other] = [page.locator('.candidate.best', { hasText: 'trusted' }), page.locator('.candidate', { hasText: 'rival' })];
    await other.getByText('gives up too soon').waitFor();
    await button('Apply', best).click({ trial: true });
    const [left, right] = [await best.boundingBox(), await other.boundingBox()];
    assert.ok(left.y === right.y && left.x !== right.x);
    await inspect(page, 'candidates');
    await go('view=inbox');
    await button('Sessions', region('Changes to review')).click();
    await region('Changes to review').locator('.children').getByText('rival').waitFor();
    await page.goBack();
    await button('Apply', best).click();
    await page.getByText('Applied 2 files').waitFor();
    await button('Apply', best).waitFor({ state: 'detached' });
    await button('Discard all that is not applied…').click();
    await button('Discard', page.getByRole('dialog')).click();
    await other.getByText('No changes are left').waitFor();
    assert.equal(place.git('status', '--short'), ' M settings.js\n M upload.js\n');
    place.git('checkout', '--quiet', '.');
  });

  test('a diff of 10,000 lines is all there', async () => {
    await go(`session=${await task('coder', 'Generate the table', { workspace: 'isolated' })}`);
    await page.locator('summary', { hasText: 'table.txt' }).getByText('+10,000').click();
    await page.locator('.add[data-number="10000"]').scrollIntoViewIfNeeded();
    assert.equal(await page.locator('.add').count(), 10_000);
    await button('Discard…').click();
    await button('Discard', page.getByRole('dialog')).click();
    await page.getByText('No changes are left').waitFor();
  });

  test('jobs are searched, filtered and paged, and a failure is dismissed', async () => {
    const titles = page.getByRole('main').locator('.title');
    await page.keyboard.press('/');
    await page.getByText('Jobs 1 to 50').waitFor();
    await inspect(page, 'jobs');
    await button('Older').click();
    await page.getByText(/Jobs 51 to/).waitFor();
    await page.getByLabel('Search').fill('LABEL REPORT 29');
    await page.getByText('Jobs 1 to 1', { exact: true }).waitFor();
    assert.deepEqual(await titles.allTextContents(), ['Label report 29']);
    await page.getByLabel('State').selectOption('failures');
    await page.getByText('There are no such jobs.').waitFor();
    await go('view=inbox');
    await button('Dismiss all').click();
    await page.getByText('Nothing needs you').waitFor();
    assert.equal(await page.title(), 'Callboard');
  });

  test('spending is shown by agent and by day', async () => {
    await go('view=spending');
    await page.getByRole('row', { name: 'rival' }).getByText('$0.09').waitFor();
    await inspect(page, 'spending');
    await page.getByRole('combobox', { name: 'By' }).selectOption('day');
    await page.getByRole('rowheader', { name: /^\d{4}-/ }).first().waitFor();
  });

  test('a job is removed after a warning', async () => {
    const id = await task('echo', 'Forget this');
    await go(`session=${id}`);
    await button('Remove…').click();
    await button('Remove', page.getByRole('dialog')).click();
    await page.getByRole('heading', { name: 'Jobs' }).waitFor();
    await page.goBack();
    await page.getByText('There is no such job').waitFor();
  });

  test('with seven jobs open in seven tabs, a request is still allowed', async () => {
    const tabs = [];
    for (let count = 0; count < 7; count++) {
      // A new tab has no token of its own, and gets it from the others.
      const [tab, id] = await Promise.all([browser.context.newPage(), task('coder', 'Publish it')]);
      await tab.goto(`${server.url}/#session=${id}`);
      await button('Allow', tab).waitFor();
      tabs.push(tab);
    }
    await button('Allow', tabs[6]).click();
    await tabs[6].locator('.ending').getByText('done').waitFor();
    await Promise.all(tabs.map((tab) => tab.close()));
  });

  test('had no script error and made no outside request', () => assert.deepEqual(browser.faults, []));
});

isolated("the dashboard shows a real agent's edit and command whole", 'dashboard/real-agent.mjs', { args: ['codex'], skip });
