// Every route against every kind of credential. A route with no row here fails the first test.
import { RequestMethod } from '@nestjs/common';
import { beforeAll, expect, test } from 'vitest';
import { core } from '../../apps/core/src/index.js';
import { gateway } from '../../apps/gateway/src/index.js';
import { HealthController } from '../../libs/runtime/src/http/health.controller.js';
import { Issuer, plantSession } from '../harness/index.js';
import { useDeployment } from '../harness/vitest.js';

/**
 * What each route needs: the least role, then scopes. "changes" refuses a read-only key, and "token" lets tokens and JWTs in
 * too. "cancel" and "signal" let in tokens that can do that. "public" needs nothing.
 */
const NEEDS = {
  public: [
    'GET /',
    'GET /assets/:name',
    'GET /healthz',
    'GET /readyz',
    'GET /auth/session',
    'GET /auth/login',
    'GET /auth/callback',
    'POST /auth/logout',
  ],
  'member token': ['GET /v1/me', 'GET /v1/deployment', 'POST /mcp'],
  'member read token': [
    'GET /events',
    'GET /events/changes',
    'GET /events/threads/:id',
    'GET /events/runs/:id',
    'GET /v1/events',
    'GET /v1/runs',
    'GET /v1/runs/export',
    'GET /v1/runs/:id',
    'GET /v1/runs/:id/steps',
    'GET /v1/runs/:id/native',
    'GET /v1/runs/:id/canonical',
    'GET /v1/stats',
    'GET /mcp',
    'DELETE /mcp',
  ],
  'member read': [
    'GET /v1/queries',
    'GET /v1/queries/:name',
    'GET /q/:name',
    'GET /v1/consumers',
    'GET /v1/consumers/:name',
    'GET /v1/consumers/:name/dead-letters',
    'POST /v1/consumers/:name/pull',
    'POST /v1/consumers/:name/ack',
    'POST /v1/consumers/:name/nack',
    'POST /v1/consumers/:name/extend',
  ],
  'member write changes': [
    'POST /v1/events',
    'POST /v1/usage/dropped',
    'POST /v1/runs',
    'POST /v1/traces',
    'POST /v1/runs/:id/steps',
    'POST /v1/runs/:id/finish',
    'POST /v1/runs/:id/deltas',
    'POST /v1/runs/:id/native',
    'POST /v1/runs/:id/progress',
    'POST /v1/runs/:id/wait',
    'POST /v1/runs/:id/take',
    'GET /events/control',
  ],
  'member write changes cancel': ['POST /v1/runs/:id/cancel'],
  'member write changes signal': ['POST /v1/runs/:id/signals'],
  'member tokens read': ['POST /v1/tokens'],
  'member tokens changes': ['DELETE /v1/tokens'],
  'member manage read': [
    'GET /v1/webhooks',
    'GET /v1/webhooks/:id',
    'GET /v1/webhooks/:id/attempts',
    'GET /v1/webhooks/:id/dead-letters',
  ],
  'member manage read changes': [
    'POST /v1/webhooks',
    'POST /v1/webhooks/check',
    'DELETE /v1/webhooks/:id',
    'POST /v1/webhooks/:id/pause',
    'POST /v1/webhooks/:id/resume',
    'POST /v1/webhooks/:id/rewind',
    'POST /v1/webhooks/:id/rotate',
    'POST /v1/webhooks/:id/test',
    'PATCH /v1/webhooks/:id',
    'POST /v1/webhooks/:id/dead-letters/retry',
    'DELETE /v1/webhooks/:id/dead-letters/:seq',
    'PUT /v1/consumers/:name',
    'DELETE /v1/consumers/:name',
    'POST /v1/consumers/:name/rewind',
    'POST /v1/consumers/:name/dead-letters/retry',
    'DELETE /v1/consumers/:name/dead-letters/:seq',
  ],
  'admin read': ['GET /v1/subjects/export'],
  'admin manage': [
    'GET /v1/keys',
    'GET /v1/keys/:name',
    'GET /v1/keys/:name/impact',
    'GET /v1/issuers',
    'GET /v1/issuers/:name',
    'GET /v1/streams',
    'GET /v1/usage',
    'GET /v1/jobs',
    'GET /v1/connections',
    'GET /v1/connections/:name',
    'GET /v1/exports',
    'GET /v1/exports/:name',
    'GET /v1/destinations',
  ],
  'admin manage changes': [
    'POST /v1/keys',
    'POST /v1/keys/check',
    'PATCH /v1/keys/:name',
    'POST /v1/keys/:name/rotate',
    'DELETE /v1/keys/:name',
    'DELETE /v1/issuers/:name',
    'DELETE /v1/subjects/:subject',
    'POST /v1/subjects/erase',
    'POST /v1/jobs/:id/retry',
    'DELETE /v1/exports/:name',
    'DELETE /v1/set-aside/rows/:id',
  ],
  'admin manage read': [
    'GET /v1/set-aside/rows',
    'GET /v1/alerts',
    'GET /v1/alerts/:name',
    'GET /v1/alerts/:name/history',
    'POST /v1/alerts/preview',
    'GET /v1/queries/:name/columns',
    'GET /v1/queries/:name/versions',
    'GET /v1/queries/:name/versions/:version/impact',
  ],
  'admin manage read changes': [
    'POST /v1/keys/:name/hand-over',
    'POST /v1/queries',
    'POST /v1/queries/check',
    'POST /v1/queries/:name/impact',
    'PATCH /v1/queries/:name/versions/:version',
    'DELETE /v1/queries/:name',
    'POST /v1/exports',
    'POST /v1/exports/:name/run',
    'PUT /v1/alerts/:name',
    'DELETE /v1/alerts/:name',
    'POST /v1/alerts/:name/mute',
    'POST /v1/alerts/:name/unmute',
  ],
  'admin manage write changes': ['POST /v1/set-aside/rows/:id/replay'],
  'admin manage tokens read changes': ['PUT /v1/issuers/:name', 'POST /v1/issuers/check'],
  'operator manage': ['GET /v1/workspaces', 'GET /v1/workspaces/:id', 'GET /v1/workspaces/:id/limits'],
  'operator manage changes': [
    'POST /v1/workspaces',
    'PUT /v1/workspaces/:id',
    'DELETE /v1/workspaces/:id',
    'PUT /v1/workspaces/:id/limits',
    'POST /v1/connections',
    'POST /v1/connections/check',
    'PUT /v1/connections/:name',
    'DELETE /v1/connections/:name',
    'PUT /v1/destinations',
  ],
};

