import { spawn } from 'node:child_process';
import { waitFor } from '../harness/index.js';

// `buildah run` cannot make the root read-only, so the mounts are made here, in a namespace that ends with the process.
const ENTER = `
  root=$1; shift
  mount --bind -o ro "$root" "$root"
  mount -t proc -o ro proc "$root/proc"
  exec unshare --root="$root" "$@"`;

/** A process in the image, read-only, with the user, folder and environment that the image itself declares. */
export class Container {
  output = '';
  /** `{code, signal}`, once it has ended. */
  exit;
  #child;

  constructor({ root, config }, args, settings = {}, entrypoint = config.Entrypoint) {
    this.name = args[0];
    const [uid, gid = '0'] = (config.User || '0').split(':');
    const identity = [`--wd=${config.WorkingDir}`, `--setuid=${uid}`, `--setgid=${gid}`];
    const declared = Object.fromEntries(config.Env.map((pair) => pair.split(/=(.*)/s, 2)));
    this.#child = spawn('unshare', ['--mount', 'sh', '-ec', ENTER, 'sh', root, ...identity, ...entrypoint, ...args], {
      env: { ...declared, ...settings },
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    for (const pipe of [this.#child.stdout, this.#child.stderr]) {
      pipe.setEncoding('utf8').on('data', (text) => (this.output += text));
    }
    this.#child.on('close', (code, signal) => (this.exit = { code, signal }));
  }

  /** Every step on the way in is an `exec`, so this is the entrypoint's own. */
  get pid() {
    return this.#child.pid;
  }

  until(what, probe) {
    const describe = () => `${what}. ${this.name} printed:\n${this.output}`;
    const probeWhileAlive = async () => {
      const value = await probe();
      if (!value && this.exit) throw new Error(`The process ended before ${describe()}`);
      return value;
    };
    return waitFor(describe, probeWhileAlive, { timeoutMs: 60_000, intervalMs: 50 });
  }

  /** Gives what it printed, and throws unless it exits 0. */
  async succeeded() {
    await waitFor(`${this.name} to end`, () => this.exit, { timeoutMs: 60_000 });
    if (this.exit.code !== 0) throw new Error(`${this.name} ended with ${JSON.stringify(this.exit)}:\n${this.output}`);
    return this.output;
  }

  signal(name) {
    this.#child.kill(name);
  }

  kill() {
    this.signal('SIGKILL');
    return waitFor(`${this.name} to die`, () => this.exit);
  }
}
