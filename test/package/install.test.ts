import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { freePort, scratchDir, waitFor } from '../harness/index.js';

/** A user's shell: none of the tests' servers, and nothing that `npm test` has set. */
const env = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(DATABASE_URL|REDIS_URL|NODE_ENV|npm_(package|lifecycle|config_(local_)?prefix))/.test(name),
  ),
);

async function run(cwd, command, ...args) {
  const { stdout } = await promisify(execFile)(command, args, { cwd, env, maxBuffer: 2 ** 26 }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout;
}

const SOURCES = {
  async 'npm pack'(dir) {
    const name = await run('.', 'npm', 'pack', '--silent', '--ignore-scripts', '--pack-destination', dir);
    return join(dir, name.trim().split('\n').at(-1));
  },
  /** A repository of the working tree, so that what is not yet committed is tested too. */
  async 'a git URL'(dir) {
    const repository = join(dir, 'repository');
    for (const name of [
      'apps',
      'libs',
      'docs',
      '.gitignore',
      'package.json',
      'package-lock.json',
      'tsconfig.json',
      'tsconfig.build.json',
      'nest-cli.json',
    ]) {
      cpSync(name, join(repository, name), { recursive: true });
    }
    await run(repository, 'git', 'init', '--quiet');
    await run(repository, 'git', 'add', '.');
    await run(
      repository,
      'git',
      '-c',
      'user.name=test',
      '-c',
      'user.email=test@example.invalid',
      '-c',
      'commit.gpgsign=false',
      'commit',
      '-qm',
      'Test',
    );
    return `git+file://${repository}`;
  },
};

const DELIVER = `
import { Runfeed } from 'runfeed/client';
import { emit } from 'runfeed/transaction';
const runfeed = new Runfeed({ url: process.argv[2], key: process.argv[3] });
const feed = runfeed.subscribe({ after_seq: 0 });
await runfeed.record({ status: 'success', name: 'installed' });
for await (const event of feed) {
  console.log(event.name, typeof emit, import.meta.resolve('runfeed/react').endsWith('.js'));
  break;
}`;

/** Each expected error shows that a type is real, and not `any`. */
const TYPED = `
import { Runfeed } from 'runfeed/client';
import { useFeed } from 'runfeed/react';
import { recordRun } from 'runfeed/transaction';
const runfeed = new Runfeed({ url: '' });
for await (const event of runfeed.subscribe()) {
  if (event.type === 'query.run') event.entry.status satisfies string;
  // @ts-expect-error
  if (event.type === 'app') event.entry;
}
// @ts-expect-error
useFeed(runfeed).state satisfies number;
// @ts-expect-error
({ status: 'fine' }) satisfies Parameters<typeof recordRun>[2];`;

test.for(Object.keys(SOURCES))(
  'installed from %s, it runs, delivers an event and has its types',
  { timeout: 420_000 },
  async (source) => {
    const dir = await scratchDir();
    onTestFinished(dir.remove, 60_000);
    const app = join(dir.path, 'app');
    mkdirSync(app);
    writeFileSync(join(app, 'package.json'), '{"type":"module"}');
    await run(app, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', await SOURCES[source](dir.path));

    const port = await freePort();
    const dev = spawn('npx', ['--no', 'runfeed', 'dev'], { cwd: app, env: { ...env, PORT: port }, detached: true });
    const closed = once(dev, 'close');
    let output = '';
    for (const pipe of [dev.stdout, dev.stderr]) pipe.on('data', (text) => (output += text));
    try {
      const banner = () => /Admin key of demo +(\S+)/.exec(output);
      const [, key] = await waitFor(() => `the keys in:\n${output}`, banner, { timeoutMs: 90_000 });
      const url = `http://127.0.0.1:${port}`;
      writeFileSync(join(app, 'deliver.js'), DELIVER);
      expect(await run(app, process.execPath, 'deliver.js', url, key)).toBe('installed function true\n');
      const [script] = /\/assets\/[\w-]+\.js/.exec(await (await fetch(url)).text());
      expect((await fetch(url + script)).status).toBe(200);
    } finally {
      if (dev.exitCode === null) process.kill(-dev.pid, 'SIGINT');
      await closed;
    }

    writeFileSync(join(app, 'typed.ts'), TYPED);
    const options = ['--noEmit', '--strict', '--skipLibCheck', '--module', 'nodenext', '--target', 'es2022'];
    await run(app, process.execPath, resolve('node_modules/typescript/bin/tsc'), ...options, 'typed.ts');
  },
);
