import { defineConfig } from 'vitest/config';
import base from '../vitest.config.js';

/** The `*.check.ts` files, which are too long for `npm test`. */
export default defineConfig({
  ...base,
  test: { ...base.test, include: ['test/**/*.check.ts'], maxWorkers: 1, reporters: ['verbose'] },
});
