import { readFile } from 'node:fs/promises';
import { createConfig, lintFromString } from '@redocly/openapi-core';
import { Ajv2020 } from 'ajv/dist/2020.js';
import addFormats from 'ajv-formats';
import { beforeAll, describe, expect, test } from 'vitest';
import { useDeployment } from '../harness/vitest.js';
import { GENERATED } from './generated.js';

const deployment = useDeployment();

function compile(schema) {
  return addFormats(new Ajv2020({ strict: false })).compile(schema);
}

describe('/openapi.json', () => {
  let document;

  beforeAll(async () => {
    const reply = await deployment.operator.withSecret(undefined).get('/openapi.json');
    expect(reply.status).toBe(200);
    document = reply.body;
  });

  test('describes every route', () => {
    const routes = Object.entries(document.paths).flatMap(([path, item]) =>
      Object.keys(item).map((method) => `${method.toUpperCase()} ${path}`),
    );
    expect(document.openapi).toMatch(/^3\./);
    expect(routes).toEqual(
      expect.arrayContaining([
        'GET /v1/me',
        'GET /v1/workspaces',
        'POST /v1/workspaces',
        'GET /v1/keys',
        'POST /v1/keys',
        'POST /v1/keys/{name}/rotate',
        'DELETE /v1/keys/{name}',
        'GET /v1/runs',
        'POST /v1/runs',
        'GET /v1/runs/{id}',
        'GET /v1/events',
        'POST /v1/events',
      ]),
    );
  });

  test("passes Redocly's recommended rules", async () => {
    const config = await createConfig({ extends: ['recommended'] });
    const problems = await lintFromString({ source: JSON.stringify(document), config });
    // The package names no license, so neither does the document.
    const others = problems.filter(({ ruleId }) => ruleId !== 'info-license');
    expect(others.map(({ location, message }) => `${location[0].pointer}: ${message}`)).toEqual([]);
  });

  test('lets a union be null where the server does', () => {
    const { params } = document.paths['/v1/exports'].post.requestBody.content['application/json'].schema.properties;
    const isValid = compile(params);
    expect([{ a: null, b: 1, c: 'x' }, { a: [] }].map((value) => isValid(value))).toEqual([true, false]);
  });

  test.for(['/v1/events', '/v1/runs'])('lists every filter of GET %s', (path) => {
    const filters = ['type', 'name', 'source', 'kind', 'query', 'connection', 'status', 'key', 'run_id', 'thread_id'];
    const names = document.paths[path].get.parameters.map((parameter) => parameter.name);
    expect(names).toEqual(expect.arrayContaining([...filters, 'include_unthreaded', 'limit', 'workspace']));
  });

  test.for([
    ['/v1/runs', { status: 'success', rows: 1, labels: { a: 'b' } }, true],
    ['/v1/runs', [{ status: 'error', query: null }], true],
    ['/v1/runs', { status: 'ok' }, false],
    ['/v1/runs', { status: 'success', result: [] }, false],
    ['/v1/events', { name: 'x', data: [1, { a: null }] }, true],
    ['/v1/events', { type: 'change', resource: 'order', resource_id: '1' }, true],
    ['/v1/events', { type: null, name: 'x' }, true],
    ['/v1/events', { data: 1 }, false],
    ['/v1/keys', { name: 'app', role: 'member' }, true],
    ['/v1/keys', { name: 'App', role: 'member' }, false],
  ])('agrees with the server on POST %s %j', async ([path, body, isValid]) => {
    const admin = await deployment.operator.createWorkspace();
    const { schema } = document.paths[path].post.requestBody.content['application/json'];

    expect(compile({ ...schema, components: document.components })(body)).toBe(isValid);
    expect((await admin.post(path, body)).status).toBe(isValid ? 201 : 400);
  });
});

test.each(Object.keys(GENERATED))('%s is what the protocol gives', async (path) => {
  expect(await readFile(path, 'utf8'), 'Run "npm run schema".').toBe(GENERATED[path]);
});

describe('docs/envelope.schema.json', () => {
  let validate, envelopes;

  beforeAll(async () => {
    validate = compile(JSON.parse(await readFile(new URL('../../docs/envelope.schema.json', import.meta.url), 'utf8')));
    const admin = await deployment.operator.createWorkspace();
    await admin.createKey('app', { read_only: true, expires_at: '2100-01-01T00:00:00Z' });
    await admin.rotateKey('app');
    await admin.revokeKey('app');
    const { run_id } = await deployment.operator.in(admin.workspace).record();
    await admin.record({
      status: 'error',
      source: 'cron',
      name: 'nightly',
      kind: 'saved',
      query: 'orders',
      version: 2,
      connection_name: 'shop',
      rows: 0,
      duration_ms: 12,
      error: 'timed out',
      code: 'timeout',
      started_at: '2026-01-01T00:00:00+01:00',
      labels: { region: 'eu' },
      thread_id: 't',
      key_name: 'user:42',
    });
    await admin.emit([
      { name: 'bare' },
      { name: 'full', data: { a: [null] }, run_id, visible_to: ['*'] },
      { type: 'change', resource: 'order', resource_id: '1' },
    ]);
    await deployment.stamped();
    envelopes = [...(await admin.readLog({ type: '*' })), ...(await deployment.operator.readLog({ type: '*' }))];
  });

  test('accepts every type of envelope, with and without a position', () => {
    const audit = ['workspace.created', 'key.created', 'key.rotated', 'key.revoked'];
    expect(new Set(envelopes.map((envelope) => envelope.type))).toEqual(
      new Set([...audit, 'run.finished', 'query.run', 'app', 'change']),
    );
    expect(envelopes.filter((envelope) => !validate(envelope))).toEqual([]);
  });

  test('refuses what is no envelope', () => {
    const run = envelopes.find((envelope) => envelope.type === 'query.run');
    for (const change of [{ seq: '1' }, { visible_to: undefined }, { entry: undefined }, { entry: { status: 'ok' } }]) {
      expect(validate({ ...run, ...change }), JSON.stringify(change)).toBe(false);
    }
  });
});
