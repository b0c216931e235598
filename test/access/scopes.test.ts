import { expect, test } from 'vitest';
import { waitFor } from '../harness/index.js';
import { connectMcp } from '../harness/mcp.js';
import { expectProblem, useDeployment, watch } from '../harness/vitest.js';

const deployment = useDeployment({ shared: true, roles: ['gateway'] });

const patch = (admin, name, body) => admin.request('PATCH', `/v1/keys/${name}`, { body });
const names = (events) => events.map((event) => event.name);
const closeCode = async (stream) => (await stream.ended()) && stream.named('close')[0]?.data.code;

async function withWriter() {
  const admin = await deployment.operator.createWorkspace();
  return { admin, writer: await admin.createKey('backend', { role: 'admin', scopes: ['write'] }) };
}

test("a write-only key records on anyone's behalf, and learns nothing of a run that it did not start", async () => {
  const { admin, writer } = await withWriter();
  const own = await writer.start({ key_name: 'user:42' });
  await own.step({ index: 0, name: 'build', status: 'success' });
  expect(await own.finish()).toMatchObject({ visible_to: ['user:42'] });

  const secret = { name: 'secret', thread_id: 'secret', labels: { secret: 'secret' }, visible_to: ['*'] };
  const [running, over] = [await admin.start({ ...secret, key_name: 'backend' }), await admin.start(secret)];
  await over.finish();
  const attempts = (id) => [
    writer.post(`/v1/runs/${id}/finish`, { status: 'success' }),
    writer.post(`/v1/runs/${id}/steps`, { index: 0, name: 'a', status: 'success' }),
    writer.post(`/v1/runs/${id}/deltas`, { offset: 0, text: 'a' }),
    writer.post(`/v1/runs/${id}/native`, { provider: 'p', seq: 0, frame: {} }),
    writer.post('/v1/events', { name: 'a', run_id: id }),
  ];
  const answers = async (id) => await Promise.all(attempts(id)).then((all) => all.map(({ body }) => body));
  const forNoRun = await answers(crypto.randomUUID());
  expect(forNoRun.map(({ code }) => code)).toEqual(Array(5).fill('not_found'));
  for (const { id } of [running, over]) expect(await answers(id)).toEqual(forNoRun);
});

test("a write-only key that repeats another key's idempotency key gets its own event", async () => {
  const { admin, writer } = await withWriter();
  const run = { status: 'success', name: 'same', idempotency_key: 'k' };
  const [first, second] = [await admin.record(run), await writer.record(run)];
  expect(second).toMatchObject({ actor: 'backend', seq: first.seq + 1 });
  expect(await writer.record(run)).toEqual(second);
});

test('no key makes, changes or takes over a key that may do more than itself', async () => {
  const { admin } = await withWriter();
  const manager = await admin.createKey('manager', { role: 'admin', scopes: ['manage', 'write'] });
  for (const scopes of [undefined, null, ['read'], ['write', 'tokens']]) {
    expectProblem(await manager.post('/v1/keys', { name: 'more', role: 'member', scopes }), 403, 'forbidden');
    if (scopes !== undefined) expectProblem(await patch(manager, 'manager', { scopes }), 403, 'forbidden');
  }
  expectProblem(await manager.post('/v1/keys/admin/rotate', {}), 403, 'forbidden');
  expectProblem(await patch(manager, 'admin', { expires_at: null }), 403, 'forbidden');
  expect((await manager.createKey('less', { role: 'admin', scopes: ['write'] })).key.scopes).toEqual(['write']);
  expect(await manager.rotateKey('backend')).toMatch(/^rfk_/);
});

test('a token can cancel or signal only if its key may write', async () => {
  const { admin } = await withWriter();
  for (const [index, fields] of [{ scopes: ['read', 'tokens'] }, { read_only: true }].entries()) {
    const maker = await admin.createKey(`maker-${index}`, { role: 'admin', ...fields });
    expectProblem(await maker.post('/v1/tokens', { subject: 'a', can: ['cancel'] }), 403, 'forbidden');
  }
  const token = await admin.createToken({ subject: 'a', groups: ['b'], can: ['cancel'] });
  expect((await token.get('/v1/me')).body).toMatchObject({ name: 'a', groups: ['b'], can: ['cancel'] });
});

test("losing the scope read ends a key's streams and those of its tokens, and its secret still writes", async () => {
  const { admin } = await withWriter();
  const key = await admin.createKey('app', { role: 'admin' });
  const readers = [key, await key.createToken({ subject: 'a' })];
  const gateway = deployment.services[1];
  const streams = await Promise.all(readers.map((each) => watch(each.via({ gateway }), { control: true })));
  expect((await patch(admin, 'app', { scopes: ['write'] })).body).toMatchObject({ scopes: ['write'] });
  for (const stream of streams) expect(await closeCode(stream)).toBe('revoked');
  for (const reader of readers) expectProblem(await reader.get('/v1/runs'), 403, 'forbidden');
  await key.record();
  await patch(admin, 'app', { scopes: null });
  expect(await key.list('runs')).toHaveLength(1);
});