const ROLES = ['member', 'admin', 'operator'];
const SCOPES = ['read', 'write', 'tokens', 'manage'];
const ROWS = Object.entries(NEEDS).flatMap(([needs, routes]) => routes.map((route) => [route, needs]));

/** Nothing has this id, and no workspace can have it with its capital, so no request finds anything to change. */
const NOTHING = 'A0000000-0000-4000-8000-000000000000';
const OTHER_CLAIMS = { audience_claim: 'client_id', subject_claim: 'oid', groups_claim: 'org', groups_prefix: 'org:' };
const QUERIES = { 'DELETE /v1/tokens': (who) => ({ subject: who.client.name }) };

const deployment = useDeployment({ shared: true });
let credentials, outsider, workspace;

beforeAll(async () => {
  const admin = await deployment.operator.createWorkspace();
  ({ workspace } = admin);
  outsider = await deployment.operator.createWorkspace();
  credentials = {};
  const add = async (name, fields) => {
    const maker = fields.role === 'operator' ? deployment.operator.in('_system') : admin;
    credentials[name] = { ...fields, client: await maker.createKey(name, fields) };
  };
  for (const role of ROLES) {
    await add(`any-${role}`, { role });
    await add(`read-only-${role}`, { role, read_only: true });
  }
  for (const scope of SCOPES) {
    await add(`admin-only-${scope}`, { role: 'admin', scopes: [scope] });
    await add(`operator-without-${scope}`, { role: 'operator', scopes: SCOPES.filter((other) => other !== scope) });
  }
  await add('member-only-write', { role: 'member', scopes: ['write'] });

  for (const role of ['member', 'admin'])
    credentials[`${role}'s session`] = { role, ...(await plantSession(deployment, admin, role)) };

  const issuer = await (await Issuer.create()).register(admin);
  const jwtOf = async (name, settings, claims = {}) =>
    (await (await Issuer.create({ issuer: name })).register(admin, settings, name)).user(admin, claims);
  const tokens = {
    'token for all': await admin.createToken({ all: true }),
    'token with groups': await admin.createToken({ subject: 'ann', groups: ['team'] }),
    "operator's token": await deployment.operator.createToken({ all: true }),
    "operator's token for a subject of all workspaces": await deployment.operator.createToken({
      subject: 'ann',
      all_workspaces: true,
    }),
    JWT: await issuer.user(admin),
    "JWT with an admin key's name": await issuer.user(admin, { sub: 'admin' }),
    "JWT that may have an admin key's name": await jwtOf('trusting', { allow_key_names: true }, { sub: 'admin' }),
    'JWT with other claims': await jwtOf('cognito', OTHER_CLAIMS, {
      aud: undefined,
      client_id: 'runfeed',
      oid: 7,
      org: 'acme',
    }),
  };
  const canceller = await jwtOf('portal', { filter: { kind: ['import'] }, can: ['cancel'] });
  credentials['JWT to cancel, with a filter'] = { client: canceller, isToken: true, can: 'cancel' };
  for (const [name, client] of Object.entries(tokens)) credentials[name] = { client, isToken: true };
  for (const can of ['cancel', 'signal'])
    credentials[`token to ${can}`] = { client: await admin.createToken({ all: true, can: [can] }), isToken: true, can };

  const revoked = await admin.createKey('revoked', { role: 'admin' });
  const refused = {
    none: admin.withSecret(undefined),
    unknown: admin.withSecret('rfk_unknown'),
    revoked,
    "a revoked key's token": await revoked.createToken({ all: true }),
    "another issuer's JWT": await (await Issuer.create()).user(admin),
    'a JWT with its audience in the wrong claim': await jwtOf('strict', OTHER_CLAIMS, { oid: 7 }),
    'a JWT whose subject would be a group': await jwtOf('grouped', { groups_prefix: 'org:' }, { sub: 'org:acme' }),
  };
  await admin.revokeKey('revoked');
  const { client: browser, headers } = credentials["admin's session"];
  credentials['a cookie from another site'] = { client: browser, headers: { cookie: headers.cookie }, isRefused: true };
  for (const [name, client] of Object.entries(refused)) credentials[name] = { client, isRefused: true };
});

