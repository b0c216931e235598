// Renders the kustomize files from the chart. Users have deployed their objects, so each keeps its name, kind and selector.
import assert from 'node:assert/strict';
import { basename, join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { Document, visit } from 'yaml';
import { ROOT } from '../deploy/manifests.js';
import { render } from './tools.js';
import { VALUES } from './values.js';

export const HEADER = '# Generated from k8s/chart by `npm run manifests`, which overwrites any edit.\n';

/** Each file, and the ids of its objects in their order. */
const BASE = {
  'base/core.yaml': partsOf('core', 'Service', 'HorizontalPodAutoscaler'),
  'base/gateway.yaml': partsOf('gateway', 'Service', 'HorizontalPodAutoscaler'),
  'base/relay.yaml': partsOf('relay'),
  'base/worker.yaml': partsOf('worker', 'ServiceAccount'),
  'base/network-policies.yaml': policies('default', 'clients', 'metrics'),
};
const COMPONENTS = {
  'components/managed-stores/network-policy.yaml': policies('stores'),
  'components/internet/network-policy.yaml': policies('internet', 'pod-identity'),
  'components/ingress/ingress.yaml': ['Ingress runfeed'],
  'components/gateway-api/route.yaml': ['HTTPRoute runfeed'],
  'components/gke-gateway/policies.yaml': [
    ...['core', 'gateway'].flatMap((role) => [`GCPBackendPolicy runfeed-${role}`, `HealthCheckPolicy runfeed-${role}`]),
    ...policies('gke'),
  ],
};

function partsOf(role, ...kinds) {
  return ['Deployment', 'PodDisruptionBudget', ...kinds].map((kind) => `${kind} runfeed-${role}`);
}

function policies(...names) {
  return names.map((name) => `NetworkPolicy runfeed-${name}`);
}

/** What only a chart needs: its hooks with their policies, and an account for each role. */
export const isChartsOwn = ({ kind, metadata: { name } }) =>
  kind === 'Pod' || name.startsWith('runfeed-commands-') || (kind === 'ServiceAccount' && name !== 'runfeed-worker');

/** The fields that belong to a Helm release. */
const OF_HELM = /^(app\.kubernetes\.io\/(instance|version|managed-by)|helm\.sh\/chart|imagePullPolicy)$/;

/** An overlay sets the namespace and the image, and kustomize itself rolls the pods when a setting changes. */
function withoutHelm(key, value) {
  if (OF_HELM.test(key) || (key === 'annotations' && value?.['checksum/settings'])) return undefined;
  if (key === 'serviceAccountName' && value !== 'runfeed-worker') return undefined;
  if (key === 'image') return value.replace(/^.*\brunfeed:.*$/, 'runfeed');
  if (key !== 'metadata' || !value.namespace) return value;
  const { name, labels, annotations } = value;
  return { name, labels: labels['app.kubernetes.io/component'] && labels, annotations };
}

/** The chart's objects as kustomize needs them, by their kind and name. */
async function objectsOf(tools, values) {
  const objects = (await render(tools, values)).filter((object) => !isChartsOwn(object));
  const plain = JSON.parse(JSON.stringify(objects, withoutHelm));
  return new Map(plain.map((object) => [`${object.kind} ${object.metadata.name}`, object]));
}

function take(objects, id) {
  const object = objects.get(id);
  assert.ok(objects.delete(id), `The chart no longer has the ${id}, which users of kustomize have deployed.`);
  return object;
}

async function baseAndComponents(tools) {
  // The route with timeouts comes last, and wins. The component for GKE takes them out by a patch.
  const sets = await Promise.all([VALUES.gke, VALUES.ingress, VALUES.gateway].map((set) => objectsOf(tools, set)));
  const objects = new Map(sets.flatMap((set) => [...set]));
  const files = Object.entries({ ...BASE, ...COMPONENTS }).map(([path, ids]) => [
    path,
    ids.map((id) => take(objects, id)),
  ]);

  // Each overlay sets the memory for streams, to suit its Redis.
  const { RUNFEED_STREAM_MEMORY_MB: _, ...settings } = take(objects, 'ConfigMap runfeed-settings').data;
  const literals = Object.entries(settings).map(([name, value]) => `${name}=${value}`);
  const kustomization = {
    apiVersion: 'kustomize.config.k8s.io/v1beta1',
    kind: 'Kustomization',
    resources: ['namespace.yaml', ...Object.keys(BASE).map((path) => basename(path))],
    configMapGenerator: [{ name: 'runfeed-settings', literals }],
  };

  assert.deepEqual([...objects.keys()], [], 'Give each new object of the chart a file in kustomize-files.ts.');
  return [...files, ['base/kustomization.yaml', [kustomization]]];
}

/** The trial overlay takes only the stores from the chart's trial, and has its own names and Secret for them. */
async function trialStores(tools) {
  const podSelector = {
    matchExpressions: [{ key: 'app.kubernetes.io/name', operator: 'In', values: ['postgres', 'redis'] }],
  };
  const networkPolicy = { stores: { to: [{ podSelector }], ports: [5432, 6379] } };
  const objects = await objectsOf(tools, { ...VALUES.trial, networkPolicy });
  const rename = (key, value) => {
    if (key === 'secretKeyRef') return { name: 'store-password', key: 'password' };
    return typeof value === 'string' ? value.replace(/^runfeed-(postgres|redis)$/, '$1') : value;
  };
  const partsOfStore = (store) =>
    ['Service', 'StatefulSet', 'NetworkPolicy'].map((kind) =>
      JSON.parse(JSON.stringify(take(objects, `${kind} runfeed-${store}`), rename)),
    );
  const [postgresService, postgres, policy] = partsOfStore('postgres');
  const [redisService, redis, redisPolicy] = partsOfStore('redis');

  // The overlay's password never changes, so its data may outlive the StatefulSet.
  delete postgres.spec.persistentVolumeClaimRetentionPolicy;
  // The overlay runs eight pods of Runfeed, and the chart's trial runs one.
  postgres.spec.template.spec.containers[0].args = ['-c', 'max_connections=200'];

  // The overlay's Redis is a Deployment, and one policy guards both of its stores.
  const { selector, template } = redis.spec;
  Object.assign(redis, { kind: 'Deployment', spec: { strategy: { type: 'Recreate' }, selector, template } });
  policy.metadata.name = 'stores';
  policy.spec.podSelector = podSelector;
  policy.spec.ingress[0].ports.push(...redisPolicy.spec.ingress[0].ports);

  return Object.entries({
    'overlays/trial/postgres.yaml': [postgresService, postgres],
    'overlays/trial/redis.yaml': [redisService, redis],
    'overlays/trial/network-policies.yaml': [take(objects, 'NetworkPolicy runfeed-stores'), policy],
  });
}

const depthOf = (value) => (typeof value === 'object' ? 1 + Math.max(0, ...Object.values(value).map(depthOf)) : 0);

/** A short, shallow collection stays on one line. Kubernetes reads YAML 1.1, in which `off` needs its quotes. */
function toYaml(object) {
  const document = new Document(object, { compat: 'yaml-1.1', aliasDuplicateObjects: false });
  visit(document, {
    Collection(_key, node) {
      const value = node.toJSON();
      node.flow = depthOf(value) <= 2 && JSON.stringify(value).length <= 90;
    },
  });
  return document.toString({ lineWidth: 0 });
}

/** Gives the text of each generated file, by its path in the repository. */
export async function renderKustomizeFiles(tools) {
  const options = { ...(await resolveConfig(join(ROOT, 'package.json'))), parser: 'yaml' };
  const files = new Map();
  for (const [path, objects] of [...(await baseAndComponents(tools)), ...(await trialStores(tools))])
    files.set(`k8s/${path}`, await format(HEADER + objects.map(toYaml).join('---\n'), options));
  return files;
}
