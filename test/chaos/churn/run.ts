import { setTimeout as sleep } from 'node:timers/promises';
import { Random, waitFor } from '../../harness/index.js';
import { PATIENCE, Stage } from '../stage.js';
import { MEMBERS } from '../vocabulary.js';
import { Writers } from '../writers.js';
import { judgeMemory, PROBED, sampleMemory } from './memory.js';
import { VISITS } from './visits.js';

const VISITORS = 60;
const SAMPLES = 60;

/** Streams come and go on one gateway while events flow. Gives what went wrong. */
export async function runChurn({ seed, seconds, eventsPerSecond, log }) {
  const random = new Random(seed);
  const stage = new Stage();
  const end = new AbortController();
  const giveUp = (error) => {
    stage.problems.push(error.message);
    end.abort();
  };
  try {
    await stage.start({ roles: ['core', 'relay'] });
    const gateway = await stage.deployment.add('gateway', PROBED);
    const { admins, clients } = await populate(stage.deployment.operator);

    let visits = 0;
    const visitor = async (own) => {
      for (; !end.signal.aborted; visits++) {
        await own.pick(Object.values(VISITS))({ gateway, client: own.pick(clients), random: own });
        await sleep(own.int(0, 1000));
      }
    };
    const load = [
      new Writers(stage).run(admins, random.fork(), eventsPerSecond, end.signal),
      ...Array.from({ length: VISITORS }, () => visitor(random.fork())),
    ].map((task) => task.catch(giveUp));

    const samples = [];
    for (const start = performance.now(); samples.length < SAMPLES && !end.signal.aborted;) {
      await sleep(Math.max(0, start + ((samples.length + 1) * seconds * 1000) / SAMPLES - performance.now()));
      const { kept, resident } = await sampleMemory(gateway);
      samples.push({ kept, resident });
      log(`${visits} visits, ${kept.toFixed(2)} MiB kept, ${resident.toFixed(1)} MiB resident`);
    }
    end.abort();
    await Promise.all(load);
    stage.assertAllRunning();
    if (stage.problems.length > 0) return stage.problems;

    await waitFor('every slot to be free', async () => (await gateway.metric('runfeed_streams')) === 0, PATIENCE);
    const streams = await gateway.metric('runfeed_stream_closes_total');
    const deliveries = await gateway.metric('runfeed_deliveries_total');
    log(`${visits} visits, ${streams} streams, ${deliveries} live deliveries, no slot left taken`);
    if (Math.min(streams, deliveries) < seconds * 5) stage.problems.push('The churn was too light to prove anything');
    for (const { flat, summary } of judgeMemory(samples)) {
      log(summary);
      if (!flat) stage.problems.push(`Memory is not flat. ${summary}`);
    }
    return stage.problems;
  } finally {
    end.abort();
    await stage.stop();
  }
}

/** Enough workspaces that each is often left with no stream, so that channels come and go too. */
async function populate(operator) {
  const admins = [];
  const clients = [operator];
  for (let count = 0; count < 10; count++) {
    const admin = await operator.createWorkspace();
    admins.push(admin);
    clients.push(admin, ...(await Promise.all(MEMBERS.map((name) => admin.createKey(name)))));
  }
  return { admins, clients };
}
