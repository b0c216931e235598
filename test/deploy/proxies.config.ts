import { defineConfig } from 'vitest/config';
import base from '../../vitest.config.js';

/** `npm run check:proxies`: too long for `npm test`, and in need of nginx and Traefik. */
export default defineConfig({
  ...base,
  test: { ...base.test, include: ['test/deploy/{proxies,rolling}.check.ts'], maxWorkers: 1, reporters: ['verbose'] },
});
