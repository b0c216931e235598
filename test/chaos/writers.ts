import { setTimeout as sleep } from 'node:timers/promises';
import { randomAudience, randomEvent, randomRun } from './vocabulary.js';

/** The mean size of the requests that `#writeRandom` makes. */
const EVENTS_PER_REQUEST = 2.5;

/** Writes as a careful client does: each request has idempotency keys, and is sent again until it is acknowledged. */
export class Writers {
  /** `{mark, envelope}` for every item of every 201, those of overdue attempts too. */
  acknowledged = [];
  #stage;
  #marks = 0;

  constructor(stage) {
    this.#stage = stage;
  }

  /** One loop per client, until `signal` aborts. Resolves when the last request is acknowledged. */
  run(clients, random, eventsPerSecond, signal) {
    const meanPauseMs = (1000 * clients.length * EVENTS_PER_REQUEST) / eventsPerSecond;
    const loop = async (client, own) => {
      while (!signal.aborted) {
        await Promise.all([this.#writeRandom(client, own), sleep(own.next() * 2 * meanPauseMs)]);
      }
    };
    return Promise.all(clients.map((client) => loop(client, random.fork())));
  }

  /** 6 MB, which is more than the kernel holds for a socket that is not read. */
  flood(client) {
    const marks = this.#newMarks(100);
    const body = marks.map((mark) => ({ name: 'flood', data: { mark, text: 'x'.repeat(60_000) } }));
    return this.#write(client, '/v1/events', marks, body, { 'idempotency-key': marks[0] });
  }

  #writeRandom(client, random) {
    const [path, itemFor] = random.chance(0.5) ? ['/v1/runs', randomRun] : ['/v1/events', randomEvent];
    const marks = this.#newMarks(random.chance(0.7) ? 1 : random.int(2, 10));
    const inHeader = random.chance(0.5);
    const items = marks.map((mark) => ({
      ...itemFor(random, mark),
      visible_to: client.key.role === 'admin' ? randomAudience(random) : undefined,
      idempotency_key: inHeader ? undefined : mark,
    }));
    const headers = inHeader ? { 'idempotency-key': marks[0] } : {};
    return this.#write(client, path, marks, items.length === 1 ? items[0] : items, headers);
  }

  async #write(client, path, marks, body, headers) {
    const { status, text } = await this.#stage.request(client, async (routed) => {
      const reply = await routed.post(path, body, headers);
      if (reply.status !== 201) return reply;
      const envelopes = [reply.body].flat();
      this.acknowledged.push(...marks.map((mark, index) => ({ mark, envelope: envelopes[index] })));
      return reply;
    });
    if (status !== 201) throw new Error(`A write was refused with ${status}: ${text}`);
  }

  #newMarks(length) {
    return Array.from({ length }, () => `mark-${++this.#marks}`);
  }
}
