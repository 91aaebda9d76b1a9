// The real coding agents: how each is started against a mock model at `url`, and what its tools are called.
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { LLMock } from '@copilotkit/aimock';
import { modules } from '../support.mjs';

// These two packages link their program in an install script, and we run none.
const platform = `${process.platform}-${process.arch}`;
export const claudeCode = join(modules, `@anthropic-ai/claude-code-${platform}/claude`);
const opencode = join(modules, `opencode-${platform}/bin/opencode`);

const switchedOn = (...names) => Object.fromEntries(names.map((name) => [name, '1']));

export const agents = {
  gemini: (url) => ({
    command: ['gemini', '--acp'],
    shell: (command) => ['run_shell_command', { command, description: 'a step' }],
    write: (file_path, content) => ['write_file', { file_path, content }],
    model: ['gemini-2.5-pro', /gemini-2\.5-pro/],
    restore: 'LoadSessionRequest',
    env: {
      GEMINI_API_KEY: 'mock',
      GOOGLE_GEMINI_BASE_URL: url,
      GEMINI_CLI_TRUST_WORKSPACE: 'true',
      GEMINI_TELEMETRY_ENABLED: 'false',
      METADATA_SERVER_DETECTION: 'none',
      NO_BROWSER: '1',
    },
    files: {
      '.gemini/settings.json': {
        security: { auth: { selectedType: 'gemini-api-key' } },
        model: { name: 'gemini-2.5-flash' },
        general: { enableAutoUpdate: false },
        privacy: { usageStatisticsEnabled: false },
        tools: { useRipgrep: false },
      },
    },
  }),

  claude: (url) => ({
    command: ['claude-agent-acp'],
    shell: (command) => ['Bash', { command, description: 'a step' }],
    write: (file_path, content) => ['Write', { file_path, content }],
    model: ['haiku', /haiku/],
    restore: 'ResumeSessionRequest',
    env: {
      ANTHROPIC_API_KEY: 'mock',
      ANTHROPIC_BASE_URL: url,
      AWS_EC2_METADATA_DISABLED: 'true',
      ...switchedOn('CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC', 'CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL'),
      ...switchedOn('DISABLE_AUTOUPDATER', 'DISABLE_ERROR_REPORTING', 'DISABLE_TELEMETRY', 'NO_BROWSER'),
    },
    files: {},
  }),

  codex: (url) => ({
    command: ['codex-acp'],
    // It asks only for a command that is to run outside its sandbox.
    shell: (cmd) => ['exec_command', { cmd, yield_time_ms: 30_000, sandbox_permissions: 'require_escalated', justification: 'a step' }],
    write: (path, content) => {
      const patch = `*** Begin Patch\n*** Add File: ${path}\n${content.replace(/^(?=.)/gm, '+')}*** End Patch`;
      return ['exec_command', { cmd: `apply_patch <<'PATCH'\n${patch}\nPATCH\n` }];
    },
    restore: 'ResumeSessionRequest',
    // What it says of a model that it does not know must be a warning, and no part of the answer.
    notice: /^Model metadata for `mock-model` not found/,
    env: { OPENAI_API_KEY: 'mock', NO_BROWSER: '1' },
    files: {
      '.codex/config.toml': `
        model = "mock-model"
        model_provider = "mock"
        check_for_update_on_startup = false
        web_search = "disabled"
        analytics = { enabled = false }
        feedback = { enabled = false }
        otel = { exporter = "none", metrics_exporter = "none" }
        features = { plugins = false, remote_plugin = false, apps = false }
        model_providers.mock = { name = "mock", base_url = "${url}/v1", env_key = "OPENAI_API_KEY", wire_api = "responses" }
      `,
    },
  }),

  opencode: (url) => ({
    command: [opencode, 'acp'],
    shell: (command) => ['bash', { command, description: 'a step' }],
    write: (filePath, content) => ['write', { filePath, content }],
    model: ['mock/other', /other/],
    restore: 'ResumeSessionRequest',
    env: {
      npm_config_offline: 'true',
      ...switchedOn('OPENCODE_PURE', 'OPENCODE_DISABLE_AUTOUPDATE', 'OPENCODE_DISABLE_MODELS_FETCH', 'OPENCODE_DISABLE_LSP_DOWNLOAD'),
      ...switchedOn('OPENCODE_DISABLE_DEFAULT_PLUGINS', 'OPENCODE_DISABLE_CLAUDE_CODE', 'OPENCODE_DISABLE_EXTERNAL_SKILLS'),
    },
    files: {
      // With no `permission` here it would ask nothing, so that it asks is Callboard's doing.
      '.config/opencode/opencode.json': {
        autoupdate: false,
        share: 'disabled',
        enabled_providers: ['mock'],
        model: 'mock/m',
        small_model: 'mock/m',
        provider: {
          mock: { npm: '@ai-sdk/openai-compatible', options: { baseURL: `${url}/v1`, apiKey: 'mock' }, models: { m: {}, other: {} } },
        },
      },
      // Without these two it tries to install its plugin package.
      '.config/opencode/node_modules/.keep': '',
      '.config/opencode/package-lock.json': { packages: { '': { dependencies: { '@opencode-ai/plugin': '*' } } } },
    },
  }),
};

/** A reply of the mock model that calls a tool. */
export const calling = (name, input) => ({ toolCalls: [{ name, arguments: JSON.stringify(input) }] });

/** Whether a request to the mock model offers the tool `name`. */
export const offers = (name) => (request) => request.tools?.some((tool) => tool.function?.name === name);

/**
 * The agent `id` with a mock model of its own, which lasts as long as the test `t`. `onRequest` sets the model's reply to
 * each request that offers the agent's shell. Agents make other requests too, for titles and suggestions.
 */
export async function mocked(t, id) {
  const mock = new LLMock({ port: 0 });
  await mock.start();
  t.after(() => mock.stop());
  const agent = agents[id](mock.url);
  const onRequest = (reply) => {
    mock.on({ predicate: offers(agent.shell('')[0]) }, reply);
    mock.on({ predicate: () => true }, { content: 'a title' });
  };
  return { agent, onRequest, mock };
}

/** Writes an agent's settings into the home folder `path`. */
export function settle(path, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(path, name)), { recursive: true });
    writeFileSync(join(path, name), typeof content === 'string' ? content : JSON.stringify(content));
  }
}
