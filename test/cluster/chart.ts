// The chart: its schema, that it equals the kustomize overlays, and its life on an API server.
import assert from 'node:assert/strict';
import { mkdir, writeFile } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { documentsIn, read, ROOT } from '../deploy/manifests.js';

export const CHART = join(ROOT, 'k8s/chart');
export const HOST = 'runfeed.example.com';

const PRODUCTION = { existingSecret: 'runfeed-secrets', image: { repository: 'registry.example.com/runfeed' } };
const ROUTE = {
  enabled: true,
  parentRefs: [{ name: 'public', namespace: 'gateway', sectionName: 'https' }],
  hostnames: [HOST],
};
const { annotations } = documentsIn(read('k8s/components/ingress/ingress.yaml'))[0].metadata;
const ON = { enabled: true };

export const VALUES = {
  secret: { existingSecret: 'runfeed-secrets' },
  trial: { trial: ON },
  ingress: { ...PRODUCTION, ingress: { enabled: true, host: HOST, tlsSecret: 'runfeed-tls', annotations } },
  gateway: { ...PRODUCTION, httpRoute: ROUTE },
  gke: { ...PRODUCTION, httpRoute: { ...ROUTE, gke: true } },
  everything: {
    ...PRODUCTION,
    image: { digest: `sha256:${'0'.repeat(64)}`, pullSecrets: ['registry'] },
    settings: { RUNFEED_DRAIN_SECONDS: 60, RUNFEED_RUN_RETENTION_SECONDS: 2_592_000 },
    pods: {
      labels: { team: 'platform' },
      nodeSelector: { pool: 'general' },
      tolerations: [{ key: 'spot', operator: 'Exists' }],
      env: [{ name: 'NODE_EXTRA_CA_CERTS', value: '/ca/ca.crt' }],
      volumes: [{ name: 'ca', secret: { secretName: 'ca' } }],
      volumeMounts: [{ name: 'ca', mountPath: '/ca' }],
    },
    core: { autoscaling: { enabled: false }, replicas: 3, service: { type: 'NodePort' } },
    worker: { nodeSelector: { pool: 'jobs' }, serviceAccount: { annotations: { role: 'exports' } } },
    networkPolicy: { clients: [], egress: [{ ports: [{ port: 9000 }] }] },
    serviceMonitor: { ...ON, labels: { release: 'prometheus' } },
    alerts: ON,
    dashboard: ON,
    exports: { volume: ON },
    apply: { file: 'workspaces: {}', secret: 'apply', prune: true },
  },
};

/** Runs a command of Helm on the chart, as the release `runfeed`. */
export const helmWith = (cluster, [command, ...args], namespace, values) =>
  cluster.helm([command, 'runfeed', CHART, ...args, '-n', namespace, '-f', '-'], JSON.stringify(values));

const render = async (cluster, values) =>
  documentsIn(await helmWith(cluster, ['template'], 'runfeed', values)).filter(Boolean);

export function createNamespace(cluster, name) {
  const [namespace] = documentsIn(read('k8s/base/namespace.yaml'));
  return cluster.apply([{ ...namespace, metadata: { ...namespace.metadata, name } }]);
}

export async function checkValues(cluster) {
  for (const values of [{}, ...Object.values(VALUES)])
    await cluster.helm(['lint', '--strict', CHART, '-f', '-'], JSON.stringify(values));

  const mistakes = [
    [{}, /Set either existingSecret/],
    [{ ...VALUES.secret, trial: ON }, /Set either existingSecret/],
    [{ ...VALUES.secret, gateway: { replica: 3 } }, /replica/],
    [{ ...VALUES.secret, ingress: ON }, /Set ingress.host/],
    [{ ...VALUES.secret, ingress: { ...ON, host: `https://${HOST}` } }, /ingress.host/],
    [{ ...VALUES.secret, httpRoute: ON }, /Set httpRoute.parentRefs/],
    [{ ...VALUES.secret, settings: { REDIS_URL: 'redis://' } }, /REDIS_URL is a secret/],
    [{ ...VALUES.secret, settings: { PORT: 80 } }, /PORT cannot be changed/],
  ];
  for (const [values, message] of mistakes) await assert.rejects(render(cluster, values), message);

  const all = await render(cluster, VALUES.everything);
  const find = (kind, name) => all.find((each) => each.kind === kind && each.metadata.name === `runfeed-${name}`);
  const [core, worker] = ['core', 'worker'].map((role) => find('Deployment', role).spec);
  assert.equal(find('ConfigMap', 'settings').data.RUNFEED_RUN_RETENTION_SECONDS, '2592000');
  assert.deepEqual([core.replicas, find('HorizontalPodAutoscaler', 'core')], [3, undefined]);
  assert.equal(core.template.spec.terminationGracePeriodSeconds, 85);
  assert.deepEqual(core.template.spec.nodeSelector, { pool: 'general' });
  assert.deepEqual(worker.template.spec.nodeSelector, { pool: 'jobs' });
  assert.deepEqual(worker.template.spec.containers[0].volumeMounts.at(-1), { name: 'exports', mountPath: '/exports' });
  assert.equal(core.template.spec.volumes.length, 1);
  assert.equal(find('NetworkPolicy', 'clients'), undefined);
  assert.equal(find('ConfigMap', 'dashboard').data['runfeed.json'], read('k8s/monitoring/dashboard.json'));
  const rules = all.find(({ kind }) => kind === 'PrometheusRule').spec;
  assert.deepEqual(rules, documentsIn(read('k8s/monitoring/alerts.yaml'))[0]);
  console.log(`ok  helm lint --strict passes, and ${mistakes.length} mistakes in the values are named`);
}

