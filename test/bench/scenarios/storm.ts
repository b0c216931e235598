import { runOnNchan } from '../nchan.js';
import { alternate } from '../rounds.js';
import { createTenants, runOnRunfeed, withRunfeed } from '../runfeed.js';

const [STREAMS, WORKSPACES, EVENTS_BACK] = [9000, 3000, 20];

/** The gateway holds none of the missed events in memory, as after a deploy. */
export function storm(generator) {
  const measure = async (deployment) => {
    const admins = await createTenants(deployment, WORKSPACES);
    await deployment.sql('create extension pg_stat_statements');
    // Each query travels with its own begin, settings and commit, in one round trip. Those are not counted again.
    const queries = `select sum(calls) from pg_stat_statements where query !~ '^(begin|commit|select (where num_nulls.)?set_config)'`;
    const sample = async () => Number((await deployment.sql(queries))[0].sum);
    const load = { streams: STREAMS, channels: WORKSPACES };
    const missed = { resume: true, count: WORKSPACES * EVENTS_BACK, rate: 1e7, publishers: 128, drain: 120 };

    const { runfeed, nchan } = await alternate({
      runfeed: async () => {
        const header = `Last-Event-ID: ${await admins[0].head()}`;
        return runOnRunfeed(generator, deployment, {
          ...load,
          ...missed,
          header,
          sample,
          readers: admins,
          writers: admins,
        });
      },
      nchan: () => runOnNchan(generator, { ...load, count: 0, settle: 0 }),
    });
    return [
      {
        title: 'Reconnect storm: all caught up',
        unit: 'ms',
        ours: runfeed.caught_up_ms,
        against: 'Nchan accepting them',
        theirs: nchan.connect_ms,
        atMost: 4,
        whole: runfeed.whole,
      },
      {
        title: '… PostgreSQL queries, of all roles',
        unit: '',
        ours: runfeed.sampled,
        against: 'Streams',
        theirs: STREAMS,
        atMost: 0.11,
        whole: runfeed.whole,
      },
    ];
  };
  return withRunfeed(measure, { shared_preload_libraries: 'pg_stat_statements' });
}
