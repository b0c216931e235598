// An application that shares the database, and goes on writing in its own transactions while Runfeed is upgraded.
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { sql } from '../harness/index.js';
import { eventually } from './site.js';

const PAUSE_MS = 20;

/** Every documented form of the two functions. */
const CALLS = ['text', 'json', 'jsonb'].flatMap((type) => [
  { text: `select runfeed.emit($1, $2::${type})`, fields: {} },
  { text: `select runfeed.record_run($1, $2::${type})`, fields: { status: 'success' } },
]);

export class Application {
  /** The name of each event and run that it has written, in order. */
  names = [];
  slowestMs = 0;
  #errors = [];
  #writing;
  #isStopped = false;

  /** Its user has no right but those of `runfeed_writer`. */
  static async start(site, workspace) {
    const [username, password] = [`app_${randomBytes(6).toString('hex')}`, randomBytes(12).toString('hex')];
    await site.sql(`create role ${username} login password '${password}' in role runfeed_writer`);
    const url = Object.assign(new URL(site.deployment.databaseUrl), { username, password }).href;
    const application = new Application();
    application.#writing = application.#write(url, workspace);
    site.cleanup.add(() => application.stop());
    await application.writesAgain();
    return application;
  }

  /** Waits until it has made each kind of call once more. No call so far may have failed. */
  async writesAgain() {
    const wanted = this.names.length + CALLS.length + 1;
    await eventually("the application's calls", () => this.names.length >= wanted || this.#errors.length > 0);
    expect(this.#errors).toEqual([]);
  }

  async stop() {
    this.#isStopped = true;
    await this.#writing;
  }

  async expectAllLogged(admin) {
    expect(this.#errors).toEqual([]);
    await eventually('its last write', async () => (await admin.readLog({ name: this.names.at(-1) })).length > 0);
    expect((await admin.readLog({ after_seq: 2, type: '*' })).map(({ name }) => name)).toEqual(this.names);
  }

  async #write(url, workspace) {
    for (let n = 0; !this.#isStopped; n++) {
      const [{ text, fields }, name, startedAt] = [CALLS[n % CALLS.length], `call-${n}`, performance.now()];
      await sql(url, text, [workspace, JSON.stringify({ name, ...fields })]).then(
        () => this.names.push(name),
        (error) => this.#errors.push(`${text}: ${error.message}`),
      );
      this.slowestMs = Math.max(this.slowestMs, Math.round(performance.now() - startedAt));
      await sleep(PAUSE_MS);
    }
  }
}
