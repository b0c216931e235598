import { defaultClientConditions, defineConfig } from 'vite';

export default defineConfig({
  resolve: { conditions: ['runfeed-source', ...defaultClientConditions] },
  build: { outDir: '../../dist/apps/console', emptyOutDir: true },
});
