import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'vitest';
import { expectInstallToWork } from './installed.js';
import { run } from './npm.js';

/** A repository of the working tree, so that what is not yet committed is tested too. */
async function commit(dir) {
  const repository = join(dir, 'repository');
  for (const name of [
    'apps',
    'libs',
    'docs',
    'README.md',
    'CHANGELOG.md',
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
}

test('installed from a git URL, it runs, delivers an event and has its types', { timeout: 420_000 }, () =>
  expectInstallToWork(commit),
);
