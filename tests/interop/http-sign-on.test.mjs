// The official clients find the issuer from Callboard's challenge, and sign in there.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { Client as StatelessClient, StreamableHTTPClientTransport as StatelessTransport } from '@modelcontextprotocol/client';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { issuer } from './http/issuer.mjs';
import { serve } from './http/server.mjs';
import { home, unwrap } from './support.mjs';

/** What a client keeps of a login. In place of a browser it fetches the page, which answers with the code. */
function login() {
  const kept = {};
  const redirectUrl = 'http://127.0.0.1/never-visited';
  return {
    kept,
    redirectUrl,
    clientMetadata: { client_name: 'interop', redirect_uris: [redirectUrl], token_endpoint_auth_method: 'none' },
    clientInformation: () => kept.client,
    saveClientInformation: (client) => void (kept.client = client),
    tokens: () => kept.tokens,
    saveTokens: (tokens) => void (kept.tokens = tokens),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
    redirectToAuthorization: async (page) => void (kept.code = (await (await fetch(page)).json()).code),
  };
}

for (const [era, Kind, Transport] of [
  ['handshake', Client, StreamableHTTPClientTransport],
  ['stateless', StatelessClient, StatelessTransport],
]) {
  test(`the ${era} client signs in, and goes on after the issuer has changed its key`, async (t) => {
    const [authority, place] = [await issuer(t), home()];
    const server = await serve(place, { token: 'ops' });
    t.after(server.stop);
    const address = new URL('/mcp', server.url);
    const oauth = { issuer: authority.url, audience: address.href, scopes: ['work'] };
    writeFileSync(place.env.CALLBOARD_CONFIG, JSON.stringify({ http: { oauth } }));
    assert.deepEqual((await server.api('/reload', {})).added, ['http.oauth']);

    const authProvider = login();
    const [first, client] = [new Transport(address, { authProvider }), new Kind({ name: 'interop', version: '0' })];
    await assert.rejects(new Kind({ name: 'interop', version: '0' }).connect(first), /unauthorized/i);
    await first.finishAuth(authProvider.kept.code);
    await client.connect(new Transport(address, { authProvider }));
    t.after(() => client.close());
    const call = async (name, args = {}) => unwrap(await client.callTool({ name, arguments: args }));
    const { sessionId } = await call('tasks_delegate', { agentId: 'echo', prompt: 'signed in' });
    await server.api('/tasks', { agentId: 'echo', prompt: "not ada's" });
    assert.deepEqual((await call('sessions_list')).sessions.map((session) => session.sessionId), [sessionId]);

    // Another user's new token brings the new key, the client's old token is then refused, and it gets another.
    const old = authProvider.kept.tokens.access_token;
    authority.rotate('ES256');
    const status = async (resource) => {
      const headers = { authorization: `Bearer ${authority.tokens({ resource, scope: 'work' }).access_token}` };
      return (await fetch(`${server.url}/api/health`, { headers })).status;
    };
    assert.deepEqual([await status(address.href), await status('https://another.test/mcp')], [200, 401]);
    assert.equal((await call('sessions_status', { sessionId })).text, 'signed in');
    assert.notEqual(authProvider.kept.tokens.access_token, old);
  });
}
