// A release of the chart whose pods run as processes, and the checks of its hooks and its keys.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { Client } from '../harness/client.js';
import { createDatabase } from '../harness/database.js';
import { ScratchServer, waitFor } from '../harness/index.js';
import { Receiver } from '../harness/receiver.js';
import { createNamespace } from './installs.js';
import { Node } from './node.js';
import { helmWith } from './tools.js';
import { VALUES } from './values.js';

const FILE = `
workspaces:
  shop:
    keys:
      admin: { role: admin, secret: { env: SHOP_KEY } }`;

export const secretOf = (namespace, name, stringData, type = 'Opaque') => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name, namespace },
  type,
  stringData,
});

export async function startRelease(cluster, dir, cleanup) {
  const namespace = 'runfeed';
  const [postgres, redis] = await Promise.all([ScratchServer.postgres(), ScratchServer.redis()]);
  for (const server of [postgres, redis]) cleanup.add(() => server.remove());
  const [operatorKey, encryptionKey, shopKey] = [0, 1, 2].map(() => randomBytes(24).toString('hex'));
  const stores = { DATABASE_URL: (await createDatabase(postgres.url)).url, REDIS_URL: redis.url };
  await createNamespace(cluster, namespace);
  await cluster.apply([
    secretOf(namespace, 'runfeed-secrets', {
      ...stores,
      RUNFEED_OPERATOR_KEY: operatorKey,
      RUNFEED_ENCRYPTION_KEY: encryptionKey,
    }),
    secretOf(namespace, 'shop', { SHOP_KEY: shopKey }),
  ]);

  // With no heartbeat, nothing but an event itself can push that event through a proxy.
  const settings = {
    RUNFEED_HEARTBEAT_SECONDS: 3600,
    RUNFEED_DRAIN_SECONDS: 2,
    RUNFEED_WEBHOOK_ALLOW_CIDRS: '127.0.0.1/32',
  };
  const values = { ...VALUES.secret, settings };
  await helmWith(cluster, ['install'], namespace, values);
  const node = new Node(cluster, namespace, dir);
  cleanup.add(() => node.stop());
  await node.startDeployments((role) => (['core', 'gateway'].includes(role) ? 2 : 1));

  const [core, gateway] = ['core', 'gateway'].map((role) => node.services.get(`runfeed-${role}`)[0].url);
  return {
    namespace,
    node,
    secrets: [operatorKey, encryptionKey, shopKey],
    admin: new Client({ secret: shopKey, workspace_id: 'shop' }, { core, gateway }),
    upgrade: (more) => helmWith(cluster, ['upgrade'], namespace, { ...values, ...more }),
  };
}

export async function checkHooks(cluster, { namespace, node, admin, upgrade }) {
  const arrival = (kind, name) => waitFor(`the ${kind} ${name}`, () => cluster.get(kind, name, '-n', namespace));
  const report = (kind, name, status) =>
    cluster.kubectl([
      'patch',
      kind,
      name,
      '-n',
      namespace,
      '--subresource=status',
      '--type=merge',
      '-p',
      JSON.stringify({ status }),
    ]);

  const applying = async () => {
    const { code, output } = await node.run((await arrival('job', 'runfeed-apply')).spec.template.spec);
    assert.equal(code, 0, output);
    const now = new Date().toISOString();
    const conditions = ['SuccessCriteriaMet', 'Complete'].map((type) => ({ type, status: 'True' }));
    await report('job', 'runfeed-apply', { startTime: now, completionTime: now, succeeded: 1, conditions });
  };
  await Promise.all([upgrade({ apply: { file: FILE, secret: 'shop' } }), applying()]);
  assert.equal((await admin.get('/v1/me')).body.workspace_id, 'shop');
  console.log('ok  the hook applies a file, and its key works');

  const helmTest = async () => {
    const testing = async () => {
      const { code } = await node.run((await arrival('pod', 'runfeed-test')).spec);
      await report('pod', 'runfeed-test', { phase: code === 0 ? 'Succeeded' : 'Failed' });
    };
    await cluster.kubectl(['delete', 'pod', 'runfeed-test', '--ignore-not-found', '-n', namespace]);
    await Promise.all([cluster.helm(['test', 'runfeed', '-n', namespace]), testing()]);
  };
  await helmTest();
  const [gateway] = node.services.get('runfeed-gateway');
  await gateway.kill();
  await assert.rejects(helmTest(), /runfeed-test.*fail/is);
  await gateway.start();
  console.log('ok  helm test passes, and fails while its gateway is down');
}

export async function checkWorkersDecrypt({ admin }, cleanup) {
  const receiver = await Receiver.start();
  cleanup.add(() => receiver.close());
  const created = await admin.post('/v1/webhooks', { url: receiver.url, filter: { name: ['signed'] } });
  assert.equal(created.status, 201, created.text);
  await admin.emit({ name: 'signed' });
  await waitFor('the delivery', () => receiver.events.length > 0);
  console.log('ok  with the encryption key and no operator key, a worker signs a webhook');
}
