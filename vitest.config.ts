import { defaultClientConditions, defaultServerConditions } from 'vite';
import { defineConfig } from 'vitest/config';
import { SlowFirstSequencer } from './test/harness/sequencer.js';

export default defineConfig({
  // `#protocol` and its kin resolve to their source. End-to-end tests run the built `dist` instead.
  resolve: { conditions: ['runfeed-source', ...defaultClientConditions] },
  // Packages that Node loads itself must not be resolved to their bundler-only `module` builds.
  ssr: { resolve: { conditions: ['runfeed-source', ...defaultServerConditions.filter((name) => name !== 'module')] } },
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: ['test/harness/global-setup.ts'],
    // Tests spend much of their time waiting, so it takes four to keep two cores busy.
    maxWorkers: 4,
    // A worker keeps its modules between files, because loading them again for each file costs a tenth of the suite's time.
    isolate: false,
    sequence: { sequencer: SlowFirstSequencer },
    testTimeout: 180_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 60_000 } },
  },
});
