import { spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { waitFor } from '../harness/index.js';

const MAIN = fileURLToPath(new URL('../../dist/apps/cli/src/main.js', import.meta.url));

const quote = (word) => `'${word.replaceAll("'", `'\\''`)}'`;

/** `script` runs a command on a pseudo-terminal. Its BSD and util-linux versions take different arguments. */
function onTerminal(words) {
  if (process.platform === 'darwin') return ['script', '-q', '/dev/null', ...words];
  return ['script', '-qec', words.map(quote).join(' '), '/dev/null'];
}

/** Starts the built command as `client`'s key, against `url`, with its two outputs kept apart. */
export function start(url, client, args, { input = '', terminal = false, env = {} } = {}) {
  const words = [process.execPath, MAIN, ...args];
  const [file, ...rest] = terminal ? onTerminal(words) : words;
  const child = spawn(file, rest, {
    env: { PATH: process.env.PATH, TERM: 'xterm', RUNFEED_URL: url, RUNFEED_KEY: client.key.secret, ...env },
    stdio: [terminal ? 'ignore' : 'pipe', 'pipe', 'pipe'],
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  child.stdin?.end(input);
  const run = { child, stdout: '', stderr: '', code: undefined };
  for (const pipe of ['stdout', 'stderr']) child[pipe].setEncoding('utf8').on('data', (text) => (run[pipe] += text));
  child.on('close', (code, signal) => (run.code = code ?? signal));
  const until = (probe) => waitFor(() => `runfeed ${args.join(' ')}:\n${run.stdout}${run.stderr}`, probe);
  return Object.assign(run, {
    until,
    items: () =>
      run.stdout
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
    async finished() {
      await until(() => run.code !== undefined);
      return run;
    },
  });
}
