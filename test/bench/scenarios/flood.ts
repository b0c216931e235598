import { alternate } from '../rounds.js';
import { RUN, runOnRunfeed, withRunfeed } from '../runfeed.js';
import { figure } from '../table.js';

const LIMIT = 200;

/** A tenant with 100 streams and 100 events/s, alone and beside one that sends ten times its limit. */
export function flood(generator) {
  return withRunfeed(async (deployment) => {
    const { operator } = deployment;
    const [calm, flooder] = [await operator.createWorkspace(), await operator.createWorkspace()];
    await operator.request('PUT', `/v1/workspaces/${flooder.workspace}/limits`, { body: { writes_per_second: LIMIT } });

    const keys = (admin) => ({ readers: [admin], writers: [admin], body: RUN });
    const runCalm = () => runOnRunfeed(generator, deployment, { ...keys(calm), streams: 100, rate: 100, count: 500 });
    const load = { streams: 1, rate: 10 * LIMIT, count: 70 * LIMIT, publishers: 64, settle: 0, drain: 0.2 };
    const runBoth = async () => {
      const [report, flooding] = await Promise.all([
        runCalm(),
        runOnRunfeed(generator, deployment, { ...keys(flooder), ...load }),
      ]);
      return { ...report, flood_per_second: flooding.accepted / flooding.elapsed_s };
    };
    await runBoth();
    const { alone, beside } = await alternate({ alone: runCalm, beside: runBoth });
    return [
      {
        title: "A tenant's p99 beside another's flood",
        unit: 'ms',
        ours: beside.p99_ms,
        against: 'With no flood',
        theirs: alone.p99_ms,
        whole: alone.whole && beside.whole,
        note: `Of ${figure(10 * LIMIT)} writes/s against a limit of ${LIMIT}, ${figure(beside.flood_per_second)} passed`,
      },
    ];
  });
}
