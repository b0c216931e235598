import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { build } from 'esbuild';
import { Deployment } from './deployment.js';

const root = fileURLToPath(new URL('../..', import.meta.url));

/** What Nest and its kin load only if it is installed. */
const OPTIONAL = [
  '@nestjs/microservices',
  '@nestjs/websockets',
  '@nestjs/platform-express',
  'class-validator',
  'class-transformer',
];
const OPTIONAL_FASTIFY = ['@fastify/static', '@fastify/view', '@fastify/multipart'];
/** Few processes load these. */
const RARE = ['@aws-sdk/client-s3'];

/** Each module keeps its own address, so that it still finds the files beside it. */
const asScript = {
  name: 'as-script',
  setup: (bundler) =>
    bundler.onLoad({ filter: /\.m?js$/ }, async ({ path }) => ({
      contents: (await readFile(path, 'utf8'))
        .replace(/^#!.*/, '')
        .replaceAll('import.meta.url', JSON.stringify(pathToFileURL(path).href))
        .replace(/^await (?=program\.parseAsync)/m, 'void '),
    })),
};

/**
 * The suite starts hundreds of processes, and most of a start is finding and compiling 2,000 modules. So it joins the
 * built command into one script with a code cache.
 */
export async function prepareQuickStart(folder) {
  const { outputFiles } = await build({
    entryPoints: [join(root, 'dist/apps/cli/src/main.js')],
    write: false,
    bundle: true,
    platform: 'node',
    external: [...OPTIONAL, ...OPTIONAL_FASTIFY, ...RARE],
    supported: { 'dynamic-import': false },
    plugins: [asScript],
    logLevel: 'error',
  });
  const source = outputFiles[0].text;
  process.env.TEST_QUICK_START = join(folder, 'runfeed.cjs');
  await writeFile(process.env.TEST_QUICK_START, `(function (require, __filename, __dirname) {${source}\n})`);
}

/** The cache holds what one process compiled on its way through a start, a write, a read and a shutdown. */
export async function fillCodeCache() {
  const deployment = await new Deployment({ env: { TEST_FILL_CACHE: 'yes', RUNFEED_DRAIN_SECONDS: '0' } }).start();
  try {
    const admin = await deployment.operator.createWorkspace();
    await deployment.published(admin.workspace, (await admin.record()).seq);
    await admin.readLog();
    await deployment.services[0].stop();
  } finally {
    await deployment.stop();
  }
}
