// Reads and uses what `fill.ts` stored. The full check and the quick test both end with this.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { canonicalText, isSigned, Stream, textFrames } from '../harness/index.js';
import { LongRun } from '../harness/long-run.js';
import { OUTCOME, REPEATABLE, THREAD } from './fill.js';
import { askFormat2, FORMAT_2_USES, jwtClients } from './format-2/read-back.js';
import { clientOf, eventually, ok, OPERATOR_KEY, put } from './site.js';

/** A workspace's envelopes as PostgreSQL holds them, as `{seq, envelope}`. */
export function storedEnvelopes(site, workspace) {
  return site.sql('select seq, envelope from runfeed.events where workspace_id = $1 order by seq', [workspace]);
}

/**
 * Asks every question that changes nothing, and gives the answers by name. Wherever a reply holds one of `envelopes` byte
 * for byte, the answer has "envelope <seq>" in its place. So an envelope that differs in one byte gives another answer.
 */
export async function readAnswers(site, pods, stored, envelopes) {
  const { workspace, secrets, runs, webhooks } = stored;
  const clients = Object.fromEntries(
    Object.entries({ ...secrets, operator: OPERATOR_KEY }).map(([name, secret]) => [name, clientOf(pods, secret)]),
  );
  if (stored.format2) Object.assign(clients, await jwtClients(pods, stored));
  const parse = (text) =>
    JSON.parse(envelopes.reduce((rest, { seq, envelope }) => rest.replaceAll(envelope, `"envelope ${seq}"`), text));
  const answers = {};

  // A refusal's code is stable, and its wording is not.
  const ask = async (who, path, pick = (body) => body) => {
    const { status, text, body } = await clients[who].get(path);
    answers[`${who}: GET ${path}`] = status === 200 ? pick(parse(text)) : { status, code: body?.code };
  };
  const listen = async (who, path, query, lastFrame, isKept) => {
    const stream = await clients[who].stream({ ...query, control: true }, { path });
    await stream.until(lastFrame, () => stream.frames.some(({ event }) => event === lastFrame));
    stream.drop();
    const frames = stream.frames.filter((frame) => frame.data !== undefined && isKept(frame.event));
    answers[`${who}: stream /events${path}`] = frames.map(({ id = '', data }) => [id, parse(data)]);
  };

  for (const who of Object.keys(clients)) await ask(who, '/v1/me');
  for (const who of ['admin', 'member', 'token']) {
    await ask(who, '/v1/events?after_seq=0');
    await listen(who, '', { after_seq: 0 }, 'replay_complete', (event) => event === undefined);
  }
  await listen('member', '/changes', { after_seq: 0 }, 'replay_complete', (event) => event === 'change');
  await listen('member', `/threads/${THREAD}`, {}, 'snapshot', (event) => event === 'snapshot');
  await ask('member', '/v1/runs', (page) => page.runs.map(({ seq }) => seq));
  await ask('member', '/v1/queries');
  await ask('admin', '/v1/usage', ({ open_streams: _changesWithThisReading, ...usage }) => usage);
  // This reading uses every key but `idle`, and so moves their `last_used_at`.
  await ask('admin', '/v1/keys', (page) => ({
    ...page,
    keys: page.keys.map(({ last_used_at, ...key }) => (key.name === 'idle' ? { ...key, last_used_at } : key)),
  }));
  const adminPaths = [
    'events?after_seq=0&type=*&limit=1000',
    `events?after_seq=0&thread_id=${THREAD}&status=running`,
    'runs',
    `runs/${runs.running}/steps`,
    `runs/${runs.running}/native`,
    `runs/${runs.sealed}/native`,
    `runs/${runs.sealed}/canonical`,
    'jobs',
    'webhooks',
    `webhooks/${webhooks.active}/attempts`,
    'connections',
    'destinations',
    'queries',
    'queries/numbers?version=1',
    'queries/deleted',
    'exports',
  ];
  for (const path of adminPaths) await ask('admin', `/v1/${path}`);
  for (const path of [workspace, `${workspace}/limits`, `${workspace}-deleted`]) {
    await ask('operator', `/v1/workspaces/${path}`);
  }
  await ask('operator', `/v1/events?before_seq=${stored.position + 1}&last=50`, ({ events }) =>
    events.map((event) => `${event.position} ${event.workspace_id}/${event.seq}`),
  );
  if (stored.format2) await askFormat2({ ask, listen }, stored.format2);
  answers['SQL: set_aside'] = await site.sql(
    'select kind, body, reason from runfeed.set_aside where workspace_id = $1',
    [workspace],
  );
  return answers;
}

