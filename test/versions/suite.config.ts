import { defineConfig } from 'vitest/config';
import base from '../../vitest.config.js';
import { fromTestApp } from './resolve.js';

export default defineConfig({
  ...base,
  plugins: [fromTestApp()],
  test: {
    ...base.test,
    include: ['test/integrations/*.test.ts', 'test/client/browser.test.ts', 'test/versions/*.app.ts'],
    maxWorkers: 2,
  },
});
