// The baseline: a bare server on the official TypeScript SDK, with one tool. Given a base URL it asks that model
// through the official `openai` package, and otherwise it echoes. It is plain JavaScript, since stripping types would
// add to its start-up time and memory.
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { z } from 'zod';

/** @type {string | undefined} */
const baseURL = process.argv[2];
/** @type {import('openai').OpenAI | undefined} */
const openai = baseURL ? new (await import('openai')).OpenAI({ baseURL, apiKey: 'none' }) : undefined;

/** @type {(prompt: string) => Promise<string>} */
async function answer(prompt) {
  if (!openai) return prompt;
  const reply = await openai.chat.completions.create({ model: 'bench', messages: [{ role: 'user', content: prompt }] });
  return reply.choices[0].message.content ?? '';
}

/** @type {McpServer} */
const server = new McpServer({ name: 'baseline', version: '0' });
server.registerTool('tasks_delegate', { inputSchema: { prompt: z.string(), agentId: z.string() } }, async ({ prompt }) => {
  const result = { text: await answer(prompt) };
  return { content: [{ type: 'text', text: JSON.stringify(result) }], structuredContent: result };
});
await server.connect(new StdioServerTransport());
