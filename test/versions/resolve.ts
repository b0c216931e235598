import { readFileSync } from 'node:fs';
import { join } from 'node:path';

/**
 * A Vite plugin that gives the tests the packed client, and the libraries of the application that `TEST_APP` names.
 * The server's code keeps its own.
 */
export function fromTestApp() {
  const app = process.env.TEST_APP;
  if (!app) return undefined;
  const manifest = join(app, 'package.json');
  const libraries = Object.keys(JSON.parse(readFileSync(manifest, 'utf8')).dependencies);
  return {
    name: 'from-test-app',
    enforce: 'pre',
    resolveId(id, importer, options) {
      if (!importer?.startsWith(join(process.cwd(), 'test/'))) return undefined;
      const name = id.replace(/^#client\b/, '@runfeed/client');
      if (!libraries.some((library) => `${name}/`.startsWith(`${library}/`))) return undefined;
      return this.resolve(name, manifest, options);
    },
  };
}
