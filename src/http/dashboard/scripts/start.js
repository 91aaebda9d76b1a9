// Starting a job: the prompt, the agents, the folder, isolation and a check.
import { keep, recall } from './account.js';
import { call, list, poll, sessionPath } from './client.js';
import { Draft } from './composer.js';
import { address, field, fill, heading, make, menu } from './dom.js';
import { state } from './words.js';

/** The choice of a check that stands for a command line. A name in the config could not well be this. */
const COMMAND = ' command';

/** @typedef {{agents: string[], cwd: string, workspace: string, check: string, command: string, attempts: string}} Choices */

/**
 * One agent gets a session that stays open for more prompts, and several get a fan-out.
 * @param {string} prompt
 * @param {Choices} choices
 * @returns {Promise<Submission>}
 */
async function submission(prompt, { agents, cwd, workspace, check, command, attempts }) {
  if (!agents.length) throw new Error('Choose an agent.');
  // Several agents in one tree would work over each other.
  const where = { cwd: cwd || undefined, workspace: workspace || (agents.length > 1 ? 'isolated' : undefined) };
  const checking = check ? { check: check === COMMAND ? ['sh', '-c', command] : check, attempts: Number(attempts) } : {};
  if (agents.length > 1) {
    return { path: '/tools/tasks_fanout', body: { prompt, targets: agents.map((agentId) => ({ agentId })), ...where, ...checking } };
  }
  const { sessionId } = await call('/sessions', { body: { agentId: agents[0], ...where } });
  return { path: `${sessionPath(sessionId)}/prompts`, body: { prompt, ...checking } };
}

/**
 * @param {Agent} agent
 * @param {boolean} checked
 * @returns {HTMLElement}
 */
function agentChoice({ id, status, description = '' }, checked) {
  const box = make('input', { type: 'checkbox', name: 'agent', value: id, checked });
  return make('label', { className: 'choice', title: description }, box, id, status === 'unavailable' && state(status));
}

/**
 * @param {Visit} visit
 * @returns {HTMLElement}
 */
export function startView({ signal, me }) {
  /** @type {Partial<Choices>} */
  const last = recall('choices') ?? {};
  const [agents, folders] = [make('div', 'bar'), make('datalist', { id: 'folders' })];
  const controls = {
    cwd: make('input', { value: last.cwd ?? me.folder ?? '', placeholder: "The agent's own", spellcheck: false, autocapitalize: 'none' }),
    workspace: menu([['', "The agent's default"], ['isolated', 'A private copy, to review'], ['shared', 'The folder itself']], last.workspace ?? ''),
    check: menu([['', 'None'], ...me.checks.map((name) => /** @type {[string, string]} */ ([name, name])), [COMMAND, 'A command…']], last.check ?? ''),
    command: make('input', { value: last.command ?? '', placeholder: 'cargo test', spellcheck: false, autocapitalize: 'none' }),
    attempts: make('input', { type: 'number', min: '1', max: '20', value: last.attempts ?? '1' }),
  };
  controls.cwd.setAttribute('list', folders.id);
  const [command, attempts] = [field('Command', controls.command), field('Attempts', controls.attempts)];
  const [form, start] = [make('form', 'card stack start'), make('button', 'primary', 'Start')];

  /** @type {() => Choices} */
  const choices = () => ({
    agents: new FormData(form).getAll('agent').map(String),
    cwd: controls.cwd.value.trim(),
    workspace: controls.workspace.value,
    check: controls.check.value,
    command: controls.command.value,
    attempts: controls.attempts.value,
  });
  const draft = new Draft('new', form, async () => {
    const chosen = choices();
    const session = await draft.send((prompt) => submission(prompt, chosen), chosen);
    if (!signal.aborted) location.hash = address({ session });
  });
  const fit = () => {
    const { check, agents: chosen } = choices();
    [command.hidden, attempts.hidden, controls.command.required] = [check !== COMMAND, !check, check === COMMAND];
    start.textContent = chosen.length > 1 ? `Start best of ${chosen.length}` : 'Start';
    controls.workspace.options[0].text = chosen.length > 1 ? 'A private copy for each' : "The agent's default";
  };
  form.addEventListener('change', () => {
    keep('choices', choices());
    fit();
  });

  poll(signal, async () => {
    /** @type {[{agents: Agent[]}, SessionPage]} */
    const [{ agents: all }, { sessions }] = await Promise.all([call('/agents'), list({ children: false, limit: 50 })]);
    fill(agents, all.map((agent) => agentChoice(agent, last.agents?.includes(agent.id) ?? Boolean(agent.default))));
    fill(folders, [...new Set(sessions.map(({ cwd }) => cwd))].map((cwd) => cwd && new Option(cwd)));
    fit();
    return undefined;
  });

  Object.assign(draft.box, { rows: 5, placeholder: 'What should be done?', autofocus: true });
  form.append(
    field('Prompt', draft.box),
    make('fieldset', '', make('legend', '', 'Agent, or several for the best of them'), agents),
    make('div', 'filters', field('Folder', controls.cwd), field('Work in', controls.workspace), folders),
    make('div', 'filters', field('Check', controls.check), command, attempts),
    make('div', 'bar end', start),
  );
  fit();
  return make('div', 'page', heading('New job'), form);
}
