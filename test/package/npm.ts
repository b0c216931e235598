import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';

/** A user's shell: none of the tests' servers, and nothing that `npm test` has set. */
export const env = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(DATABASE_URL|REDIS_URL|NODE_ENV|npm_(package|lifecycle|config_(local_)?prefix))/.test(name),
  ),
);

export async function run(cwd, command, ...args) {
  const { stdout } = await promisify(execFile)(command, args, { cwd, env, maxBuffer: 2 ** 26 }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout;
}

/** Gives the path of the tarball. */
export async function pack(dir, ...args) {
  const name = await run('.', 'npm', 'pack', '--silent', '--pack-destination', dir, ...args);
  return join(dir, name.trim().split('\n').at(-1));
}

/** Writes these files into an application, and compiles them with this `module` setting. */
export function checkTypes(app, module, files) {
  for (const [name, text] of Object.entries(files)) writeFileSync(join(app, name), text);
  const options = ['--noEmit', '--strict', '--skipLibCheck', '--module', module, '--target', 'es2022'];
  options.push('--typeRoots', resolve('node_modules/@types'), '--types', 'node');
  return run(app, process.execPath, resolve('node_modules/typescript/bin/tsc'), ...options, ...Object.keys(files));
}
