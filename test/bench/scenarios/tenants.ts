// Many small tenants: 9,000 streams over 3,000 workspaces, and one run a request.
import pg from 'pg';
import { withFloor } from '../floor.js';
import { runOnNchan } from '../nchan.js';
import { alternate } from '../rounds.js';
import { createPartners, createTenants, RUN, runOnRunfeed, withRunfeed } from '../runfeed.js';
import { costs, figure } from '../table.js';
import { cpuRow } from './fan-out.js';

const WORKSPACES = 3000;
const CPU_TARGETS = { 2000: 1.4, 500: 1.6 };
const ROLES = ['core', 'relay', 'gateway', 'worker'];

/** There are enough publishers that none of them waits for a connection. */
const loadOf = (rate, seconds = 5) => ({
  streams: 9000,
  channels: WORKSPACES,
  publishers: 256,
  rate,
  count: rate * seconds,
});

/** Calls `use(run, deployment)` once the processes are warm. `run(load)` is one round. */
function withTenants(generator, use) {
  return withRunfeed(async (deployment) => {
    const admins = await createTenants(deployment, WORKSPACES);
    const run = (load) => runOnRunfeed(generator, deployment, { ...load, readers: admins, writers: admins });
    await run({ ...loadOf(1000, 8), drain: 30 });
    return use(run, deployment);
  });
}

const compare = (title, field, [ours, theirs], against, atMost, note = '') => ({
  title,
  unit: field === 'p99_ms' ? 'ms' : 'µs',
  ours: ours[field],
  against,
  theirs: theirs[field],
  atMost,
  whole: ours.whole,
  ...costs(ours, theirs),
  note,
});

/** The processes are in the order of `pidsOf`, with `each` of every role. */
function shares(report, each = 1) {
  const sum = (indexes) => figure(indexes.reduce((total, index) => total + report[`cpu_of_${index}`], 0));
  const ofRole = (role) => Array.from({ length: each }, (_, copy) => copy * ROLES.length + role);
  const stores = ['PostgreSQL', 'Redis'].map((name, index) => `${name} ${sum([each * ROLES.length + index])}`);
  return [...stores, ...ROLES.map((name, role) => `${name} ${sum(ofRole(role))}`)].join(', ');
}

export function tenants(generator) {
  const measure = async (run, deployment, runOnFloor) => {
    await runOnFloor(loadOf(1000, 8));
    const rows = [];
    const warm = {};
    for (const rate of [2000, 500]) {
      const load = loadOf(rate);
      const { ours, floor, nchan } = (warm[rate] = await alternate({
        ours: () => run(load),
        floor: () => runOnFloor(load),
        nchan: () => runOnNchan(generator, load),
      }));
      const ofNchan = `p50 ${figure(ours.p50_ms)} ms against ${figure(floor.p50_ms)}. Nchan: ${figure(nchan.event_cpu_us)} µs, p99 ${figure(nchan.p99_ms)} ms`;
      rows.push(
        compare(
          `Tenants at ${figure(rate)} events/s: CPU`,
          'event_cpu_us',
          [ours, floor],
          'The floor',
          CPU_TARGETS[rate],
          shares(ours),
        ),
        compare('… p99', 'p99_ms', [ours, floor], 'The floor', 2, ofNchan),
      );
    }

    const { admin, members } = await createPartners(deployment, WORKSPACES);
    const asPartners = {
      readers: members,
      writers: members.map(() => admin),
      body: { ...RUN, key_name: 'partner-{i}' },
    };
    const { partners } = await alternate({
      partners: () => runOnRunfeed(generator, deployment, { ...loadOf(2000), ...asPartners }),
    });
    const restart = () => Promise.all(deployment.services.map((service) => service.restart()));
    const { cold } = await alternate({ cold: () => restart().then(() => run({ ...loadOf(2000, 10), drain: 30 })) });
    const { ours, nchan } = warm[2000];
    return [
      ...rows,
      compare('Tenants: p99 in the 10 s after a restart', 'p99_ms', [cold, ours], 'Warm', 4),
      cpuRow('Tenants', ours, 'Nchan', nchan, 0.7),
      cpuRow('Partners', partners, 'Tenants', ours, 1.2),
    ];
  };
  return withTenants(generator, (run, deployment) => withFloor(generator, (floor) => measure(run, deployment, floor)));
}

/** Another connection keeps one snapshot for five minutes, as `pg_dump` does. */
export function heldSnapshot(generator) {
  const RATE = 500;
  return withTenants(generator, async (run, deployment) => {
    const round = () => run(loadOf(RATE, 10));
    const { none } = await alternate({ none: round });
    const holder = new pg.Client(deployment.databaseUrl);
    await holder.connect();
    try {
      await holder.query('begin isolation level repeatable read read only; select count(*) from runfeed.heads');
      const fill = await run({ ...loadOf(RATE, 240), drain: 30 });
      const { held } = await alternate({ held: round });
      const pair = [{ ...held, whole: held.whole && fill.whole }, none];
      return [
        compare(
          'Tenants in the fifth minute of a held snapshot: CPU',
          'event_cpu_us',
          pair,
          'With none',
          1.5,
          shares(held),
        ),
        compare('… p99', 'p99_ms', pair, 'With none', 1.5),
      ];
    } finally {
      await holder.end();
    }
  });
}

/** The same load on more processes shows what each added pod costs. */
export function scale(generator) {
  return withTenants(generator, async (run, deployment) => {
    const rows = [];
    let one;
    for (const each of [1, 2, 4]) {
      while (deployment.services.length < each * ROLES.length)
        await Promise.all(ROLES.map((role) => deployment.add(role)));
      if (each > 1) await run({ ...loadOf(500, 10), drain: 30 });
      const { report } = await alternate({ report: () => run(loadOf(500)) });
      one ??= report;
      const title = `Tenants at 500 events/s, with ${each} of each role: CPU`;
      rows.push(
        compare(
          title,
          'event_cpu_us',
          [report, one],
          'One of each',
          each === 2 ? 1.25 : undefined,
          shares(report, each),
        ),
      );
    }
    return rows;
  });
}
