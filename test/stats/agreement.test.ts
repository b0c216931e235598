import { expect, onTestFinished, test } from 'vitest';
import { forceRecovery } from '../../libs/log/src/recovery/recovery.js';
import { eraseRuns } from '../../libs/log/src/retention/erase.js';
import { expireRuns } from '../../libs/log/src/retention/expire.js';
import { agrees, fieldOf, matches, maySee, summaryOf } from '../harness/model.js';
import { withSeed } from '../harness/random.js';
import { range } from '../harness/vitest.js';
import { DAY, History, HOUR, MINUTE, principalOf, RETENTION_SECONDS } from './history.js';

const WORKSPACES = ['red', 'blue'];
const SUBJECTS = ['ann', 'bob', "o'\\", 'team'];

// Some values are special to JSON, to a tsquery, or to the cutting of envelopes.
const VALUES = {
  name: ['a', 'a.b', "a'&!b", 'a\\', 'é😀'],
  query: ['a', 'orders'],
  source: ['rest', 'cron'],
  kind: ['saved'],
  connection: ['shop'],
  status: ['success', 'error', 'cancelled'],
  code: ['E1', '","code":"E1', '\\u0000'],
  key: SUBJECTS,
  trace_id: ['a', 'b'].map((digit) => digit.repeat(32)),
  'label.region': ['eu', 'e', ',', '\\"', 'a=b'],
  'label.traceparent': ['eu', ':'],
};
const FILTERS = {
  ...VALUES,
  cause: ['E1', 'refused', '\ufffd \ufffd ,"duration_ms":7', '😀'.repeat(200)],
  title: ['a', 'a*', 'orders', '*'],
  name: [...VALUES.name, 'a*'],
  type: ['query.run', 'run.*'],
};
const GROUPS = [
  'title',
  'name',
  'query',
  'source',
  'kind',
  'connection',
  'key',
  'status',
  'code',
  'cause',
  'label.region',
];

function randomRun(random, now) {
  const maybe = (values) => (random.chance(0.5) ? random.pick(values) : undefined);
  const many = random.chance(0.03) ? Object.fromEntries(range(1, 40).map((n) => [n, 'x'])) : {};
  const status = random.chance(0.1) ? 'running' : random.pick(VALUES.status);
  return {
    status,
    ended_at:
      status !== 'running' && random.chance(0.1) ? new Date(now - random.int(0, HOUR)).toISOString() : undefined,
    ...Object.fromEntries(['name', 'query', 'source', 'kind', 'code'].map((field) => [field, maybe(VALUES[field])])),
    connection_name: maybe(VALUES.connection),
    key_name: maybe(SUBJECTS),
    visible_to: random.chance(0.4) ? random.some([...SUBJECTS, '*'], 0, 3) : undefined,
    duration_ms: random.chance(0.8)
      ? random.pick([0, 0.004, 1e300, ...range(1, 9).map(() => 10 ** (6 * random.next()))])
      : undefined,
    started_at: maybe([MINUTE, HOUR, 3 * DAY].map((back) => new Date(now - random.int(0, back)).toISOString())),
    traceparent: maybe(VALUES.trace_id.map((id) => `00-${id}-${'c'.repeat(16)}-01`)),
    error: maybe(['\0 \ud800 ,"duration_ms":7', 'refused\r\n  at pay', '\nrefused', '😀'.repeat(201)]),
    labels: maybe([{ ...many, odd: '\0', region: maybe(VALUES['label.region']), traceparent: maybe(['eu', ':']) }]),
  };
}

/** Restates the documentation. `given` holds the times that the run's writer gave. */
function endOf({ ts, given: { started_at, duration_ms, ended_at } }) {
  const derived = started_at && duration_ms !== undefined ? Date.parse(started_at) + Math.floor(duration_ms) : Infinity;
  return Math.min(ended_at ? Date.parse(ended_at) : derived, Date.parse(ts));
}