/** A reply may gain fields. Every field that it had keeps its value, and every list its length and order. */
export function expectSameAnswers(answers, earlier) {
  expect(Object.keys(answers)).toEqual(Object.keys(earlier));
  for (const [question, answer] of Object.entries(earlier)) {
    expect.soft(answers[question], question).toMatchObject(answer);
  }
}

const runOf = (client, id) => new LongRun(client, { run_id: id });

function delivery(site, path, name) {
  const matches = (request) => request.path === path && request.event.name === name;
  return eventually(`${name} at ${path}`, () => site.receiver.requests.find(matches));
}

async function exportedFile(site, client, runId, workspace) {
  const run = await eventually('the export', async () => (await client.list('runs', { run_id: runId }))[0]);
  expect(run).toMatchObject({ status: 'success' });
  return (await readFile(join(site.exports.path, workspace, 'numbers.csv'), 'utf8')).trim().split(/\r?\n/);
}

/** What reading cannot show: that each stored thing still does its job. These write, so they come after the answers. */
const USES = {
  async "a stream resumes from the release's cursor, in one workspace and across all"({ pods, admin, stored }) {
    const resume = (client, cursor, filter) => client.stream(filter, { headers: { 'last-event-id': cursor } });
    const written = await admin.emit({ name: 'first' });
    expect(written.seq).toBe(stored.head + 1);
    const own = await resume(admin, stored.head - 3, { type: '*' });
    expect(await own.reach(written.seq)).toEqual(await admin.readLog({ after_seq: stored.head - 3, type: '*' }));
    own.drop();

    const all = await resume(clientOf(pods, OPERATOR_KEY), stored.position - 1, { name: 'order.placed,first' });
    await all.until('the new event', () => all.events.some(({ id }) => id === written.id));
    all.drop();
    expect(all.events).toMatchObject([{ seq: stored.head, position: stored.position }, written]);
  },

  async 'a repeated write gives its first reply, and writes nothing'({ admin, member, stored }) {
    const head = await admin.head();
    for (const [index, [path, request]] of REPEATABLE.entries()) {
      expect((await member.request('POST', path, request)).text).toBe(stored.firstReplies[index]);
    }
    const [finished] = await member.readLog({ run_id: stored.runs.sealed, type: 'run.finished' });
    expect(await runOf(member, stored.runs.sealed).finish(OUTCOME)).toEqual(finished);
    expect(await admin.head()).toBe(head);
  },

  async 'an MCP session still hears of its thread'({ pods, member, stored }) {
    const headers = {
      'x-api-key': member.key.secret,
      accept: 'text/event-stream',
      'mcp-session-id': stored.mcpSession,
    };
    const stream = await Stream.open(`${pods.core.url}/mcp`, { headers });
    await member.emit({ name: 'reply', thread_id: THREAD });
    const isUpdate = ({ data }) => data?.includes(`runfeed://threads/${THREAD}`);
    await stream.until('a notification', () => stream.frames.some(isUpdate));
    stream.drop();
  },

  async 'a running run goes on, and is sealed with its earlier frames and steps'({ member, stored }) {
    const run = runOf(member, stored.runs.running);
    await run.delta(5, 'done.');
    const stream = await member.stream({}, { path: `/runs/${run.id}` });
    const { data } = await stream.until('a snapshot', () => stream.named('snapshot')[0]);
    stream.drop();
    expect(data.runs[0].texts).toMatchObject([{ text: 'Half done.' }]);

    await run.native(Object.fromEntries(Object.entries(textFrames('Half ', 'done.')).slice(3)));
    await run.finish();
    const { seal, events } = await run.sealed();
    expect(seal.degraded).toBe(false);
    expect(canonicalText(events)).toBe('Half done.');
    expect(canonicalText(events, 'step')).toContain('1042');
  },

  async 'a sealed run takes a late step as its next revision'({ member, stored }) {
    const run = runOf(member, stored.runs.sealed);
    await run.step({ index: 0, name: 'late', status: 'success' });
    expect(canonicalText((await run.sealed(2)).events)).toBe('It ships today.');
  },

  async 'a dead job can be retried'({ admin, stored }) {
    await ok(admin.post(`/v1/jobs/${stored.runs.unsealed}/retry`));
    expect((await runOf(admin, stored.runs.unsealed).sealed()).seal.revision).toBe(1);
  },

  async 'webhooks sign with their secrets, and a paused one goes on from its cursor'({ site, admin, member, stored }) {
    const { workspace, webhooks } = stored;
    await member.emit({ name: 'order.shipped' });
    const shipped = await delivery(site, `/${workspace}/active`, 'order.shipped');
    expect(webhooks.secrets.map((secret) => isSigned(shipped, secret))).toEqual([true, true]);

    await ok(admin.post(`/v1/webhooks/${webhooks.paused}/resume`));
    expect(isSigned(await delivery(site, `/${workspace}/paused`, 'order.placed'), webhooks.pausedSecret)).toBe(true);
  },

  async 'saved queries and exports run through the stored connection'({ site, admin, member, stored }) {
    expect((await ok(member.get('/q/numbers'))).rows).toEqual([1, 2].map((n) => ({ n, caller: 'acme' })));
    // Version 1 lacks the :caller of version 2, so it is closed until an admin keeps it open.
    await ok(admin.request('PATCH', '/v1/queries/numbers/versions/1', { body: { access: 'kept_open' } }));
    expect((await ok(member.get('/q/numbers', { version: 1 }))).rows).toEqual([{ n: 1 }]);
    const { run_id } = await ok(admin.post('/v1/exports/leap/run'));
    expect(await exportedFile(site, admin, run_id, stored.workspace)).toEqual(['n,caller', '1,acme']);
  },

  async 'the names of deleted things stay taken'({ pods, admin, stored }) {
    const operator = clientOf(pods, OPERATOR_KEY);
    expect((await operator.post('/v1/workspaces', { id: `${stored.workspace}-deleted` })).status).toBe(409);
    expect((await admin.post('/v1/keys', { name: 'revoked', role: 'member' })).status).toBe(409);
    expect((await ok(admin.post('/v1/queries', { name: 'deleted', connection: 'db', sql: 'select 2' }))).version).toBe(
      2,
    );
  },
};

