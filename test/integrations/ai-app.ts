import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { Runfeed } from '#client';
import { APP } from '../harness/app.js';
import { TcpProxy, waitFor } from '../harness/index.js';
import { mockModel } from './ai-model.js';

const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));

export const IS_7 = parseInt(readJson(join(APP, 'node_modules/ai/package.json')).version) >= 7;

export const input = (name) => readJson(`test/integrations/inputs/${name}.json`);
export const eventually = (read) => expect.poll(read, { interval: 10 });
export const brief = (items) => items.map(({ kind, data: { provider: _provider, ...data } }) => [kind, data]);

export async function proxyOf(deployment) {
  const proxy = await TcpProxy.before(deployment.services[0].url);
  onTestFinished(() => proxy.close());
  return Object.assign(proxy, { origin: new URL(proxy.url).origin });
}

/** A workspace, a mock model, and a server's client. */
export async function setUpApp(deployment, options = {}) {
  const admin = await deployment.operator.createWorkspace();
  const failures = [];
  const onTrackError = (error) => failures.push(error);
  const runfeed = new Runfeed({ url: deployment.services[0].url, key: admin.key.secret, onTrackError, ...options });
  const runs = async () => (await admin.get('/v1/runs')).body.runs.toReversed();
  const ended = (index = 0) =>
    waitFor('the run to end', async () => (await runs()).find((run, at) => at === index && run.status !== 'running'));
  const sealed = async (index = 0) => {
    const path = `/v1/runs/${(await ended(index)).id}/canonical`;
    await waitFor('the seal', async () => (await admin.get(path)).body.seal);
    return (await admin.get(path)).body;
  };
  const steps = async (index = 0) => (await admin.get(`/v1/runs/${(await ended(index)).id}/steps`)).body.steps;
  return { admin, runfeed, failures, runs, ended, sealed, steps, ...mockModel() };
}

/** Works like `setUpApp`, but the client reaches Runfeed through `link`. */
export async function setUpLinkedApp(deployment, options = {}) {
  const link = await proxyOf(deployment);
  return { link, ...(await setUpApp(deployment, { url: link.origin, ...options })) };
}
