// Given to `node --import`, this prints the URL of each ES module that the process loads.
import { writeSync } from 'node:fs';
import { register } from 'node:module';
import { isMainThread } from 'node:worker_threads';

if (isMainThread) register(import.meta.url);

export function load(url, context, nextLoad) {
  if (url.startsWith('file:')) writeSync(2, `Loading ${url}\n`);
  return nextLoad(url, context);
}
