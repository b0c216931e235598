import { alternate, median } from '../rounds.js';
import { times, withRunfeed } from '../runfeed.js';

const [SMALL, LARGE] = [200_000, 2_000_000];
const QUIET_EVENTS = 20;
const SAMPLES = 60;

/** One workspace of so many runs, of which a quiet member may see 20, evenly spread. */
async function fill(deployment, events) {
  const admin = await deployment.operator.createWorkspace();
  const quiet = await admin.createKey('quiet');
  const cursor = await admin.head();
  const batch = Array.from({ length: 1000 }, (_, n) => ({
    status: 'success',
    name: 'report',
    key_name: `partner-${n % 50}`,
  }));
  const batchCount = events / batch.length;
  const withQuiet = batch.with(0, { status: 'success', key_name: 'quiet' });
  await times(batchCount, (index) => admin.record(index % (batchCount / QUIET_EVENTS) === 0 ? withQuiet : batch), 3);
  await deployment.stamped();
  await deployment.sql('vacuum analyze');
  await deployment.sql('checkpoint');

  const resume = async () => {
    const { promise, resolve } = withResolvers();
    const onFrame = (frame) => frame.event === 'replay_complete' && resolve();
    const stream = await quiet.stream({ after_seq: cursor, control: true }, { onFrame });
    await Promise.race([promise, stream.closed]);
    stream.drop();
    return stream.events.length === QUIET_EVENTS;
  };
  return {
    'a write': async () => (await admin.record()).seq > events,
    'a tail': async () => (await admin.page({ last: 100 })).events.length === 100,
    'a history page': async () => (await admin.get('/v1/runs')).body.runs.length === 100,
    "a quiet member's resume": resume,
  };
}

function withResolvers() {
  let resolve;
  const promise = new Promise((settle) => (resolve = settle));
  return { promise, resolve };
}

async function time(operations) {
  const report = { whole: true };
  for (const [name, operation] of Object.entries(operations)) {
    const sample = async () => {
      const startedAt = performance.now();
      if (!(await operation())) report.whole = false;
      return performance.now() - startedAt;
    };
    report[name] = median(await times(SAMPLES, sample, 1));
  }
  return report;
}

export function growth() {
  return withRunfeed((first) =>
    withRunfeed(async (second) => {
      const [few, many] = [await fill(first, SMALL), await fill(second, LARGE)];
      const { small, large } = await alternate({ small: () => time(few), large: () => time(many) });
      return Object.keys(few).map((name) => ({
        title: `With 2 million events: ${name}`,
        unit: 'ms',
        ours: large[name],
        against: '200,000',
        theirs: small[name],
        atMost: 1.5,
        whole: small.whole && large.whole,
      }));
    }),
  );
}
