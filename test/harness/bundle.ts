import { readdirSync, readFileSync } from 'node:fs';

const CHUNKS = new URL('../../dist/apps/cli/chunks/', import.meta.url);

/** Every module in the chunks of the built command: its `path` from the repository's root, its `code` and its chunk's `url`. */
export function bundledModules() {
  const chunks = readdirSync(CHUNKS).filter((name) => name.endsWith('.js'));
  return chunks.flatMap((name) => {
    const url = new URL(name, CHUNKS);
    const [, ...parts] = readFileSync(url, 'utf8').split(/^(?=\/\/ (?:dist|node_modules)\/)/m);
    return parts.map((code) => ({ path: code.slice('// '.length, code.indexOf('\n')), code, url: url.href }));
  });
}
