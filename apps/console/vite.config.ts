import { defaultClientConditions, defineConfig } from 'vite';

export default defineConfig({
  resolve: { conditions: ['runfeed-source', ...defaultClientConditions] },
  build: {
    outDir: '../../dist/apps/console',
    emptyOutDir: true,
    // The API reference is one large chunk, which only its own view loads.
    chunkSizeWarningLimit: 2000,
    // TanStack Query marks its files "use client", which matters only to a page that is rendered on a server.
    rolldownOptions: { checks: { moduleLevelDirective: false } },
  },
});
