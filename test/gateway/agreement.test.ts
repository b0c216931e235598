import { expect, test } from 'vitest';
import { expectedEvents, followedEvents, withSeed } from '../harness/index.js';
import { range, useDeployment, watch } from '../harness/vitest.js';

const READERS = 120;
const WRITES_PER_PHASE = 120;

// Few values, some of them prefixes of others or special to SQL's LIKE, so that filters both hit and nearly hit.
const MEMBERS = ['ann', 'ann.b', 'bob'];
const SUBJECTS = [...MEMBERS, 'admin', 'user:42'];
const NAMES = ['a', 'a.b', 'a_b', 'a%', 'a\\b', 'B', 'é😀', 'a*'];
const ERRORS = ['Timeout after 5 ms', 'Timeout after 70 ms', '\nÉchec'];
const FILTER_VALUES = {
  type: ['app', 'change', 'query.run', 'run.finished', 'run.*', 'query.*', 'key.*', 'key.created', 'work*', '*'],
  name: [...NAMES, 'a*', 'a.*', 'a_*', 'a%*', 'a\\*', 'b*', 'é*', '*', 'ann'],
  source: ['rest', 'mcp', 'cron'],
  kind: ['saved', 'adhoc'],
  query: ['orders', 'orders_2'],
  connection: ['shop', 'crm'],
  status: ['success', 'error', 'cancelled'],
  key: SUBJECTS,
  thread_id: ['t1', 't2', 'T1'],
  title: ['a', 'a*', 'orders', 'orders*'],
  code: ['E1', 'e"1\\'],
  trace_id: ['a', 'b'].map((digit) => digit.repeat(32)),
  subject: [...SUBJECTS, '*'],
  will_retry: ['true', 'false'],
  q: ['TIMEOUT', 'é', 'A.', '%'],
  cause: ['Timeout after <*> ms', 'Timeout after 5 ms', 'Échec', 'E1'],
  'label.region': ['eu', 'e', '"}'],
  'label.entry': ['{', 'eu'],
};

const deployment = useDeployment({ ownRedis: true, env: { RUNFEED_HEARTBEAT_SECONDS: 0.2 } });

test('for random keys, filters and cursors, live delivery, replay, pages and history agree with the model', () =>
  withSeed(async (random) => {
    const tenants = [await createTenant(), await createTenant()];
    const runs = [];
    await writeRandomly(random, tenants, runs);
    await deployment.stamped();

    const readers = await Promise.all(range(1, READERS).map(() => createReader(random.fork(), tenants, runs)));
    const live = await Promise.all(readers.map(({ client, filter }) => watch(client, filter)));
    await Promise.all(live.map((stream) => stream.reach(1)));
    // These open while the writes go on, so that replay has to hand over to a moving tail.
    const [joined] = await Promise.all([openFromCursors(readers), writeRandomly(random, tenants, runs)]);

    const logs = await readLogs(tenants);
    const expected = (reader, after) => expectedEvents(logs.get(reader.scope), reader.client.key, { ...reader, after });
    const checkStreams = async (path, streams, start) => {
      for (const [index, reader] of readers.entries()) {
        const received = await streams[index].reach(logs.get(reader.scope).length);
        expectSame(received, expected(reader, reader[start]), `${path} for ${reader.label}`);
        streams[index].drop();
      }
    };
    const withEvents = readers.filter((reader) => expected(reader, reader.head).length > 0);
    expect(withEvents.length, 'readers that have something to receive').toBeGreaterThan(READERS / 3);

    await checkStreams('live delivery', live, 'head');
    await checkStreams('replay into live delivery', joined, 'cursor');

    for (const reader of readers) {
      const { client, filter, cursor, label } = reader;
      const events = expected(reader, cursor);
      const paged = await client.readLog({ ...filter, after_seq: cursor, limit: random.int(10, 100) });
      expectSame(paged, events, `pages for ${label}`);

      const last = random.int(1, 20);
      const tail = await client.page({ ...filter, after_seq: cursor, last });
      expectSame(tail.events, events.slice(-last), `the last ${last} for ${label}`);
      expect(tail.has_more, `more before the last ${last} for ${label}`).toBe(events.length > last);

      const history = await client.list('runs', { ...filter, limit: random.int(10, 100) });
      const runEvents = expected(reader, 0).filter((event) => event.entry);
      const newestFirst = runEvents.map((event) => event.entry.started_at ?? event.ts).sort((a, b) => (a < b ? 1 : -1));
      expect(history.map((run) => run.id).sort(), `history for ${label}`).toEqual(
        runEvents.map((event) => event.run_id).sort(),
      );
      expect(history.map((run) => run.started_at)).toEqual(newestFirst);
    }

    // A gateway that has just started holds nothing in memory.
    const gateway = await deployment.add('gateway');
    await checkStreams('replay from Redis', await openFromCursors(readers, { gateway }), 'cursor');
    await deployment.flushRedis();
    await gateway.restart();
    await checkStreams('replay from PostgreSQL', await openFromCursors(readers, { gateway }), 'cursor');
  }));

