import { describe, expect, test } from 'vitest';
import { randomAudience, randomEvent, randomFilter, randomRun } from '../chaos/vocabulary.js';
import { exchange } from '../harness/http.js';
import { waitFor, withSeed } from '../harness/index.js';
import { connectMcp, fieldsWithoutOneType } from '../harness/mcp.js';
import { expectProblem, range, seqs, useDeployment } from '../harness/vitest.js';

const deployment = useDeployment({ roles: ['core', 'core'] });

const PING = { jsonrpc: '2.0', id: 1, method: 'ping' };

const cores = () => deployment.all('core');
const connect = (client, options = {}) => connectMcp(client.key, options.cores ?? cores(), options);
const listeners = (core) => core.metric('runfeed_mcp_listeners');

async function cast() {
  const admin = await deployment.operator.createWorkspace();
  return { admin, ann: await admin.createKey('ann'), bob: await admin.createKey('bob') };
}

describe.each([2025, 2026])('a client of the %i revisions, with no sticky session', (era) => {
  test('calls every tool, and reads every resource', async () => {
    const { admin, ann } = await cast();
    const mcp = await connect(ann, { era });
    expect(mcp.client.getNegotiatedProtocolVersion()).toMatch(new RegExp(`^${era}`));
    expect(await mcp.toolNames()).toEqual([
      'changes_since',
      'read_events',
      'list_runs',
      'get_run',
      'record_run',
      'run_stats',
      'cancel_run',
      'signal_run',
    ]);

    const { next_cursor: cursor } = await mcp.call('changes_since');
    const own = await mcp.call('record_run', { status: 'success', name: 'plan', thread_id: 'a/b é' });
    expect(own).toMatchObject({ type: 'run.finished', source: 'mcp', actor: 'ann', visible_to: ['ann'] });
    const other = await admin.start({ name: 'deploy', key_name: 'ann' });
    const step = await other.step({ index: 0, name: 'build', status: 'success' });

    expect((await mcp.call('read_events', { source: ['mcp'] })).events).toEqual([own]);
    const { runs } = await mcp.call('list_runs');
    expect(runs.map((run) => run.name)).toEqual(['deploy', 'plan']);
    expect(await mcp.call('get_run', { id: own.run_id })).toEqual(runs[1]);
    expect((await mcp.call('run_stats')).total.count).toBe(1);
    expect(await mcp.call('get_run', { id: other.id, part: 'steps' })).toEqual({ steps: [step], next_cursor: null });
    expect((await mcp.call('changes_since', { cursor })).changes).toMatchObject([{ resource_id: other.id }]);

    const { resources } = await mcp.client.listResources();
    expect(await Promise.all(resources.map(({ uri }) => mcp.read(uri)))).toEqual([
      { runs: [runs[1]], events: [], has_more: false },
      { run: runs[0], steps: [step], canonical: [], seal: null, has_more: false },
      { run: runs[1], steps: [], canonical: [], seal: null, has_more: false },
    ]);
    expect((await mcp.client.listResourceTemplates()).resourceTemplates).toHaveLength(2);
  });

  test('is notified of a change written through any core, if it may see it, until its key is revoked', async () => {
    const { admin, ann, bob } = await cast();
    const [own, foreign] = [await ann.start(), await bob.start({ thread_id: 'hidden' })];
    const mcp = await connect(ann, { era });
    const [ownUri, threadUri] = [`runfeed://runs/${own.id}`, 'runfeed://threads/t%201'];
    await mcp.subscribe(ownUri, threadUri, `runfeed://runs/${foreign.id}`, 'runfeed://threads/hidden');
    await waitFor('the stream', async () => (await listeners(cores()[0])) + (await listeners(cores()[1])) === 1);
    const [holder, other] = (await listeners(cores()[0])) === 1 ? cores() : cores().toReversed();

    await foreign.step({ index: 0, name: 'secret', status: 'success' });
    await bob.emit({ name: 'note', thread_id: 't 1' });
    await ann.via({ core: other }).emit({ name: 'note', run_id: own.id });
    await waitFor('the first notification', () => mcp.updates.length > 0);
    await ann.via({ core: other }).emit({ name: 'note', thread_id: 't 1' });
    await waitFor('the second', () => mcp.updates.includes(threadUri));
    expect(mcp.updates).toEqual([ownUri, threadUri]);

    await admin.via({ core: other }).revokeKey('ann');
    await admin.emit({ name: 'late', run_id: own.id });
    await waitFor('the stream to end', async () => (await listeners(holder)) === 0);
    expect(mcp.updates).toEqual([ownUri, threadUri]);
    await expect(mcp.call('list_runs')).rejects.toThrow();
  });
});

