import { waitFor } from '../../harness/index.js';
import { PATIENCE } from '../stage.js';

const MIB = 2 ** 20;

/** `kept` is the heap and its buffers after a collection. `resident` also shows native leaks, but is noisier. */
const MAX_GROWTH_MIB = { kept: 1, resident: 10 };

export const PROBED = { NODE_OPTIONS: `--expose-gc --import ${new URL('memory-probe.mjs', import.meta.url).href}` };

/** In MiB, of a service that was started with `PROBED`. */
export async function sampleMemory(service) {
  const start = service.logs.length;
  service.signal('SIGUSR2');
  const [, json] = await waitFor('a sample', () => /^memory (.*)\n/m.exec(service.logs.slice(start)), PATIENCE);
  const { heapUsed, external, rss } = JSON.parse(json);
  return { kept: (heapUsed + external) / MIB, resident: rss / MIB };
}

/** The first third of the samples is warm-up. Memory is flat if the median of the last is close to the middle one's. */
export function judgeMemory(samples) {
  const third = Math.floor(samples.length / 3);
  return Object.entries(MAX_GROWTH_MIB).map(([name, limit]) => {
    const values = samples.map((sample) => sample[name]);
    const [middle, last] = [values.slice(-2 * third, -third), values.slice(-third)].map(median);
    const summary = `${name}: ${middle.toFixed(2)} MiB, then ${last.toFixed(2)} MiB; it may grow by ${limit} MiB`;
    return { flat: last - middle <= limit, summary };
  });
}

function median(values) {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}
