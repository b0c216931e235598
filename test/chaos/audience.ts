import { Client, waitFor } from '../harness/index.js';
import { PATIENCE } from './stage.js';
import { STREAM_KINDS } from './subscriber-kinds.js';
import { randomFilter } from './vocabulary.js';

/** All the subscribers of a run. */
export class Audience {
  /** `{label, key, workspace, filter, after, revoked, expired, isStream, feed}`. Without a `workspace` it follows them all. */
  readers = [];
  #stage;
  #kinds;
  #guests = 0;
  #watcher = setInterval(() => this.#replaceExpired(), 100);

  constructor(stage, kinds) {
    this.#kinds = kinds;
    this.#stage = stage;
  }

  get active() {
    return this.readers.filter((reader) => !reader.revoked && !reader.expired);
  }

  join(client, random, { filter = randomFilter(random), after = 0, streamsOnly = false } = {}) {
    const workspace = client.workspace === '_system' ? undefined : client.workspace;
    const kinds = workspace && !streamsOnly ? this.#kinds : STREAM_KINDS;
    const kind = kinds[this.readers.length % kinds.length];
    const gateways = random.some(this.#stage.deployment.all('gateway'), 2, 2);
    const feed = kind.open({ client, query: { ...filter, after_seq: after }, stage: this.#stage, gateways, random });
    const label = `${kind.name} of ${client.name} on ${workspace ?? 'all'} after ${after}, ${JSON.stringify(filter)}`;
    const rejoin = (from) => this.join(client, random, { filter, after: from, streamsOnly: true });
    const isStream = STREAM_KINDS.includes(kind);
    const reader = {
      label,
      key: client.key,
      workspace,
      filter,
      after,
      revoked: false,
      expired: false,
      isStream,
      rejoin,
      feed,
    };
    this.readers.push(reader);
    return reader;
  }

  /** A stream that is told that its cursor was lost is done. Another takes its place, from the last event that survived. */
  #replaceExpired() {
    for (const reader of this.readers) {
      const { status, kept_through_seq } = reader.feed.refusal ?? {};
      if (!reader.isStream || reader.expired || status !== 410) continue;
      reader.expired = true;
      if (!reader.revoked) reader.rejoin(kept_through_seq);
    }
  }

  /** Subscribes with a new key of `admin`'s workspace, from anywhere in its log. */
  async invite(admin, random) {
    const role = random.pick(['member', 'admin']);
    const depth = random.next() ** 3;
    // The secret of a key whose reply was lost is gone, so each attempt takes a new name.
    const create = (client) => client.post('/v1/keys', { name: `guest-${++this.#guests}`, role });
    const { body: key } = expectStatus(await this.#stage.request(admin, create), 201);
    const { deployment } = this.#stage;
    const pick = `select seq from runfeed.events where workspace_id = $1 order by seq desc
      offset (select floor(count(*) * $2::float8) from runfeed.events where workspace_id = $1) limit 1`;
    const [{ seq }] = await waitFor(
      'PostgreSQL',
      () => deployment.sql(pick, [admin.workspace, depth]).catch(() => {}),
      PATIENCE,
    );
    return this.join(new Client(key, {}), random, { filter: {}, after: Number(seq) });
  }

  async revoke(admin, reader) {
    reader.revoked = true;
    // 404 follows an attempt that committed but lost its reply. The checker insists on the event in the log.
    expectStatus(await this.#stage.request(admin, (client) => client.delete(`/v1/keys/${reader.key.name}`)), 204, 404);
  }

  /** Waits for every reader to reach the head of its log or to be refused, and gives those that do neither. */
  async settle(headOf) {
    const pending = () => {
      this.#replaceExpired();
      return this.readers.filter(
        ({ feed, revoked, workspace }) => !feed.refusal && (revoked || !(feed.cursor >= headOf(workspace))),
      );
    };
    await waitFor('the readers', () => pending().length === 0, PATIENCE).catch(() => {});
    return pending();
  }

  close() {
    clearInterval(this.#watcher);
    return Promise.all(this.readers.map((reader) => reader.feed.close()));
  }
}

function expectStatus(reply, ...statuses) {
  if (statuses.includes(reply.status)) return reply;
  throw new Error(`Expected ${statuses.join(' or ')}, got ${reply.status}: ${reply.text}`);
}
