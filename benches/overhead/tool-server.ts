// An MCP server with as many tools as its argument says, for measuring what a long tool list costs.
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { z } from 'zod';

const server: McpServer = new McpServer({ name: 'tools', version: '0' });
for (let index: number = 0; index < Number(process.argv[2]); index++) {
  const inputSchema = { path: z.string().describe('Where to look.'), depth: z.number().optional() };
  server.registerTool(`look_${index}`, { description: `Looks in place ${index}.`, inputSchema }, () => ({ content: [] }));
}
await server.connect(new StdioServerTransport());
