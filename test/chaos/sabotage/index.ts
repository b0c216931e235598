import { readFileSync } from 'node:fs';

/** The environment in which a process loads the built code with `{file, from, to}` applied, one patch to a file. */
export function sabotage(...patches) {
  const located = patches.map(({ file, from, to }) => {
    const url = new URL(`../../../dist/${file}`, import.meta.url);
    const count = readFileSync(url, 'utf8').split(from).length - 1;
    if (count !== 1) throw new Error(`The patch no longer applies: ${file} holds "${from}" ${count} times, not once.`);
    return { url: url.href, from, to };
  });
  const preload = new URL('preload.mjs', import.meta.url);
  return { NODE_OPTIONS: `--import ${preload.href}`, SABOTAGE: JSON.stringify(located) };
}
