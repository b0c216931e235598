import { mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { scratchDir } from '../harness/index.js';
import { useDeployment } from '../harness/vitest.js';
import { checkTypes, pack, run } from './npm.js';

const deployment = useDeployment({ shared: true });
const manifest = JSON.parse(readFileSync('libs/client/package.json', 'utf8'));
const ENTRY_POINTS = Object.keys(manifest.exports)
  .filter((path) => path !== './package.json')
  .map((path) => join(manifest.name, path));

let dir, tarball, app, installed;
beforeAll(async () => {
  dir = await scratchDir();
  tarball = await pack(dir.path, './libs/client');
  app = join(dir.path, 'app');
  mkdirSync(app);
  writeFileSync(join(app, 'package.json'), '{}');
  await run(app, 'npm', 'install', '--offline', '--no-audit', '--no-fund', tarball);
  const folder = join(app, 'node_modules');
  installed = readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .map((name) => ({ name, stats: statSync(join(folder, name)) }))
    .filter(({ name, stats }) => stats.isFile() && name !== '.package-lock.json');

  // The optional peers lie above the application, and zod is not among them.
  for (const peer of [...Object.keys(manifest.peerDependencies), '@types/node', '@types/react']) {
    mkdirSync(join(dir.path, 'node_modules', peer, '..'), { recursive: true });
    symlinkSync(resolve('node_modules', peer), join(dir.path, 'node_modules', peer));
  }
});
afterAll(() => dir?.remove());

test('it installs alone, in under 1 MB', () => {
  expect(installed.filter(({ name }) => !name.startsWith('@runfeed/client/'))).toEqual([]);
  expect(installed.reduce((sum, { stats }) => sum + stats.size, 0)).toBeLessThan(1_000_000);
});

test('no version of an optional peer blocks its install', async () => {
  const other = await scratchDir();
  onTestFinished(other.remove);
  const dependencies = {};
  for (const name of Object.keys(manifest.peerDependencies)) {
    mkdirSync(join(other.path, name), { recursive: true });
    writeFileSync(join(other.path, name, 'package.json'), JSON.stringify({ name, version: '1.0.0-beta.1' }));
    dependencies[name] = `file:${name}`;
  }
  writeFileSync(join(other.path, 'package.json'), JSON.stringify({ dependencies }));
  await run(other.path, 'npm', 'install', '--offline', '--no-audit', '--no-fund', tarball);
  expect(readdirSync(join(other.path, 'node_modules/@runfeed'))).toEqual(['client']);
  const { peerDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
  expect(manifest.peerDependencies).toMatchObject(peerDependencies);
});

test('publint and attw find nothing', async () => {
  expect(await run('.', 'npx', '--no', '--', 'publint', '--strict', tarball)).toContain('All good');
  expect(await run('.', 'npx', '--no', '--', 'attw', '--no-definitely-typed', tarball)).toContain('No problems found');
});

test.each([
  ['await import', '--input-type=module'],
  ['require', '--no-experimental-require-module'],
])('by %s, it records and delivers', async (load, flag) => {
  const { key } = await deployment.operator.createWorkspace();
  const program = `(async () => {
    const { Runfeed } = ${load}('@runfeed/client');
    const runfeed = new Runfeed({ url: '${deployment.services[0].url}', key: '${key.secret}' });
    await runfeed.record({ status: 'success', name: 'packed' });
    for await (const event of runfeed.subscribe({ after_seq: 0, status: 'success' })) return console.log(event.name);
  })()`;
  expect(await run(app, process.execPath, flag, '-e', program)).toBe('packed\n');
});

test('every entry point has the same exports by import and by require', async () => {
  const program = `(async () => {
    for (const name of ${JSON.stringify(ENTRY_POINTS)})
      console.log(JSON.stringify([require(name), await import(name)].map((loaded) => Object.keys(loaded).sort())));
  })()`;
  const lines = (await run(app, process.execPath, '-e', program)).trim().split('\n');
  expect(lines).toHaveLength(ENTRY_POINTS.length);
  for (const [required, imported] of lines.map((line) => JSON.parse(line))) {
    expect(required).not.toEqual([]);
    expect(required).toEqual(imported);
  }
});

test('its types hold in both kinds of project, and are those of the protocol', async () => {
  const plain = './node_modules/@runfeed/client/dist/cjs/protocol';
  const declared = readFileSync(join(app, `${plain}.d.ts`), 'utf8').matchAll(/^export (type|declare const) (\w+)/gm);
  const comparisons = Array.from(declared, ([, kind, name]) => {
    const [ours, theirs] = ['plain', 'original'].map((from) => `${kind === 'type' ? '' : 'typeof '}${from}.${name}`);
    return `((value: ${ours}): ${theirs} => value); ((value: ${theirs}): ${ours} => value);`;
  });
  expect(comparisons.length).toBeGreaterThan(30);
  const same = `import type * as plain from '${plain}.js';
    import type * as original from '${resolve('dist/libs/protocol/src/index.js')}';
    ${comparisons.join('\n')}`;
  const usage = `import { Runfeed } from '@runfeed/client';
    import { useRuns } from '@runfeed/client/react';
    const runfeed = new Runfeed({ url: '' });
    void runfeed.runs().then(({ runs }) => runs[0].started_at satisfies string);
    // @ts-expect-error
    void runfeed.record({ status: 'fine' });
    // @ts-expect-error
    useRuns(runfeed, {}).runs[0].status satisfies number;`;
  await checkTypes(app, 'node16', { 'same.mts': same, 'usage.mts': usage, 'usage.cts': usage });
});
