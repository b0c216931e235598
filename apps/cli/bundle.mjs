// Replaces the compiled `runfeed` command with a bundle of it and its dependencies. Node would otherwise spend
// most of a start on finding and loading their files. Each `import()` stays a chunk of its own, loaded on first use.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { build } from 'rolldown';

/** Node starts these by their paths, so each bundle takes the place of its compiled file. */
const ENTRIES = ['apps/cli/src/main', 'libs/long-runs/src/seals/seal-thread'];
const CHUNKS = 'apps/cli/chunks';

/** @param {string} path */
const fromRoot = (path) => relative('.', path).replaceAll('\\', '/');

/**
 * Our modules find SQL files, the console and the entries from their own place, so they keep their compiled file's URL.
 * @type {import('rolldown').Plugin}
 */
const keepModuleUrls = {
  name: 'keep-module-urls',
  transform: {
    filter: { code: 'import.meta.url' },
    handler(code, id) {
      if (!fromRoot(id).startsWith('dist/')) return null;
      const url = `new URL('${fromRoot(id)}', import.meta.resolve('runfeed/package.json')).href`;
      return code.replaceAll('import.meta.url', url);
    },
  },
};

/**
 * Rolldown wraps each CommonJS module in an arrow function, which Node 20 parses twice. This makes each wrapper a
 * `function` in parentheses, which Node parses once, so that a process starts sooner.
 * @type {import('rolldown').Plugin}
 */
const parseModulesOnce = {
  name: 'parse-modules-once',
  renderChunk: (code) => code.replaceAll(/(?<=__commonJSMin\(\()(\([^)]*\)) => \{/g, 'function $1 {'),
};

/**
 * The licences of bundled packages ask that their text goes with every copy.
 * @param {string[]} modules
 */
function licencesOf(modules) {
  const folders = modules.flatMap((id) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(fromRoot(id)) ?? []);
  return [...new Set(folders)].sort().map((folder) => {
    /** @type {unknown} */
    const manifest = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
    const { name, version, license } = /** @type {Record<string, string>} */ (manifest);
    const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice|copying)/i.test(file));
    const texts = files.map((file) => readFileSync(join(folder, file), 'utf8'));
    return [`== ${name} ${version} (${license})`, ...texts].join('\n\n');
  });
}

rmSync(`dist/${CHUNKS}`, { recursive: true, force: true });
const { output } = await build({
  input: Object.fromEntries(ENTRIES.map((entry) => [entry, `dist/${entry}.js`])),
  platform: 'node',
  tsconfig: false,
  plugins: [keepModuleUrls, parseModulesOnce],
  onwarn({ code, id = '', message }) {
    // Nest and TypeORM import many optional packages that Runfeed neither installs nor uses.
    if (code !== 'UNRESOLVED_IMPORT') console.warn(message);
    else if (!id.includes('node_modules')) throw new Error(message);
  },
  // Nest, TypeORM and log lines read the names of classes. A comment before each module still gives its path.
  output: { dir: 'dist', chunkFileNames: `${CHUNKS}/[name]-[hash].js`, keepNames: true, comments: false },
});
const bundled = output.flatMap((file) => (file.type === 'chunk' ? file.moduleIds : []));
writeFileSync(`dist/${CHUNKS}/LICENSES.txt`, licencesOf(bundled).join('\n\n'));
