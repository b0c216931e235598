import { test } from 'vitest';
import { expectInstallToWork } from './installed.js';
import { pack } from './npm.js';

test('installed from npm pack, it runs, delivers an event and has its types', { timeout: 420_000 }, () =>
  expectInstallToWork((dir) => pack(dir, '--ignore-scripts')),
);