test('for random tokens that follow runs, streams and pages agree with the model', () =>
  withSeed(async (random) => {
    const admin = await deployment.operator.createWorkspace();
    await Promise.all(range(1, 30).map(() => writeLongRun(random.fork(), admin)));
    const log = await deployment.committed(admin.workspace);
    const type = ['run.*', 'run.started', 'run.finished', 'run.step', 'run.hidden', 'app', 'canonical*', '*'];
    const values = { ...FILTER_VALUES, type, status: ['running', 'error', 'success'], kind: ['saved', 'usage'] };
    const pick = (least) => {
      const names = random.some(Object.keys(values), least, least + 1);
      return Object.fromEntries(names.map((name) => [name, random.some(values[name], 1, 2)]));
    };

    const readers = range(1, READERS).map(() => ({
      subject: random.pick([undefined, ...SUBJECTS]),
      granted: pick(1),
      filter: pick(0),
      // The first two are audit events.
      after: random.pick([2, random.int(2, log.length)]),
    }));
    const check = async (reader) => {
      const { subject, granted, filter, after } = reader;
      const token = await admin.createToken({ subject, all: !subject, filter: granted });
      const key = subject ? { ...admin.key, role: 'member', name: subject } : admin.key;
      const expected = followedEvents(log, key, granted, reader);
      const query = { ...filter, after_seq: after, follow_runs: true };
      const label = JSON.stringify(reader);
      expectSame(await token.readLog({ ...query, limit: 20 }), expected, `pages for ${label}`);
      expectSame(await (await watch(token, query)).reach(log.length), expected, `replay for ${label}`);
    };
    await Promise.all(readers.map(check));
  }));

/** It leaves nothing for a worker to write later. */
async function writeLongRun(random, admin) {
  const maybe = (values) => (random.chance(0.7) ? random.pick(values) : undefined);
  const traceparent = () => maybe(FILTER_VALUES.trace_id.map((id) => `00-${id}-${'c'.repeat(16)}-01`));
  const labels = () => maybe(FILTER_VALUES['label.region'].map((region) => ({ region })));
  const run = await admin.start({
    name: maybe(NAMES),
    source: maybe(FILTER_VALUES.source),
    kind: maybe(['saved', 'usage']),
    query: maybe([undefined, ...FILTER_VALUES.query]),
    thread_id: maybe(FILTER_VALUES.thread_id),
    key_name: maybe(SUBJECTS),
    visible_to: random.some([...SUBJECTS, '*'], 0, 3),
    labels: labels(),
    traceparent: traceparent(),
  });
  await run.step({ index: 0, name: random.pick(NAMES), status: 'error', traceparent: traceparent() });
  await admin.post(`${run.path}/signals`, { name: random.pick(NAMES) });
  const visible_to = maybe([undefined, [random.pick(SUBJECTS)]]);
  await admin.emit({ name: random.pick(NAMES), run_id: run.id, thread_id: maybe([undefined, 't2']), visible_to });
  if (random.chance(0.3)) return;
  const status = random.pick(FILTER_VALUES.status);
  await run.finish({
    status,
    error: maybe(ERRORS),
    will_retry: maybe([true]),
    code: maybe(FILTER_VALUES.code),
    labels: labels(),
    traceparent: traceparent(),
  });
  await run.sealed();
}

async function createTenant() {
  const admin = await deployment.operator.createWorkspace();
  const members = await Promise.all(MEMBERS.map((name) => admin.createKey(name)));
  return [admin, deployment.operator.in(admin.workspace), ...members];
}

