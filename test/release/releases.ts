import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { cacheDir, fillCache } from '../../libs/private-servers/src/programs/cache.js';
import { run } from '../../libs/private-servers/src/run.js';

/** Every release that this build must be able to upgrade, by the version of the format that it stores. */
export const RELEASES = [
  { format: 1, commit: '60d06146ee1b47359411e2035c17d30bc79ceb53' },
  { format: 2, commit: '242fc635f11e113a2e2d67b70aeb58a6a16a1898' },
];

const REPOSITORY = fileURLToPath(new URL('../..', import.meta.url));
const MAIN = 'dist/apps/cli/src/main.js';
const CLIENT = 'dist/libs/client/src/index.js';

/** Builds a commit with its own locked dependencies, once, and gives the paths of its command and its client. */
export async function buildRelease(commit) {
  const entry = join(cacheDir(), `release-${commit}`);
  const isBuilt = async (folder) => existsSync(join(folder, MAIN));
  if (!(await isBuilt(entry))) {
    await requireCommit(commit);
    process.stderr.write(`Building the release ${commit} into ${entry} (once)...\n`);
    await fillCache(entry, (folder) => build(commit, folder), isBuilt);
  }
  return { main: join(entry, MAIN), client: join(entry, CLIENT) };
}

async function requireCommit(commit) {
  try {
    await run('git', ['cat-file', '-e', `${commit}^{commit}`], { cwd: REPOSITORY });
  } catch (cause) {
    throw new Error(
      `The released commit ${commit} is not in this checkout, and the check builds it from git history. ` +
        'In a shallow clone, run "git fetch --unshallow" first.',
      { cause },
    );
  }
}

async function build(commit, folder) {
  const archive = join(folder, 'source.tar');
  await run('git', ['archive', '--output', archive, commit], { cwd: REPOSITORY });
  await run('tar', ['-xf', archive], { cwd: folder });
  await rm(archive);
  // Vitest sets NODE_ENV to "test", and the package's "prepare" script is what builds it.
  const env = { ...process.env, NODE_ENV: 'production' };
  await run('npm', ['ci', '--include=dev', '--no-audit', '--no-fund'], { cwd: folder, env });
}