test('MCP offers each key the tools of its scopes, and refuses the others', async () => {
  const { admin, writer } = await withWriter();
  const { run_id } = await admin.record({ status: 'success', name: 'secret' });
  const reader = await admin.createKey('reader', { role: 'admin', scopes: ['read'] });
  const [writing, reading] = await Promise.all(
    [writer, reader].map(({ key }) => connectMcp(key, deployment.services.slice(0, 1))),
  );
  const [writeTools, readTools] = [await writing.toolNames(), await reading.toolNames()];
  expect(writeTools).toContain('record_run');
  expect(readTools).toContain('list_runs');
  expect(writeTools.filter((name) => readTools.includes(name))).toEqual([]);
  const outcomeOf = (call) => call.then(JSON.stringify, (error) => error.message);
  expect(await outcomeOf(writing.call('list_runs'))).toContain('the scope read');
  expect(await outcomeOf(writing.read(`runfeed://runs/${run_id}`))).toContain('the scope read');
  expect(await outcomeOf(reading.call('record_run', { status: 'success' }))).toContain('the scope write');
  expect(await admin.list('runs')).toHaveLength(1);
});

test('a token with groups gets each event of its subject and its groups once, on every path', async () => {
  const { admin } = await withWriter();
  const audiences = { own: ['ann'], team: ['red'], both: ['ann', 'red', 'blue'], all: ['*'], other: ['bob'], none: [] };
  const runs = Object.entries(audiences).map(([name, visible_to]) => ({ status: 'success', name, visible_to }));
  const token = await admin.createToken({ subject: 'ann', groups: ['red', 'blue', 'red'] });
  const live = await watch(token);
  const last = (await admin.record([...runs, { status: 'success', name: 'last', visible_to: ['blue'] }])).at(-1).seq;

  const expected = ['own', 'team', 'both', 'all', 'last'];
  expect(names(await live.reach(last))).toEqual(expected);
  expect(names(await (await watch(token, { after_seq: 0 })).reach(last))).toEqual(expected);
  expect(names(await token.readLog())).toEqual(expected);
  expect(names(await token.list('runs', { limit: 2 })).reverse()).toEqual(expected);
  expect((await token.get('/v1/stats')).body.total.count).toBe(5);

  const member = await admin.createKey('ann');
  expectProblem(await member.post('/v1/tokens', { subject: 'ann', groups: ['red'] }), 403, 'forbidden');
  await admin.delete('/v1/tokens?subject=red');
  expect((await token.get('/v1/me')).status, 'Only its subject revokes it').toBe(200);
});

test("signing one user out checks only that user's streams again", async () => {
  const { admin } = await withWriter();
  const gateway = deployment.services[1];
  const open = async (subject) => watch((await admin.createToken({ subject })).via({ gateway }), { control: true });
  const [first, second, ...others] = await Promise.all(['first', 'second', ...'abcdefghij'].map(open));
  const rechecks = () => gateway.metric('runfeed_stream_rechecks_total');
  await admin.delete('/v1/tokens?subject=first');
  await first.ended();

  const before = await rechecks();
  await admin.delete('/v1/tokens?subject=second');
  expect(await closeCode(second)).toBe('revoked');
  expect((await rechecks()) - before).toBe(1);
  expect(others.filter((stream) => stream.end)).toEqual([]);
});

test('an admin sees who is connected over all gateways, and when each key was last used', async () => {
  const { admin } = await withWriter();
  const [member, token] = [await admin.createKey('acme'), await admin.createToken({ subject: 'ann' })];
  const onBoth = (client) => deployment.services.map((gateway) => watch(client.via({ gateway })));
  const [stream] = await Promise.all([...onBoth(member), ...onBoth(token), watch(admin)]);
  const listed = (counts) =>
    expect
      .poll(() => admin.list('streams', { limit: 2 }), { timeout: 20_000 })
      .toEqual([
        { key: 'acme', subject: 'acme', count: counts },
        { key: 'admin', subject: null, count: 1 },
        { key: 'admin', subject: 'ann', count: 2 },
      ]);
  await listed(2);
  stream.drop();
  await listed(1);

  const lastUses = async () =>
    Object.fromEntries((await admin.list('keys')).map((key) => [key.name, key.last_used_at]));
  await waitFor('the last use', async () => (await lastUses()).acme, { intervalMs: 100 });
  expect(await lastUses()).toEqual({ acme: expect.any(String), admin: expect.any(String), backend: null });
});
