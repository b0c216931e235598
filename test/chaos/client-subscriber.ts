import { Runfeed } from '../../libs/client/src/index.js';
import { waitFor } from '../harness/index.js';

/** `runfeed/client` as a subscriber. Its `fetch` plays a load balancer, and a network that can be cut. */
export class ClientSubscriber {
  events = [];
  connections = 0;
  refusal;
  #subscription;
  #following;
  #link;
  #pause;
  #unpause;

  constructor(client, query, gateways) {
    const [{ url }] = gateways;
    let attempt = 0;
    const balance = async (target, init) => {
      const link = (this.#link = new AbortController());
      init.signal.addEventListener('abort', () => link.abort());
      const gateway = gateways[attempt++ % gateways.length];
      const response = await fetch(target.replace(url, gateway.url), { ...init, signal: link.signal });
      if (response.ok) this.connections++;
      return response;
    };
    const workspace = client.workspace === '_system' ? undefined : client.workspace;
    this.#subscription = new Runfeed({ url, key: client.key.secret, workspace, fetch: balance }).subscribe(query);
    this.#following = this.#follow().catch((error) => {
      this.refusal = {
        status: error.status,
        code: error.code,
        detail: error.message,
        kept_through_seq: error.kept_through_seq,
      };
    });
  }

  get cursor() {
    return this.#subscription.cursor;
  }

  drop() {
    this.#link?.abort();
  }

  /** Holds up the body of the loop, as a slow consumer does. */
  pause() {
    this.#pause ??= new Promise((resolve) => (this.#unpause = resolve));
  }

  resume() {
    this.#unpause?.();
    this.#pause = undefined;
  }

  async close() {
    this.#subscription.close();
    this.resume();
    await this.#following;
  }

  reach(cursor) {
    return waitFor(`cursor ${cursor}`, () => this.cursor >= cursor);
  }

  async #follow() {
    for await (const event of this.#subscription) {
      this.events.push(event);
      await this.#pause;
    }
  }
}
