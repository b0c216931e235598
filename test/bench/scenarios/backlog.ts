// The relay's limit: it is frozen while single runs of many workspaces pile up, and is then timed until Redis has them all.
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { buildRelease, RELEASES } from '../../release/releases.js';
import { cpuSecondsOfEach } from '../cpu.js';
import { alternate } from '../rounds.js';
import { createTenants, RUN, times, withBuild } from '../runfeed.js';
import { figure } from '../table.js';

const [WORKSPACES, EVENTS, WRITERS] = [3000, 30_000, 64];

async function drain({ deployment, postgres, admins, index }) {
  const [relay] = deployment.all('relay');
  const pids = [relay, postgres, deployment.ownRedis].map(({ pid }) => pid);
  const sent = () => relay.metric('runfeed_published_events_total');
  const [end, sentBefore] = [(await deployment.stamped()) + EVENTS, await sent()];
  relay.signal('SIGSTOP');
  await times(EVENTS, (n) => admins[n % WORKSPACES].record(RUN), WRITERS);

  const redis = new Redis(deployment.redisUrl);
  try {
    const [cpuBefore, startedAt] = [cpuSecondsOfEach(pids), performance.now()];
    relay.signal('SIGCONT');
    while ((await redis.xrange(deployment.redisKey(index), end, '+')).length === 0) await sleep(10);
    const seconds = (performance.now() - startedAt) / 1000;
    const [ofRelay, ofPostgres, ofRedis] = cpuSecondsOfEach(pids).map(
      (now, n) => (1e6 * (now - cpuBefore[n])) / EVENTS,
    );
    return { rate: EVENTS / seconds, ofRelay, ofPostgres, ofRedis, whole: (await sent()) - sentBefore >= EVENTS };
  } finally {
    redis.disconnect();
  }
}

/** `index` is the build's name for the Redis index. */
const withTenantsOf = (main, index, use) =>
  withBuild(main, ['core', 'relay'], async (deployment, postgres) =>
    use({ deployment, postgres, index, admins: await createTenants(deployment, WORKSPACES) }),
  );

export async function backlog() {
  const { commit, format } = RELEASES.at(-1);
  return withTenantsOf((await buildRelease(commit)).main, 'index', (released) =>
    withTenantsOf(undefined, 'pointers', async (current) => {
      const { ours, theirs } = await alternate({ ours: () => drain(current), theirs: () => drain(released) });
      const cpu = (name) => `${figure(ours[name])} against ${figure(theirs[name])}`;
      return [
        {
          title: 'One relay drains a backlog of 3,000 workspaces',
          unit: 'events/s',
          ours: ours.rate,
          against: `Format ${format}`,
          theirs: theirs.rate,
          atLeast: 3,
          whole: ours.whole,
          note: `µs an event: relay ${cpu('ofRelay')}, PostgreSQL ${cpu('ofPostgres')}, Redis ${cpu('ofRedis')}`,
        },
      ];
    }),
  );
}