const byTime = { ended_at: endOf, started_at: ({ entry, ts }) => Date.parse(entry.started_at ?? ts) };

test('over random runs, readers, erasures and expiries, search and statistics agree with a plain count', () =>
  withSeed(async (random) => {
    const history = await History.open(WORKSPACES);
    onTestFinished(() => history.close());
    const { db } = history;
    const now = Date.now();
    /** The latest event of each run that is stored. */
    const runs = new Map();
    const write = async (how, count) => {
      const given = range(1, count).map(() => randomRun(random, now));
      const written = await history[how](random.pick(WORKSPACES), given);
      for (const [n, run] of written.entries()) runs.set(run.run_id, { ...run, given: given[n] });
    };
    const forgetDeleted = async () => {
      const stored = new Set(await history.stored());
      for (const id of runs.keys()) if (!stored.has(id)) runs.delete(id);
    };

    const CHANGES = {
      write: () => write('write', random.int(1, 300)),
      writeMany: () => write('write', 900),
      fold: () => history.fold(),
      async finish() {
        for (const run of random.some(
          [...runs.values()].filter(({ entry }) => entry.status === 'running'),
          5,
          15,
        )) {
          const outcome = { status: random.pick(VALUES.status), code: 'E1', labels: { region: 'eu' } };
          const duration_ms = random.pick([undefined, 2 * HOUR]);
          const final = await history.finish(run, { ...outcome, duration_ms });
          // A finish takes the moment of its request, just before its commit, as the latest that it can have ended.
          const end = endOf({ ts: final.ts, given: { started_at: run.given.started_at, duration_ms } });
          expect(Math.abs(Date.parse(final.entry.ended_at ?? final.ts) - end)).toBeLessThan(MINUTE);
          runs.set(run.run_id, { ...final, given: { ended_at: final.entry.ended_at } });
        }
      },
      async erase() {
        const [workspace, subject] = [random.pick(WORKSPACES), random.pick(SUBJECTS)];
        await eraseRuns(db, workspace, { subject, through: Number.MAX_SAFE_INTEGER }, { save: async () => {} });
        for (const [id, { workspace_id, entry, visible_to }] of runs)
          if (workspace_id === workspace && [entry.key_name, ...visible_to].includes(subject)) runs.delete(id);
      },
      ownRetention: () => history.keepFor(random.pick(WORKSPACES), random.pick([90, null])),
      async expire() {
        await history.age(16);
        await expireRuns(db, RETENTION_SECONDS, random.int(1, 500));
        await forgetDeleted();
      },
      restore: () => forceRecovery(db),
    };

    let found = 0;
    const names = Object.keys(CHANGES);
    await CHANGES.writeMany();
    for (const round of range(1, 8)) {
      const changes = [...random.some(names, 2, 4), ...random.some(names, 1, 3)];
      for (const name of changes) await CHANGES[name]();
      await history.stamp();
      expect((await history.stored()).sort(), `after ${changes}`).toEqual([...runs.keys()].sort());
      for (const _ of range(1, 12))
        found += await askRandomly(random, history, [...runs.values()], now, `round ${round}, after ${changes}`);
    }
    expect(found, 'runs that the questions found').toBeGreaterThan(1000);
  }));