/** What only a chart needs: a release's labels, an account for each role, and its hooks with their policies. */
const isChartsOwn = ({ kind, metadata: { name } }) =>
  kind === 'Pod' || name.startsWith('runfeed-commands-') || (kind === 'ServiceAccount' && name !== 'runfeed-worker');

function comparable(objects) {
  const essence = (key, value) => {
    if (key === 'app.kubernetes.io/instance' || (key === 'annotations' && value?.['checksum/settings']))
      return undefined;
    if (key === 'imagePullPolicy' && value === 'IfNotPresent') return undefined;
    if (key === 'serviceAccountName' && value !== 'runfeed-worker') return undefined;
    return typeof value === 'string' ? value.replace(/^runfeed-settings-\w+$/, 'runfeed-settings') : value;
  };
  const entries = objects.map(({ metadata: { name, annotations }, ...rest }) => {
    const object = JSON.parse(JSON.stringify({ name, annotations, ...rest }, essence));
    return [`${object.kind} ${object.name}`, object];
  });
  return Object.fromEntries(entries);
}

export async function checkAgainstOverlays(cluster, dir) {
  const gke = join(dir, 'gke');
  await mkdir(gke);
  const [overlay, component] = ['overlays/production-gateway-api', 'components/gke-gateway'].map((folder) =>
    relative(gke, join(ROOT, 'k8s', folder)),
  );
  await writeFile(join(gke, 'kustomization.yaml'), JSON.stringify({ resources: [overlay], components: [component] }));

  const folders = { ingress: 'k8s/overlays/production', gateway: 'k8s/overlays/production-gateway-api' };
  for (const name of ['ingress', 'gateway', 'gke']) {
    const folder = name === 'gke' ? gke : join(ROOT, folders[name]);
    const ofOverlay = documentsIn(await cluster.kubectl(['kustomize', folder])).filter(
      ({ kind }) => kind !== 'Namespace',
    );
    const ofChart = (await render(cluster, VALUES[name])).filter((object) => !isChartsOwn(object));
    assert.deepEqual(comparable(ofChart), comparable(ofOverlay));
    console.log(`ok  ${name}: the chart and kustomize give the same ${ofOverlay.length} objects`);
  }
}

export async function checkInstalls(cluster) {
  for (const [name, values] of Object.entries(VALUES)) {
    const namespace = `chart-${name}`;
    await createNamespace(cluster, namespace);
    const state = async () => {
      const items = (await cluster.get('deployments', '-n', namespace))?.items ?? [];
      const secret = await cluster.get('secret', 'runfeed-trial', '-n', namespace);
      return { pods: items.map(({ spec }) => spec.template), secret: secret?.data };
    };

    // Pod Security only warns of a Deployment's pods, and Helm goes on after a warning. No node could run the hooks.
    const objects = documentsIn(await helmWith(cluster, ['template'], namespace, values)).filter(Boolean);
    const notes = await helmWith(cluster, ['install', '--no-hooks'], namespace, values);
    assert.match(notes, /helm test runfeed/);
    await cluster.apply(objects, '--dry-run=server', '--server-side', '--force-conflicts', '--warnings-as-errors');
    const installed = await state();

    const changed = { ...values, settings: { ...values.settings, RUNFEED_LOG_LEVEL: 'debug' } };
    await helmWith(cluster, ['upgrade', '--no-hooks'], namespace, changed);
    const upgraded = await state();
    upgraded.pods.forEach((pod, index) => assert.notDeepEqual(pod, installed.pods[index]));
    assert.deepEqual(upgraded.secret, installed.secret);

    // The step to a new storage format deletes the Deployments, and counts on the upgrade to make them anew.
    await cluster.kubectl(['delete', 'deployment', '-n', namespace, '-l', 'app.kubernetes.io/name=runfeed']);
    assert.deepEqual((await state()).pods, []);
    await helmWith(cluster, ['upgrade', '--no-hooks'], namespace, changed);
    assert.deepEqual(await state(), upgraded);

    await cluster.helm(['rollback', 'runfeed', '1', '--no-hooks', '-n', namespace]);
    assert.deepEqual(await state(), installed);
    await cluster.helm(['uninstall', 'runfeed', '-n', namespace]);
    assert.deepEqual(await state(), { pods: [], secret: undefined });
    console.log(`ok  ${name}: install, upgrade, rollback and uninstall of ${objects.length} objects`);
  }
}
