import { bundledModules } from '../../harness/bundle.js';

/** The environment in which a process loads the built code with each `{file, from, to}` applied, one patch to a file. */
export function sabotage(...patches) {
  const modules = bundledModules();
  const located = patches.map(({ file, from, to }) => {
    const { code = '', url } = modules.find(({ path }) => path === `dist/${file}`) ?? {};
    const count = code.split(from).length - 1;
    if (count !== 1) throw new Error(`The patch no longer applies: ${file} holds "${from}" ${count} times, not once.`);
    return { url, from: code, to: code.replace(from, () => to) };
  });
  const preload = new URL('preload.mjs', import.meta.url);
  return { NODE_OPTIONS: `--import ${preload.href}`, SABOTAGE: JSON.stringify(located) };
}
