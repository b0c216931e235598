import { spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { waitFor } from './wait.js';

const MAIN = fileURLToPath(new URL('../../dist/apps/cli/src/main.js', import.meta.url));
const SETTING = /^(RUNFEED_.*|DATABASE_URL|REDIS_URL|HOST|PORT|METRICS_PORT)$/;

const running = new Set();
process.on('exit', () => running.forEach((child) => child.kill('SIGKILL')));

/** One run of the built `runfeed` command. Its only settings are those in `env`, whatever the caller's shell holds. */
export class Command {
  /** Standard output and standard error so far, interleaved. */
  output = '';
  /** `{code, signal}`, once the process has ended. */
  exit;
  #child;

  /** `otherMain` is the `main.js` of another build, to run in place of this checkout's. */
  constructor(args, env = {}, otherMain = undefined) {
    this.name = `runfeed ${args.join(' ')}`;
    const inherited = Object.fromEntries(Object.entries(process.env).filter(([name]) => !SETTING.test(name)));
    const child = spawn(process.execPath, [otherMain ?? MAIN, ...args], {
      env: { ...inherited, ...env },
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    for (const pipe of [child.stdout, child.stderr]) {
      pipe.setEncoding('utf8').on('data', (text) => (this.output += text));
    }
    running.add(child);
    child.on('close', (code, signal) => {
      running.delete(child);
      this.exit = { code, signal };
    });
    this.#child = child;
  }

  get pid() {
    return this.#child.pid;
  }

  signal(name) {
    this.#child.kill(name);
  }

  /** Resolves to `{code, signal, output}`. A process that outstays the wait is killed. */
  async finished(timeoutMs = 30_000) {
    try {
      await waitFor(
        () => `${this.name} to end. It printed:\n${this.output}`,
        () => this.exit,
        { timeoutMs },
      );
    } finally {
      this.signal('SIGKILL');
    }
    return { ...this.exit, output: this.output };
  }

  /** Like `waitFor`, but gives up as soon as the process ends, and shows what it printed. */
  until(what, probe, timeoutMs = 60_000) {
    const describe = () => `${what}. ${this.name} printed:\n${this.output}`;
    const probeWhileAlive = () => {
      if (this.exit) throw new Error(`The process ended (${this.exit.signal ?? this.exit.code}) before ${describe()}`);
      return probe();
    };
    return waitFor(describe, probeWhileAlive, { timeoutMs, intervalMs: 50 });
  }
}