function routesOf(module, seen = new Set()) {
  if (seen.has(module)) return [];
  seen.add(module);
  const listed = (name) => Reflect.getMetadata(name, module) ?? [];
  return [...listed('controllers').flatMap(routesOfController), ...listed('imports').flatMap((m) => routesOf(m, seen))];
}

function routesOfController(controller) {
  const methods = Object.values(Object.getOwnPropertyDescriptors(controller.prototype)).flatMap(
    ({ value }) => value ?? [],
  );
  return methods
    .filter((method) => Reflect.hasMetadata('method', method))
    .map((method) => {
      const parts = [controller, method].flatMap((each) => Reflect.getMetadata('path', each).split('/'));
      return `${RequestMethod[Reflect.getMetadata('method', method)]} /${parts.filter(Boolean).join('/')}`;
    });
}

function expectedOf(needs, { role, scopes = SCOPES, read_only, isToken, can, isRefused }) {
  const words = needs.split(' ');
  if (needs === 'public') return 'admitted';
  if (isRefused) return 401;
  const may = isToken
    ? words.includes('token') || words.includes(can)
    : ROLES.indexOf(role) >= ROLES.indexOf(words[0]) &&
      SCOPES.every((scope) => scopes.includes(scope) || !words.includes(scope)) &&
      !(read_only && words.includes('changes'));
  return may ? 'admitted' : 403;
}

async function statusOf(route, who) {
  const [method, pattern] = route.split(' ');
  const [client, path] = [
    who.client.in(workspace),
    pattern.replace(/:\w+/g, (name) => (name === ':name' ? 'nothing' : NOTHING)),
  ];
  // To sign out takes the console's header and no credential.
  const headers = path === '/auth/logout' ? { 'runfeed-session': 'http' } : who.headers;
  if (!path.startsWith('/events')) {
    const body = method.startsWith('P') ? {} : undefined;
    return (await client.request(method, path, { body, headers, query: QUERIES[route]?.(who) })).status;
  }
  const stream = await client.stream({}, { headers, path: path.slice('/events'.length) });
  stream.drop();
  return stream.status;
}

test('every route has one row', () => {
  const routes = [...routesOf(core.module), ...routesOf(gateway.module), ...routesOfController(HealthController)];
  expect(ROWS.map(([route]) => route).toSorted()).toEqual(routes.toSorted());
});

test.each(ROWS)('%s needs: %s', async (route, needs) => {
  const outcomes = async (of) =>
    Object.fromEntries(
      await Promise.all(Object.entries(credentials).map(async ([name, who]) => [name, await of(who)])),
    );
  const actual = await outcomes(async (who) => {
    const status = await statusOf(route, who);
    return [401, 403].includes(status) || status >= 500 ? status : 'admitted';
  });
  expect(actual).toEqual(await outcomes((who) => expectedOf(needs, who)));
  if (needs !== 'public') expect(await statusOf(route, { client: outsider })).toBeGreaterThanOrEqual(400);
});
