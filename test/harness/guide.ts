import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { onTestFinished } from 'vitest';
import { appFolder } from './app.js';

export const guide = (name) => readFileSync(`docs/guides/${name}.md`, 'utf8');

/**
 * Writes out the guide's code blocks that begin with a file name, and gives their folder, which lasts for the test.
 * They can import each other, `@runfeed/client`, and the `packages` that are named, as in an app that installed those.
 */
export async function writeExample(name, packages = []) {
  const dir = await appFolder(packages);
  for (const [, code, path] of guide(name).matchAll(/```\w+\n((?:\/\/|<!--|#) (\S+).*?)```/gs)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), code);
  }
  return dir;
}

/** Runs a file of a folder that `writeExample` gave, until the test ends. `output` grows as it prints. */
export async function runFile(dir, file, env) {
  const child = spawn(file.endsWith('.py') ? 'python3' : process.execPath, [file], {
    cwd: dir,
    env: { PATH: process.env.PATH, ...env },
  });
  const example = { output: '', child };
  await once(child, 'spawn');
  for (const pipe of [child.stdout, child.stderr]) pipe.on('data', (text) => (example.output += text));
  onTestFinished(() => void child.kill());
  return example;
}

/** Writes out a guide's files and runs one of them. */
export const runExample = async (name, file, env, packages = []) =>
  runFile(await writeExample(name, packages), file, env);

/** Runs the commands of the guide's shell block, and gives the secret that each prints. */
export function createKeys(name, env) {
  const secretFrom = async (line) => {
    const args = ['dist/apps/cli/src/main.js', ...line.split(' ').slice(1)];
    return /rfk_[\w-]+/.exec((await promisify(execFile)(process.execPath, args, { env })).stdout)[0];
  };
  return Promise.all(/```sh\n(.*?)\n```/s.exec(guide(name))[1].split('\n').map(secretFrom));
}
