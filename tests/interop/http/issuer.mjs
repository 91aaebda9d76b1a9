// An authorization server on loopback, with dynamic registration and the code flow, whose user is always "ada".
import { createHash, generateKeyPairSync, randomUUID, sign } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

const kinds = { RS256: ['rsa', { modulusLength: 2048 }], ES256: ['ec', { namedCurve: 'P-256' }] };
const encoded = (/** @type {object} */ part) => Buffer.from(JSON.stringify(part)).toString('base64url');

/** @param {import('node:test').TestContext} t */
export async function issuer(t) {
  let key;
  /** Withdraws the key, and signs with a new one. @param {keyof typeof kinds} alg */
  const rotate = (alg) => (key = { alg, kid: randomUUID(), ...generateKeyPairSync(...kinds[alg]) });
  rotate('RS256');

  /** What each code and refresh token was asked for with. @type {Map<string, Record<string, string>>} */
  const grants = new Map();
  const grant = (/** @type {Record<string, string>} */ asked) => {
    const id = randomUUID();
    grants.set(id, asked);
    return id;
  };
  const tokens = (/** @type {Record<string, string>} */ asked) => {
    const claims = { iss: url, sub: 'ada', aud: asked.resource, scope: asked.scope, exp: Math.floor(Date.now() / 1000) + 600 };
    const signed = `${encoded({ alg: key.alg, kid: key.kid, typ: 'at+jwt' })}.${encoded(claims)}`;
    const signature = sign('sha256', Buffer.from(signed), { key: key.privateKey, dsaEncoding: 'ieee-p1363' });
    return { access_token: `${signed}.${signature.toString('base64url')}`, token_type: 'Bearer', refresh_token: grant(asked) };
  };

  const server = createServer(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, url);
    const body = await text(request);
    const reply = (/** @type {object} */ json, status = 200) =>
      response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(json));
    switch (pathname) {
      case '/.well-known/oauth-authorization-server':
        return reply({
          issuer: url,
          authorization_endpoint: `${url}/authorize`,
          token_endpoint: `${url}/token`,
          registration_endpoint: `${url}/register`,
          jwks_uri: `${url}/keys`,
          response_types_supported: ['code'],
          code_challenge_methods_supported: ['S256'],
        });
      case '/keys':
        return reply({ keys: [{ ...key.publicKey.export({ format: 'jwk' }), kid: key.kid, alg: key.alg, use: 'sig' }] });
      case '/register':
        return reply({ ...JSON.parse(body), client_id: randomUUID() }, 201);
      case '/authorize':
        return reply({ code: grant(Object.fromEntries(searchParams)) });
      case '/token': {
        const form = new URLSearchParams(body);
        const asked = grants.get(form.get('code') ?? form.get('refresh_token'));
        const proof = createHash('sha256').update(form.get('code_verifier') ?? '').digest('base64url');
        return asked && (form.has('refresh_token') || proof === asked.code_challenge) ? reply(tokens(asked)) : reply({ error: 'invalid_grant' }, 400);
      }
      default:
        return reply({}, 404);
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  return { url, rotate, tokens };
}