/** The uses of all that a release of this format stores, as `[name, use]`. */
export const usesOf = (format) => Object.entries({ ...USES, ...(format >= 2 && FORMAT_2_USES) });

/** The argument of each use. */
export function usersOf(site, pods, stored) {
  const [admin, member] = [stored.secrets.admin, stored.secrets.member].map((secret) => clientOf(pods, secret));
  return { site, pods, stored, admin, member };
}

/** Waits until the pods have done all that `leaveBacklog` left. */
export async function expectBacklogDone(site, pods, backlog) {
  const { workspace } = backlog;
  const [admin, operator] = [backlog.secret, OPERATOR_KEY].map((secret) => clientOf(pods, secret));
  expect(isSigned(await delivery(site, `/${workspace}`, 'staged'), backlog.webhookSecret)).toBe(true);
  expect(canonicalText((await runOf(admin, backlog.toSeal).sealed()).events)).toBe('Sealed later.');
  expect(await exportedFile(site, admin, backlog.exportRun, workspace)).toEqual(['n', '1']);
  await eventually('the erasure', async () => (await admin.readLog({ type: 'subject.erased' })).length > 0);
  expect((await admin.get(`/v1/runs/${backlog.toErase}`)).status).toBe(404);
  if (backlog.toCancel) {
    await eventually(
      'the cancel',
      async () => (await ok(admin.get(`/v1/runs/${backlog.toCancel}`))).cancel_requested_at,
    );
  }

  const purged = { type: 'workspace.purged', name: `${workspace}-deleted` };
  await eventually('the purge', async () => (await operator.readLog(purged)).length > 0);
  // The feed of all workspaces shows an event only once the relay has taken it from the outbox.
  const created = await operator.readLog({ type: 'workspace.created' });
  expect(created.map((event) => event.workspace_id)).toContain(workspace);
}

/** Retention must reach the rows that the release wrote. This empties the workspace, so it comes last. */
export async function expectExpiry({ site, pods, stored: { workspace } }) {
  const limits = { event_retention_seconds: 1, run_retention_seconds: 1 };
  const kept = async () => {
    const text = `select from runfeed.events where workspace_id = $1
      union all select from runfeed.runs where workspace_id = $1 and status <> 'running'`;
    return (await site.sql(text, [workspace])).length;
  };
  expect(await kept()).toBeGreaterThan(0);
  await put(clientOf(pods, OPERATOR_KEY), `/v1/workspaces/${workspace}/limits`, limits);
  await eventually('retention', async () => (await kept()) === 0);
}
