import { copyFileSync, mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { onTestFinished } from 'vitest';
import { scratchDir } from './index.js';

/** The application whose libraries the tests of integrations use: one of `test/versions`, or else this repository. */
export const APP = process.env.TEST_APP ?? resolve('.');

/** Gives a folder, for the length of the test, in which only `@runfeed/client` and these packages are installed. */
export async function appFolder(packages = []) {
  const { path: dir, remove } = await scratchDir();
  onTestFinished(remove);
  const place = (path) => {
    mkdirSync(dirname(join(dir, 'node_modules', path)), { recursive: true });
    return join(dir, 'node_modules', path);
  };
  for (const name of packages) symlinkSync(join(APP, 'node_modules', name), place(name));
  if (process.env.TEST_APP) {
    symlinkSync(join(APP, 'node_modules/@runfeed/client'), place('@runfeed/client'));
    return dir;
  }
  // The package's ES modules are the build's, so there is no need to pack it.
  copyFileSync('libs/client/package.json', place('@runfeed/client/package.json'));
  symlinkSync(resolve('dist/libs/client/src'), place('@runfeed/client/dist/esm'));
  return dir;
}
