// Installs the packed client into each application of this folder, and runs the tests of the integrations there.
// Usage: npm run check:versions -- [oldest | newest] [Vitest's arguments]
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { cacheDir } from '../../libs/private-servers/src/programs/cache.js';
import { fromCondaForge } from '../../libs/private-servers/src/programs/conda.js';
import { obtain } from '../../libs/private-servers/src/programs/obtain.js';
import { versionOf } from '../../libs/private-servers/src/run.js';
import { scratchDir } from '../harness/index.js';
import { pack, run } from '../package/npm.js';

const NODE_22 = {
  name: 'Node 22',
  installed: [process.execPath],
  cacheEntry: join(cacheDir(), 'node-22'),
  cachedAs: 'bin/node',
  sources: fromCondaForge('nodejs=22'),
  works: async (path) => Number(/^v(\d+)/.exec(await versionOf(path))?.[1]) >= 22,
  remedy: 'Run this with Node 22 or later, or put micromamba on PATH to fetch it with.',
};

/** AI SDK 7 needs Node 22. */
const NODE_OF = { oldest: async () => process.execPath, newest: () => obtain(NODE_22) };

const args = process.argv.slice(2);
const names = args[0] in NODE_OF ? [args.shift()] : Object.keys(NODE_OF);
const dir = await scratchDir();
try {
  const tarball = await pack(dir.path, './libs/client');
  for (const name of names) {
    const app = join(dir.path, name);
    cpSync(join('test/versions', name), app, { recursive: true });
    const install = run(
      app,
      'npm',
      'install',
      '--prefer-offline',
      '--no-audit',
      '--no-fund',
      '--ignore-scripts',
      tarball,
    );
    const [node] = await Promise.all([NODE_OF[name](), install]);
    console.log(`The ${name} versions, on Node ${await versionOf(node)}`, await run(app, 'npm', 'list'));
    const vitest = ['node_modules/vitest/vitest.mjs', 'run', '--config', 'test/versions/suite.config.ts', ...args];
    const child = spawn(node, vitest, { stdio: 'inherit', env: { ...process.env, NODE_ENV: 'test', TEST_APP: app } });
    const [code] = await once(child, 'exit');
    if (code !== 0) process.exitCode = 1;
  }
} finally {
  await dir.remove();
}
