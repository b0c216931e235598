import { join } from 'node:path';
import { test } from 'vitest';
import { expectInstallToWork, run } from './installed.js';

async function pack(dir) {
  const name = await run('.', 'npm', 'pack', '--silent', '--ignore-scripts', '--pack-destination', dir);
  return join(dir, name.trim().split('\n').at(-1));
}

test('installed from npm pack, it runs, delivers an event and has its types', { timeout: 420_000 }, () =>
  expectInstallToWork(pack),
);
