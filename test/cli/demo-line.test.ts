import { execFile } from 'node:child_process';
import { cp, mkdir, readdir, readFile, symlink } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { Client, Command, freePort, scratchDir } from '../harness/index.js';
import { useDeployment } from '../harness/vitest.js';

const deployment = useDeployment({ roles: [], ownRedis: true });

test("dev's demo line runs this build from any folder, whatever its path holds", async () => {
  const dir = await scratchDir();
  onTestFinished(dir.remove);
  const [build, elsewhere] = [`Ann's "own" $HOME \`id\` & more`, 'elsewhere'].map((name) => join(dir.path, name));
  for (const part of ['package.json', 'dist/apps', 'dist/libs']) await cp(part, join(build, part), { recursive: true });
  await symlink(resolve('node_modules'), join(build, 'node_modules'));
  await mkdir(elsewhere);

  const { DATABASE_URL, REDIS_URL } = deployment.env;
  const env = { DATABASE_URL, REDIS_URL, RUNFEED_DATA_DIR: join(dir.path, 'data'), PORT: await freePort() };
  const dev = new Command(['dev'], env, join(build, 'dist/apps/cli/src/main.js'));
  onTestFinished(() => (dev.signal('SIGKILL'), dev.finished()));
  const [line, secret] = await dev.until('the demo line', () => /RUNFEED_KEY=(\S+) .* demo .*(?=\n)/.exec(dev.output));

  // With an empty PATH, the shell can find no program by its name.
  const shell = { cwd: elsewhere, env: { PATH: elsewhere } };
  await promisify(execFile)('/bin/sh', ['-c', `${line} --count 3`], shell);
  const runs = await new Client({ secret }, { core: `http://127.0.0.1:${env.PORT}` }).list('runs');
  expect(runs.length).toBeGreaterThanOrEqual(3);
});

test("nothing tells a user to fetch a package by Runfeed's name, which is not published", async () => {
  const fetches = /\b(npx|bunx|dlx|npm (exec|x|install|i|add)|(pnpm|yarn|bun) add)( +-\S+)* +@?runfeed\b/;
  const files = ['README.md', 'CHANGELOG.md', 'package.json'];
  for (const folder of ['.ci', 'apps', 'docker', 'docs', 'k8s', 'libs']) {
    const entries = await readdir(folder, { recursive: true, withFileTypes: true });
    files.push(...entries.filter((entry) => entry.isFile()).map(({ parentPath, name }) => join(parentPath, name)));
  }
  const texts = [];
  for (const file of files) texts.push([file, await readFile(file, 'utf8')]);
  expect(texts.filter(([, text]) => fetches.test(text)).map(([file]) => file)).toEqual([]);
});
