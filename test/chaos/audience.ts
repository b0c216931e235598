import { Client, waitFor } from '../harness/index.js';
import { PATIENCE } from './stage.js';
import { STREAM_KINDS } from './subscriber-kinds.js';
import { randomFilter } from './vocabulary.js';

/** All the subscribers of a run. */
export class Audience {
  /** `{label, key, workspace, filter, after, revoked, feed}`. Without a `workspace` it follows them all. */
  readers = [];
  #stage;
  #kinds;
  #guests = 0;

  constructor(stage, kinds) {
    this.#kinds = kinds;
    this.#stage = stage;
  }

  get active() {
    return this.readers.filter((reader) => !reader.revoked);
  }

  join(client, random, { filter = randomFilter(random), after = 0, streamsOnly = false } = {}) {
    const workspace = client.workspace === '_system' ? undefined : client.workspace;
    const kinds = workspace && !streamsOnly ? this.#kinds : STREAM_KINDS;
    const kind = kinds[this.readers.length % kinds.length];
    const gateways = random.some(this.#stage.deployment.all('gateway'), 2, 2);
    const feed = kind.open({ client, query: { ...filter, after_seq: after }, stage: this.#stage, gateways, random });
    const label = `${kind.name} of ${client.name} on ${workspace ?? 'all'} after ${after}, ${JSON.stringify(filter)}`;
    const reader = { label, key: client.key, workspace, filter, after, revoked: false, feed };
    this.readers.push(reader);
    return reader;
  }

  /** Subscribes with a new key of `admin`'s workspace, from anywhere in its log. */
  async invite(admin, random) {
    const role = random.pick(['member', 'admin']);
    const depth = random.next() ** 3;
    // The secret of a key whose reply was lost is gone, so each attempt takes a new name.
    const create = (client) => client.post('/v1/keys', { name: `guest-${++this.#guests}`, role });
    const { body: key } = expectStatus(await this.#stage.request(admin, create), 201);
    const readHead = (client) => client.get('/v1/events', { limit: 0 });
    const { body: page } = expectStatus(await this.#stage.request(admin, readHead), 200);
    return this.join(new Client(key, {}), random, { filter: {}, after: Math.round(page.head_seq * (1 - depth)) });
  }

  async revoke(admin, reader) {
    reader.revoked = true;
    // 404 follows an attempt that committed but lost its reply. The checker insists on the event in the log.
    expectStatus(await this.#stage.request(admin, (client) => client.delete(`/v1/keys/${reader.key.name}`)), 204, 404);
  }

  /** Waits for every reader to reach the head of its log or to be refused, and gives those that do neither. */
  async settle(headOf) {
    const pending = () =>
      this.readers.filter(
        ({ feed, revoked, workspace }) => !feed.refusal && (revoked || !(feed.cursor >= headOf(workspace))),
      );
    await waitFor('the readers', () => pending().length === 0, PATIENCE).catch(() => {});
    return pending();
  }

  close() {
    return Promise.all(this.readers.map((reader) => reader.feed.close()));
  }
}

function expectStatus(reply, ...statuses) {
  if (statuses.includes(reply.status)) return reply;
  throw new Error(`Expected ${statuses.join(' or ')}, got ${reply.status}: ${reply.text}`);
}
