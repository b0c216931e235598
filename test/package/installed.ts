import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { freePort, scratchDir, waitFor } from '../harness/index.js';
import { checkTypes, env, run } from './npm.js';

const DELIVER = `
import { Runfeed } from 'runfeed/client';
import { emit } from 'runfeed/transaction';
import { trackWorker } from 'runfeed/bullmq';
import { runfeedPlugin } from 'runfeed/fastify';
import { RunfeedModule } from 'runfeed/nest';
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
import { jobRun, trackWorker } from 'runfeed/bullmq';
import { runfeedPlugin } from 'runfeed/fastify';
import { RunfeedModule } from 'runfeed/nest';
import { Worker, type Job } from 'bullmq';
import Fastify from 'fastify';
const runfeed = new Runfeed({ url: '' });
for await (const event of runfeed.subscribe()) {
  if (event.type === 'query.run') event.entry.status satisfies string;
  // @ts-expect-error
  if (event.type === 'app') event.entry;
}
// @ts-expect-error
useFeed(runfeed).state satisfies number;
// @ts-expect-error
({ status: 'fine' }) satisfies Parameters<typeof recordRun>[2];
const app = Fastify();
app.register(runfeedPlugin, { url: '', fields: (request) => ({ thread_id: request.id }) });
app.runfeed satisfies Runfeed;
// @ts-expect-error
app.register(runfeedPlugin, { runfeed, skip: 1 });
RunfeedModule.forRootAsync({ inject: ['url'], useFactory: async (url: string) => ({ url }) });
// @ts-expect-error
RunfeedModule.forRoot({});
const worker = new Worker('jobs', async (job: Job<{ user: string }>) => jobRun(job).waitFor('go'), { connection: {} });
trackWorker(worker, { runfeed, fields: (job) => ({ key_name: job.data.user }) }).concurrency satisfies number;
// @ts-expect-error
trackWorker(worker, { runfeed, fields: (job) => ({ key_name: job.data.other }) });`;

const TYPED_FOR_REQUIRE = `
import { Runfeed } from 'runfeed/client';
void new Runfeed({ url: '' }).record({ status: 'success' });
// @ts-expect-error
void new Runfeed({ url: '' }).record({ status: 'fine' });`;

/** Installs the package from what `prepareSource(folder)` gives, and uses it as a new user would. */
export async function expectInstallToWork(prepareSource) {
  const dir = await scratchDir();
  onTestFinished(dir.remove, 60_000);
  const app = join(dir.path, 'app');
  mkdirSync(app);
  writeFileSync(join(app, 'package.json'), '{"type":"module"}');
  await run(app, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', await prepareSource(dir.path));

  const port = await freePort();
  const dev = spawn(join(app, 'node_modules/.bin/runfeed'), ['dev'], {
    cwd: app,
    env: { ...env, PORT: port },
    detached: true,
  });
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

  await checkTypes(app, 'node16', { 'typed.ts': TYPED, 'required.cts': TYPED_FOR_REQUIRE });
  await checkTypes(app, 'commonjs', { 'classic.ts': TYPED_FOR_REQUIRE });
  expect(await run(app, process.execPath, '-p', "typeof require('runfeed/client').Runfeed")).toBe('function\n');

  const root = join(app, 'node_modules/runfeed');
  const links = Array.from(readFileSync(join(root, 'README.md'), 'utf8').matchAll(/\]\((?!https?:)([^)#]+)/g));
  expect(links).not.toEqual([]);
  expect(links.map(([, path]) => path).filter((path) => !existsSync(join(root, path)))).toEqual([]);
}