test("a session's stream tells what changed while it was away, to its own key only", async () => {
  const { admin, ann } = await cast();
  const headers = { 'mcp-session-id': 'one', accept: 'application/json, text/event-stream' };
  const send = (method, uri) => ann.post('/mcp', { jsonrpc: '2.0', id: 1, method, params: { uri } }, headers);
  for (const thread of ['changed', 'quiet', 'dropped'])
    await send('resources/subscribe', `runfeed://threads/${thread}`);
  await send('resources/unsubscribe', 'runfeed://threads/dropped');
  await ann.emit(['changed', 'dropped'].map((thread_id) => ({ name: 'note', thread_id })));

  const opening = async ({ key }) => {
    const response = await fetch(`${cores()[1].url}/mcp`, { headers: { ...headers, 'x-api-key': key.secret } });
    for await (const text of response.body.pipeThrough(new TextDecoderStream())) return text.match(/runfeed:[^"]+/g);
  };
  expect(await opening(ann)).toEqual(['runfeed://threads/changed']);
  expect(await opening(admin)).toBeNull();
  expect((await ann.request('DELETE', '/mcp', { headers })).status).toBe(204);
  expect(await opening(ann)).toBeNull();
  await waitFor('the streams to be released', async () => (await listeners(cores()[1])) === 0);
});

test('a member, an admin and a token see through MCP exactly what they see through REST', () =>
  withSeed(async (random) => {
    const { admin, ann } = await cast();
    const shown = (item) => ({ ...item, visible_to: randomAudience(random) });
    const runs = await admin.record(range(1, 30).map((n) => shown(randomRun(random, `r${n}`))));
    await admin.emit(range(1, 20).map((n) => shown(randomEvent(random, `e${n}`))));
    const { token } = (await admin.post('/v1/tokens', { subject: 'bob', filter: { source: ['rest'] } })).body;

    for (const client of [ann, admin, admin.withSecret(token)]) {
      const mcp = await connect(client);
      const expectSame = async (tool, path, query, args = query) => {
        const { status, body } = await client.get(path, query);
        expect(await mcp.call(tool, args), JSON.stringify(args)).toEqual(status === 200 ? body : { refused: body });
      };
      const windows = [{}, { last: 5 }, { after_seq: 20, before_seq: 40, limit: 7 }];
      for (const window of windows)
        await expectSame('read_events', '/v1/events', { ...randomFilter(random), ...window });
      await expectSame('read_events', '/v1/events', {});
      await expectSame('list_runs', '/v1/runs', {});
      await expectSame('list_runs', '/v1/runs', { ...randomFilter(random), limit: 3 });
      for (const { run_id: id } of random.some(runs, 6, 6)) await expectSame('get_run', `/v1/runs/${id}`, {}, { id });
      if (client !== ann) continue;

      const wrong = [{ limit: 1, last: 1 }, { limit: -1 }, { last: 1001 }, { after_seq: 1.5 }, { after_seq: 999 }];
      for (const query of [...wrong, { status: 'odd' }, { typo: 1 }, { name: '' }, { workspace: '_system' }]) {
        await expectSame('read_events', '/v1/events', query);
      }
      const visible = (await ann.list('runs')).map((run) => run.id).toSorted();
      const noted = (await mcp.call('changes_since', { cursor: 0 })).changes.filter((note) => note.resource === 'run');
      expect(noted.map((note) => note.resource_id).toSorted()).toEqual(visible);
      const hidden = runs.find((run) => !visible.includes(run.run_id));
      await expect(mcp.read(`runfeed://runs/${hidden.run_id}`)).rejects.toThrow('no such run');
      const inThread = await ann.list('runs', { thread_id: 't1' });
      expect((await mcp.read('runfeed://threads/t1')).runs).toEqual(inThread.toReversed());
    }
  }));

test('record_run makes the checks of REST', async () => {
  const { admin, ann } = await cast();
  const [mcp, reader] = [await connect(ann), await connect(await admin.createKey('reader', { read_only: true }))];
  const codeOf = async (client, args) =>
    (await client.call('record_run', { status: 'success', ...args })).refused?.code;
  expect(await codeOf(mcp, { visible_to: ['*'] })).toBe('forbidden');
  expect(await codeOf(mcp, { key_name: 'bob' })).toBe('forbidden');
  expect(await codeOf(mcp, { source: 'rest' })).toBe('validation_failed');
  expect(await codeOf(mcp, { error: 'x'.repeat(70_000) })).toBe('too_large');
  expect(await codeOf(reader, {})).toBe('forbidden');
  expect(await reader.toolNames()).not.toContain('record_run');
  expect(await codeOf(await connect(deployment.operator, { era: 2025 }), {})).toBe('workspace_required');
  const once = () => mcp.call('record_run', { status: 'success', idempotency_key: 'k' });
  expect(await once()).toEqual(await once());
  expect(await admin.list('runs')).toHaveLength(1);

  expectProblem(await ann.withSecret('wrong').post('/mcp', PING), 401, 'unauthorized');
  expectProblem(await ann.post('/mcp', PING, { origin: 'https://elsewhere.example' }), 403, 'forbidden');
});

test("changes_since gives one note for each run or resource, without the caller's own actions", async () => {
  const { admin, ann } = await cast();
  const mcp = await connect(ann);
  const { next_cursor: cursor } = await mcp.call('changes_since');
  await ann.record({ status: 'success' });
  const run = await admin.start({ name: 'deploy', key_name: 'ann' });
  await run.step({ index: 0, name: 'build', status: 'error' });
  await run.finish({ status: 'error', error: 'x'.repeat(5000) });
  const change = { type: 'change', resource: 'order', resource_id: '7', visible_to: ['*'] };
  const [, last] = await admin.emit([change, change]);
  await ann.emit({ type: 'change', resource: 'order', resource_id: '7' });

  const last_step = { index: 0, name: 'build', status: 'error' };
  const outcome = { status: 'error', name: 'deploy', error: 'x'.repeat(200), last_step };
  const notes = [
    { resource: 'run', resource_id: run.id, ...outcome, events: 3, seq: last.seq - 2, by: ['admin'] },
    { resource: 'order', resource_id: '7', events: 2, seq: last.seq, by: ['admin'] },
  ];
  const rest = { next_cursor: last.seq + 1, has_more: false };
  expect(await mcp.call('changes_since', { cursor })).toEqual({ changes: notes, ...rest });
  const first = await mcp.call('changes_since', { cursor, limit: 1 });
  expect(first).toMatchObject({ changes: [notes[0]], has_more: true });
  expect(await mcp.call('changes_since', { cursor: first.next_cursor })).toEqual({ changes: [notes[1]], ...rest });
  expect(await mcp.call('changes_since', { cursor: rest.next_cursor })).toEqual({ changes: [], ...rest });
});

test('cancel_run and signal_run are offered to those who may use them, and make the checks of REST', async () => {
  const { admin, ann, bob } = await cast();
  const { id } = await admin.start({ visible_to: ['ann'] });
  const { token } = (await admin.post('/v1/tokens', { subject: 'ann', can: ['signal'] })).body;
  const reader = await admin.createKey('reader', { role: 'admin', read_only: true });
  const clients = [admin, admin.withSecret(token), reader, ann, bob];
  const [owner, approver, reading, member, stranger] = await Promise.all(clients.map((client) => connect(client)));
  const offered = async (mcp) =>
    (await mcp.client.listTools()).tools.filter(({ annotations }) => annotations.destructiveHint);
  expect(await offered(owner)).toMatchObject([
    { name: 'cancel_run', annotations: { readOnlyHint: false, idempotentHint: true } },
    { name: 'signal_run', annotations: { readOnlyHint: false, idempotentHint: false } },
  ]);
  expect(await offered(approver)).toMatchObject([{ name: 'signal_run' }]);
  expect(await offered(reading)).toEqual([]);

  const refusals = [approver, reading, member, stranger].map((mcp) => mcp.call('cancel_run', { id }));
  const codes = (await Promise.all(refusals)).map(({ refused }) => refused?.code);
  expect(codes).toEqual(['forbidden', 'forbidden', 'forbidden', 'not_found']);
  const signal = (mcp, data) => mcp.call('signal_run', { id, name: 'approve', data });
  expect((await signal(reading, {})).refused.code).toBe('forbidden');
  expect((await signal(approver, { ids: [2 ** 53] })).refused.detail).toContain('as a string');
  expect(await signal(approver, [1])).toMatchObject({ type: 'run.signal', subject: 'ann', data: [1] });
  expect(await owner.call('cancel_run', { id, reason: 'late' })).toEqual({ id, cancel_requested: true });
  expect(await admin.readLog({ type: 'run.cancel_requested,run.signal' })).toMatchObject([
    { data: [1] },
    { reason: 'late' },
  ]);
});

test('progress, cancels and signals reach runs, digests and subscribers', async () => {
  const { admin, ann, bob } = await cast();
  const parent = await admin.start({ thread_id: 't', visible_to: ['*'] });
  const [mcp, writer] = [await connect(bob), await connect(admin)];
  const { next_cursor: cursor } = await mcp.call('changes_since');
  const { id } = await admin.start({ parent_run_id: parent.id, attempt: 2 });
  const uri = `runfeed://runs/${id}`;
  await mcp.subscribe(uri);
  const { token } = (await admin.post('/v1/tokens', { subject: 'ann', can: ['signal'] })).body;
  const progress = { done: 3, total: 40, message: 'rows' };
  const writes = [
    () => admin.post(`/v1/runs/${id}/progress`, progress),
    () => ann.withSecret(token).post(`/v1/runs/${id}/signals`, { name: 'approve' }),
    () => admin.post(`/v1/runs/${id}/cancel`, { reason: 'late' }),
  ];
  for (const [before, write] of writes.entries()) {
    await write();
    await waitFor('the notification', () => mcp.updates.length > before);
  }

  const fields = { parent_run_id: parent.id, attempt: 2, progress, cancel_reason: 'late' };
  const run = await mcp.call('get_run', { id });
  expect(run).toMatchObject(fields);
  expect((await mcp.call('list_runs', { parent_run_id: [parent.id] })).runs).toEqual([run]);
  expect((await mcp.call('changes_since', { cursor })).changes).toMatchObject([
    { ...fields, cancel_requested_at: run.cancel_requested_at, last_signal: 'approve', by: ['admin', 'ann'] },
  ]);
  // What a subject sends with a token is news to the key that made the token.
  expect((await writer.call('changes_since', { cursor })).changes).toMatchObject([{ events: 1, by: ['ann'] }]);
  for (const each of [uri, 'runfeed://threads/t'])
    expect((await mcp.read(each)).signals).toMatchObject([{ name: 'approve' }]);
});

test('results are bounded, say that there is more, and page to the end', async () => {
  const { admin, ann } = await cast();
  const run = { status: 'error', error: 'é'.repeat(500), thread_id: 't', key_name: 'ann' };
  const written = await admin.record(range(1, 200).map(() => run));
  const mcp = await connect(ann);
  const drain = async (tool, start, itemsOf, next) => {
    const items = [];
    for (let args = start; args;) {
      const page = await mcp.call(tool, { limit: 1000, ...args });
      expect(Buffer.byteLength(JSON.stringify(page))).toBeLessThanOrEqual(40 * 1024);
      expect(page.cut).toBeUndefined();
      items.push(...itemsOf(page));
      args = next(page);
    }
    return seqs(items).toSorted((a, b) => a - b);
  };
  const all = seqs(written);
  expect(
    await drain(
      'read_events',
      {},
      (p) => p.events,
      (p) => p.has_more && { after_seq: p.resume_seq },
    ),
  ).toEqual(all);
  expect(
    await drain(
      'list_runs',
      {},
      (p) => p.runs,
      (p) => p.next_cursor && { cursor: p.next_cursor },
    ),
  ).toEqual(all);
  const more = (page) => page.has_more && { cursor: page.next_cursor };
  expect(await drain('changes_since', { cursor: 0 }, (page) => page.changes, more)).toEqual(all);
  expect((await mcp.read('runfeed://threads/t')).has_more).toBe(true);
});

test('a large item waits for the next page, and one that is too large alone is shortened', async () => {
  const { ann } = await cast();
  const mcp = await connect(ann);
  const sizes = [25_000, 25_000, 60_000];
  const written = await ann.record(sizes.map((size) => ({ status: 'error', error: 'x'.repeat(size), thread_id: 't' })));
  const [first, second, huge] = written;
  const expectCut = (result, path) => {
    expect(Buffer.byteLength(JSON.stringify(result))).toBeLessThanOrEqual(40 * 1024);
    expect(result.cut.paths).toEqual([path]);
    return result;
  };

  const head = { head_seq: huge.seq, has_more: true };
  const eventsOf = (args) => mcp.call('read_events', { thread_id: ['t'], ...args });
  expect(await eventsOf({})).toEqual({ ...head, events: [first], resume_seq: first.seq });
  expect(await eventsOf({ after_seq: first.seq })).toEqual({ ...head, events: [second], resume_seq: second.seq });
  expect(await eventsOf({ last: 5, before_seq: huge.seq })).toMatchObject({ ...head, events: [second] });
  expect(expectCut(await eventsOf({ after_seq: second.seq }), 'events[0].entry.error')).toMatchObject({
    events: [{ ...huge, entry: { status: 'error', error: expect.stringMatching(/^x{30000,}…$/) } }],
    has_more: false,
  });

  const { next_cursor: cursor } = expectCut(await mcp.call('list_runs'), 'runs[0].error');
  expect((await mcp.call('list_runs', { cursor })).runs).toMatchObject([
    { id: second.run_id, error: second.entry.error },
  ]);
  expectCut(await mcp.call('get_run', { id: huge.run_id }), 'error');
  expectCut(await mcp.call('record_run', { status: 'error', error: 'x'.repeat(60_000) }), 'entry.error');
  expectCut(await mcp.read(`runfeed://runs/${huge.run_id}`), 'run.error');

  const run = await ann.start();
  const steps = [];
  for (const index of [0, 1])
    steps.push(await run.step({ index, name: 's', status: 'success', data: 'x'.repeat(25_000) }));
  const page = await mcp.call('get_run', { id: run.id, part: 'steps' });
  const next = await mcp.call('get_run', { id: run.id, part: 'steps', cursor: page.next_cursor });
  expect([page.steps, next.steps, next.next_cursor]).toEqual([[steps[0]], [steps[1]], null]);
});

test('each field of a tool has one type, and the other spellings are still taken', async () => {
  const mcp = await connect((await cast()).ann);
  const { tools } = await mcp.client.listTools();
  expect(tools.flatMap(({ name, inputSchema }) => fieldsWithoutOneType(inputSchema, name))).toEqual([]);
  expect(await mcp.call('record_run', { status: 'success', name: null, labels: null })).toMatchObject({
    source: 'mcp',
  });
  expect((await mcp.call('list_runs', { status: 'success', limit: '1', since: null })).runs).toHaveLength(1);
});

/** Unlike `fetch`, this adds no `Accept` and lets `Host` be set. It always connects to the test's own core. */
async function postExactly({ key }, headers, body = PING) {
  const all = { 'x-api-key': key.secret, 'content-type': 'application/json', ...headers };
  const reply = await exchange(`${cores()[0].url}/mcp`, { method: 'POST', headers: all, body: JSON.stringify(body) });
  return { status: reply.status, type: reply.headers['content-type']?.split(';')[0], text: reply.text };
}

test('a client gets JSON unless its Accept names event streams', async () => {
  const { ann } = await cast();
  const pong = { jsonrpc: '2.0', id: 1, result: {} };
  for (const accept of [undefined, '*/*', 'application/json', 'application/*', '*/*, text/event-stream;q=0']) {
    const reply = await postExactly(ann, accept ? { accept } : {});
    expect([reply.status, reply.type, JSON.parse(reply.text)], accept).toEqual([200, 'application/json', pong]);
  }
  for (const accept of ['application/json, text/event-stream', 'Text/Event-Stream', 'text/*']) {
    expect(await postExactly(ann, { accept }), accept).toMatchObject({ status: 200, type: 'text/event-stream' });
  }
  expect((await postExactly(ann, { accept: 'text/html' })).status).toBe(406);
  const call = { jsonrpc: '2.0', id: 2, method: 'tools/call', params: { name: 'list_runs' } };
  const batch = JSON.parse((await postExactly(ann, {}, [PING, call])).text);
  expect(batch).toMatchObject([pong, { id: 2, result: { structuredContent: { runs: [] } } }]);
  expect((await postExactly(ann, {}, { jsonrpc: '2.0', method: 'notifications/initialized' })).status).toBe(202);
});

test('an Origin that agrees with Host is trusted only if no DNS answer can have arranged that', async () => {
  const { ann } = await cast();
  const proxied = { 'x-forwarded-proto': 'https' };
  for (const [headers, status] of [
    [{ host: 'foreign.example:8080', origin: 'http://foreign.example:8080' }, 403],
    [{ host: 'foreign.example', origin: 'http://foreign.example', ...proxied }, 403],
    [{ host: 'foreign.example', origin: 'https://foreign.example' }, 403],
    [{ host: 'localhost.foreign.example', origin: 'http://localhost.foreign.example' }, 403],
    [{ host: 'feed.example', origin: 'https://foreign.example', ...proxied }, 403],
    [{ origin: 'null' }, 403],
    [{ host: 'feed.example' }, 200],
    [{ host: 'feed.example', origin: 'https://feed.example', ...proxied }, 200],
    [{ host: 'localhost:8080', origin: 'http://localhost:6274' }, 200],
    [{ host: '[::1]:8080', origin: 'http://[::1]:8080' }, 200],
    [{ origin: cores()[0].url }, 200],
  ]) {
    expect((await postExactly(ann, headers)).status, JSON.stringify(headers)).toBe(status);
  }
});

test('a core that shuts down ends its MCP streams', async () => {
  const { ann } = await cast();
  const core = cores()[1];
  await (await connect(ann, { cores: [core] })).subscribe('runfeed://threads/t');
  await (await connect(ann, { cores: [core], era: 2025 })).subscribe('runfeed://threads/t');
  await waitFor('both streams', async () => (await listeners(core)) === 2);
  const { code, output } = await core.stop();
  expect(code).toBe(0);
  expect(output).not.toContain('Gave up');
  expect(output).not.toContain('"level":"error"');
});
