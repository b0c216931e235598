import { freePort } from './ports.js';
import { Command } from './command.js';
import { exchange } from './http.js';

/** One role (`core`, `relay`, `gateway`, `worker` or `serve`) as a process that keeps its ports across restarts. */
export class Service {
  #env;
  #otherMain;
  #commands = [];

  constructor(role, env, otherMain = undefined) {
    this.role = role;
    // Node parses the machine's extra certificates at each start. A service needs none, as it talks only to the tests' servers.
    this.#env = { NODE_EXTRA_CA_CERTS: undefined, ...env };
    this.#otherMain = otherMain;
  }

  get url() {
    return `http://${this.#env.HOST ?? '127.0.0.1'}:${this.#env.PORT}`;
  }

  get pid() {
    return this.#command.pid;
  }

  /** What it has printed, over all restarts. */
  get logs() {
    return this.#commands.map((command) => command.output).join('');
  }

  /** `{code, signal}`, if its latest start has ended. */
  get exit() {
    return this.#command.exit;
  }

  get #command() {
    return this.#commands.at(-1);
  }

  /** Resolves once `/readyz` answers 200. `env` changes settings from this start on. */
  async start(env = {}) {
    this.#env = { ...this.#env, ...env };
    this.#commands.push(new Command([this.role], this.#env, this.#otherMain));
    try {
      await this.#command.until('/readyz to answer 200', () => this.isReady());
    } catch (error) {
      // Another test may draw the same free port before this process binds it. Nobody knows the first ports yet.
      if (this.#commands.length > 1 || !this.logs.includes('Set it to a free port')) throw error;
      return this.start({ PORT: await freePort(), METRICS_PORT: await freePort() });
    }
    return this;
  }

  async isReady() {
    try {
      return (await exchange(`${this.url}/readyz`, { signal: AbortSignal.timeout(2000) })).status === 200;
    } catch {
      return false;
    }
  }

  signal(name) {
    this.#command.signal(name);
  }

  /** Resolves to `{code, signal, output}`. */
  stop(signal = 'SIGTERM') {
    this.signal(signal);
    return this.#command.finished();
  }

  kill() {
    return this.stop('SIGKILL');
  }

  async restart(env = {}) {
    await this.kill();
    return this.start(env);
  }

  /** The sum of the samples called `name` that carry all of `labels`; 0 if there is none. */
  async metric(name, labels = {}) {
    const { text } = await exchange(`http://127.0.0.1:${this.#env.METRICS_PORT}/metrics`);
    const wanted = Object.entries(labels).map(([label, value]) => `${label}=${JSON.stringify(value)}`);
    return text
      .split('\n')
      .filter((line) => line.split(/[{ ]/)[0] === name && wanted.every((pair) => line.includes(pair)))
      .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
  }
}