async function writeRandomly(random, tenants, runs) {
  const maybe = (values) => (random.chance(0.5) ? random.pick(values) : undefined);

  for (let count = 0; count < WRITES_PER_PHASE; count++) {
    const client = random.pick(random.pick(tenants));
    const isAdmin = client.key.role !== 'member';
    const visible_to = isAdmin && random.chance(0.7) ? random.some([...SUBJECTS, '*'], 0, 3) : undefined;
    const thread_id = maybe(FILTER_VALUES.thread_id);
    const traceparent = maybe(FILTER_VALUES.trace_id.map((id) => `00-${id}-${'c'.repeat(16)}-01`));
    const ownRuns = runs.filter((run) => run.workspace_id === client.workspace && run.actor === client.name);

    if (random.chance(0.55)) {
      const run = await client.record({
        status: random.pick(FILTER_VALUES.status),
        name: maybe(NAMES),
        source: maybe(FILTER_VALUES.source),
        kind: maybe(FILTER_VALUES.kind),
        query: maybe(FILTER_VALUES.query),
        connection_name: maybe(FILTER_VALUES.connection),
        started_at: maybe([new Date(Date.now() - random.int(1, 5) * 60_000).toISOString()]),
        code: maybe(FILTER_VALUES.code),
        error: maybe(ERRORS),
        will_retry: maybe([true, false]),
        measures: maybe([{ a: 1, data: 2, position: 3 }]),
        duration_ms: maybe([0, 5, 5000]),
        labels: maybe([{ entry: maybe(FILTER_VALUES['label.entry']), region: maybe(FILTER_VALUES['label.region']) }]),
        traceparent,
        key_name: isAdmin ? maybe(SUBJECTS) : undefined,
        thread_id,
        visible_to,
      });
      runs.push(run);
    } else if (random.chance(0.7)) {
      const run_id = maybe(ownRuns)?.run_id;
      // An event's data is not its labels or its entry, however much it looks like them.
      const data = { n: 1, labels: { region: 'eu' }, entry: { status: 'error', code: 'E1', duration_ms: 9000 } };
      await client.emit({
        name: random.pick(NAMES),
        visible_to,
        data,
        traceparent,
        ...(run_id ? { run_id } : { thread_id }),
      });
    } else if (isAdmin && random.chance(0.5)) {
      await client.createKey(`extra-${random.int(0, 2 ** 40)}`);
    } else {
      await client.emit({ type: 'change', resource: 'order', resource_id: String(count), visible_to });
    }
  }
}

/** `scope` is a workspace, or `undefined` for all of them. */
async function createReader(random, tenants, runs) {
  const spansAll = random.chance(0.2);
  const client = spansAll ? deployment.operator : random.pick(random.pick(tenants));
  const scope = spansAll ? undefined : client.workspace;

  const values = { ...FILTER_VALUES, run_id: runs.map((run) => run.run_id) };
  const names = random.some(Object.keys(values), 0, 2);
  const filter = Object.fromEntries(names.map((name) => [name, random.some(values[name], 1, 3)]));
  if (random.chance(0.1)) filter.min_duration_ms = random.pick([0, 5, 6]);
  if (filter.thread_id && random.chance(0.5)) filter.include_unthreaded = true;

  const head = await client.head();
  const cursor = random.pick([0, head, random.int(0, head), random.int(0, head)]);
  const label = `${client.name} in ${scope ?? 'all workspaces'} after ${cursor} with ${JSON.stringify(filter)}`;
  return { client, scope, filter, head, cursor, label };
}

function openFromCursors(readers, services = {}) {
  return Promise.all(
    readers.map(({ client, filter, cursor }) => watch(client.via(services), { ...filter, after_seq: cursor })),
  );
}

/** Each workspace's log from PostgreSQL, and the log across them. Only the order of the latter is the product's word. */
async function readLogs(tenants) {
  const logs = new Map();
  for (const workspace of ['_system', ...tenants.map(([admin]) => admin.workspace)]) {
    logs.set(workspace, await deployment.committed(workspace));
  }
  await deployment.stamped();
  const order = await deployment.operator.readLog({ type: '*' });
  const rest = new Map([...logs].map(([workspace, log]) => [workspace, [...log]]));
  const merged = order.map((event, index) => ({ ...rest.get(event.workspace_id).shift(), position: index + 1 }));

  expect(order).toEqual(merged);
  expect([...rest.values()].flat()).toEqual([]);
  return logs.set(undefined, merged);
}

/** Compares the cursors first, for a failure that can be read. */
function expectSame(actual, expected, label) {
  const cursors = (events) => events.map((event) => event.position ?? event.seq);
  expect(cursors(actual), label).toEqual(cursors(expected));
  expect(actual, label).toEqual(expected);
}
