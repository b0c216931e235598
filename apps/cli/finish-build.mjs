// The last step of the build, which copies what the compiler does not.
import { cpSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';

/** @param {string} libs */
const sqlFilesIn = (libs) =>
  readdirSync(libs, { recursive: true, encoding: 'utf8' }).filter((path) => /^[^/]+\/src\/.*\.sql$/.test(path));

// `migrate` applies every such file that it finds, so none may be left from an earlier build.
for (const path of sqlFilesIn('dist/libs')) rmSync(`dist/libs/${path}`);
for (const path of sqlFilesIn('libs')) cpSync(`libs/${path}`, `dist/libs/${path}`);

// Node lets `require('runfeed/client')` load an ES module, but TypeScript accepts that only if
// the types are CommonJS. So this copies the public types into a folder whose package.json declares CommonJS.
for (const lib of ['client', 'protocol', 'transaction']) {
  const filter = (/** @type {string} */ path) => path.endsWith('.d.ts') || statSync(path).isDirectory();
  cpSync(`dist/libs/${lib}`, `dist/commonjs-types/${lib}`, { recursive: true, filter });
}
const manifest = { type: 'commonjs', imports: { '#protocol': './protocol/src/index.js' } };
writeFileSync('dist/commonjs-types/package.json', JSON.stringify(manifest));
