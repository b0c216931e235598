// Watches `runfeed migrate` by its progress lines, to cut it off and to say where the time went.
import { expect } from 'vitest';
import { Command, waitFor } from '../harness/index.js';

const PATIENTLY = { timeoutMs: 1_200_000 };

/** Each part of a migration, and the line that shows that it has begun. That line follows the part's first batch. */
const PARTS = [
  ['starting and changing tables', /^/],
  ['converting', /^Converting/m],
  ['building indexes', /^Building indexes/m],
  ['indexing runs', /^Indexing runs/m],
];

/** One run of this build's `runfeed migrate`. */
export class Migration {
  /** The seconds that it spent in each of `PARTS`. */
  seconds = PARTS.map(() => 0);
  #command;
  #lookedAt = performance.now();

  constructor(databaseUrl) {
    this.#command = new Command(['migrate'], { DATABASE_URL: databaseUrl });
  }

  /** The number of converted runs in each progress line so far. */
  get convertedRuns() {
    const lines = [...this.#command.output.matchAll(/^Converting runs: ([\d,]+) of about/gm)];
    return lines.map(([, done]) => Number(done.replaceAll(',', '')));
  }

  async killAt(runs) {
    await this.#watch(() => this.convertedRuns.at(-1) >= runs);
    this.#command.signal('SIGKILL');
    expect(await this.#command.finished()).toMatchObject({ signal: 'SIGKILL' });
  }

  async finish() {
    await this.#watch();
    const { code, output } = await this.#command.finished();
    expect(code, output).toBe(0);
  }

  #watch(isFarEnough = () => false) {
    const look = () => {
      const [now, part] = [performance.now(), PARTS.findLastIndex(([, line]) => line.test(this.#command.output))];
      this.seconds[part] += (now - this.#lookedAt) / 1000;
      this.#lookedAt = now;
      return this.#command.exit ?? isFarEnough();
    };
    return waitFor(() => `runfeed migrate. It printed:\n${this.#command.output}`, look, PATIENTLY);
  }
}

const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

export function describeDowntime(attempts, runs) {
  const seconds = PARTS.map((_, part) => sum(attempts.map((attempt) => attempt.seconds[part])));
  const parts = PARTS.map(([name], part) => `${name} ${seconds[part].toFixed(1)} s`);
  const perMillion = (sum(seconds) * 1e6) / runs;
  return (
    `Downtime: ${perMillion.toFixed(0)} s for each million runs. ${attempts.length} attempts at ${runs} runs took ` +
    `${sum(seconds).toFixed(1)} s: ${parts.join(', ')}`
  );
}
