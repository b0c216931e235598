import { setTimeout as sleep } from 'node:timers/promises';
import { ATTACKS, createHostile } from '../../harness/hostile.js';
import { alternate } from '../rounds.js';
import { RUN, runOnRunfeed, withRunfeed } from '../runfeed.js';
import { figure } from '../table.js';

const SECONDS = 10;
const [STREAMS, RATE] = [100, 100];
const BATCH = JSON.stringify(Array.from({ length: 100 }, () => RUN));

/** A tenant with 100 streams and 100 events/s: alone, beside every attack at once, and beside honest batches. */
export function hostile(generator) {
  const measure = async (deployment) => {
    const [core] = deployment.all('core');
    const [calm, busy] = [await deployment.operator.createWorkspace(), await deployment.operator.createWorkspace()];
    const tenant = { ...(await createHostile(deployment)), core };

    /** Measures the calm tenant while each of `loops` is repeated. */
    const beside = async (loops) => {
      let isOver = false;
      const repeat = async (loop) => {
        while (!isOver) await loop();
      };
      const load = {
        readers: [calm],
        writers: [calm],
        streams: STREAMS,
        rate: RATE,
        count: RATE * SECONDS,
        openStreams: 1,
      };
      const measured = runOnRunfeed(generator, deployment, load).finally(() => (isOver = true));
      const [report] = await Promise.all([measured, ...loops.map(repeat)]);
      return { ...report, cores: (report.all_cpu_us * STREAMS * RATE) / 1e6 };
    };
    const attacks = Object.values(ATTACKS).map((attack) => () => attack(tenant));
    const honest = (pauseMs) =>
      Array.from(
        { length: 4 },
        () => () => Promise.all([busy.request('POST', '/v1/runs', { raw: BATCH }), sleep(pauseMs)]),
      );

    // The honest writers are paced until the servers use as much CPU as under attack.
    const [idle, attacked] = [await beside([]), await beside(attacks)];
    let pauseMs = 100;
    for (let step = 0; step < 3; step++)
      pauseMs *= ((await beside(honest(pauseMs))).cores - idle.cores) / (attacked.cores - idle.cores);

    const { alone, underAttack, underWrites } = await alternate({
      alone: () => beside([]),
      underAttack: () => beside(attacks),
      underWrites: () => beside(honest(pauseMs)),
    });
    const row = (other, fields) => ({
      unit: 'ms',
      ours: underAttack.p99_ms,
      theirs: other.p99_ms,
      whole: underAttack.whole && other.whole,
      note: `p50 ${figure(underAttack.p50_ms)} ms against ${figure(other.p50_ms)}. The servers used ${figure(underAttack.cores)} cores against ${figure(other.cores)}`,
      ...fields,
    });
    return [
      row(alone, { title: "A tenant's p99 beside a hostile one", against: 'Alone', atMost: 3 }),
      row(underWrites, { title: '… against the same CPU in ordinary writes', against: 'Beside those', atMost: 2 }),
    ];
  };
  return withRunfeed(measure, {}, { NODE_OPTIONS: '--max-old-space-size=256' });
}