async function askRandomly(random, history, runs, now, when) {
  const workspace = random.pick(WORKSPACES);
  const who = random.pick([
    principalOf(workspace),
    principalOf(workspace, random.pick(SUBJECTS), 'member'),
    principalOf('_system', 'operator', 'operator'),
    {
      ...principalOf(workspace),
      grant: {
        workspaceId: workspace,
        subject: random.pick(SUBJECTS),
        groups: random.some(SUBJECTS, 1, 2),
        filter: {},
      },
    },
  ]);
  const reader = who.grant ? { role: 'member', name: who.grant.subject, groups: who.grant.groups } : who;
  const filter = Object.fromEntries(
    random.some(Object.keys(FILTERS), 0, random.int(0, 2)).map((name) => [name, random.some(FILTERS[name], 1, 2)]),
  );
  if (random.chance(0.1)) filter.min_duration_ms = random.pick([0, 1, 64, 1000.5, 1e14]);
  const shown = runs.filter((run) => maySee({ ...reader, workspace_id: workspace }, run) && matches(filter, run));
  const finished = shown.filter(({ entry }) => entry.status !== 'running');
  const since = now - random.int(0, random.pick([10 * MINUTE, 4 * DAY]));
  const until = random.pick([now + DAY, Date.now() + 1, random.int(since, now)]);
  const within = (order) =>
    (order === 'ended_at' ? finished : shown).filter(
      (run) => byTime[order](run) >= since && byTime[order](run) < until,
    );
  const label = `${when}: ${JSON.stringify({ who, filter, since, until })}`;

  const order = random.pick(Object.keys(byTime));
  const timeOf = byTime[order];
  const expected = within(order).sort((a, b) => timeOf(b) - timeOf(a) || (a.run_id < b.run_id ? 1 : -1));
  const [skipped, limit] = [random.pick([0, random.int(0, expected.length)]), random.pick([1, 20, 1000])];
  const last = expected[skipped - 1];
  const window = { since: new Date(since).toISOString(), until: new Date(until).toISOString() };
  const after = last && { at: new Date(timeOf(last)).toISOString(), id: last.run_id };
  expect(await history.search(who, filter, { ...window, order, after, limit }), `${label} by ${order}`).toMatchObject({
    ids: expected.slice(skipped, skipped + limit).map((run) => run.run_id),
    hasMore: expected.length > skipped + limit,
  });

  const groupBy = random.some([...GROUPS, 'workspace'], 0, random.int(1, 3));
  const bucket = random.pick([undefined, 90_000, 5 * MINUTE, HOUR, DAY]);
  const answer = await history.stats(who, filter, {
    since,
    until,
    groupBy,
    bucket,
    trend: Boolean(bucket),
    limit: 1000,
  });
  const counted = within('ended_at');
  const split = (keyOf) => {
    const parts = new Map();
    for (const run of counted)
      parts
        .set(keyOf(run), parts.get(keyOf(run)) ?? [])
        .get(keyOf(run))
        .push(run);
    return parts;
  };
  const groups =
    groupBy.length > 0 ? split((run) => JSON.stringify(groupBy.map((name) => fieldOf(name, run) ?? null))) : [];
  const buckets = bucket ? split((run) => Math.floor(endOf(run) / bucket) * bucket) : [];
  const right = new Map([['total', counted], ...groups, ...buckets].map(([key, part]) => [key, summaryOf(part)]));
  const given = new Map([
    ['total', answer.total],
    ...answer.groups.map((group) => [JSON.stringify(group.key), group]),
    ...answer.buckets,
  ]);
  const wrong = [...new Set([...right.keys(), ...given.keys()])].filter(
    (key) => !given.has(key) || !right.has(key) || !agrees(given.get(key), right.get(key)),
  );
  expect(
    wrong.slice(0, 3).map((key) => [key, given.get(key), right.get(key)]),
    `${label} by ${groupBy} and ${bucket}`,
  ).toEqual([]);
  for (const { key, trend } of bucket ? answer.groups.slice(0, 3) : []) {
    const counts = {};
    for (const start of groups.get(JSON.stringify(key)).map((run) => Math.floor(endOf(run) / bucket) * bucket))
      counts[start] = (counts[start] ?? 0) + 1;
    expect(trend, `${label}: the trend of ${key}`).toEqual(counts);
  }
  expect(answer.groups.map(({ count }) => count)).toEqual(
    answer.groups.map(({ count }) => count).sort((a, b) => b - a),
  );
  return counted.length;
}
