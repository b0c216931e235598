// What kustomize builds from the files that are rendered from the chart.
import assert from 'node:assert/strict';
import { mkdtemp, writeFile } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { documentsIn, OVERLAYS, read, ROOT, textsUnder } from '../deploy/manifests.js';
import { HEADER, isChartsOwn, renderKustomizeFiles } from './kustomize-files.js';
import { build, render } from './tools.js';
import { VALUES } from './values.js';

export async function checkDrift(tools) {
  const files = await renderKustomizeFiles(tools);
  for (const [path, text] of files) {
    const advice = `${path} is not what the chart gives. Make the change in k8s/chart, and run "npm run manifests".`;
    assert.ok(read(path) === text, advice);
  }
  const marked = textsUnder('k8s', '.yaml').filter((text) => text.startsWith(HEADER));
  assert.equal(marked.length, files.size, 'A file in k8s says that it is generated, but no longer is. Delete it.');
  console.log(`ok  ${files.size} generated files are what the chart gives`);
}

/** Builds a user's own overlay. Its `resources` and `components` are folders of the repository. */
async function buildOwn(tools, dir, { resources, components = [], ...rest }) {
  const folder = await mkdtemp(join(dir, 'overlay-'));
  const reach = (paths) => paths.map((path) => relative(folder, join(ROOT, path)));
  const kustomization = { ...rest, resources: reach(resources), components: reach(components) };
  await writeFile(join(folder, 'kustomization.yaml'), JSON.stringify(kustomization));
  return build(tools, folder);
}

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

export async function checkAgainstChart(tools, dir) {
  const gateway = { resources: ['k8s/overlays/production-gateway-api'] };
  const overlays = {
    ingress: { resources: ['k8s/overlays/production'] },
    gateway,
    gke: { ...gateway, components: ['k8s/components/gke-gateway'] },
  };
  for (const [name, overlay] of Object.entries(overlays)) {
    const ofOverlay = (await buildOwn(tools, dir, overlay)).filter(({ kind }) => kind !== 'Namespace');
    const ofChart = (await render(tools, VALUES[name])).filter((object) => !isChartsOwn(object));
    assert.deepEqual(comparable(ofChart), comparable(ofOverlay));
    console.log(`ok  ${name}: the chart and kustomize give the same ${ofOverlay.length} objects`);
  }
}

/** Kustomize adds a hash to the name of each Secret that it makes, and to every reference that it can resolve. */
function assertSecretsResolve(objects) {
  const made = objects.filter(({ kind }) => kind === 'Secret').map(({ metadata, data }) => ({ ...metadata, data }));
  const pods = objects.flatMap(({ spec }) => spec?.template?.spec ?? []);
  const references = pods
    .flatMap(({ initContainers = [], containers }) => [...initContainers, ...containers])
    .flatMap(({ env }) => env.flatMap(({ valueFrom }) => valueFrom?.secretKeyRef ?? []));
  for (const { name, key } of references.filter(({ optional }) => !optional))
    assert.ok(made.find((secret) => secret.name === name)?.data[key], `No Secret ${name} has the key ${key}.`);
}

export async function checkBuilds(tools) {
  for (const overlay of OVERLAYS) {
    const objects = await build(tools, join(ROOT, 'k8s/overlays', overlay));
    if (overlay === 'trial') assertSecretsResolve(objects);

    // A selector cannot be changed once it is deployed, so these must stay whatever the chart's become.
    for (const { metadata, spec } of objects.filter(({ kind }) => kind === 'Deployment' || kind === 'StatefulSet')) {
      const [name, component] = metadata.name.split('-');
      const labels = { 'app.kubernetes.io/name': name, ...(component && { 'app.kubernetes.io/component': component }) };
      assert.deepEqual(spec.selector, { matchLabels: labels });
    }
    console.log(`ok  ${overlay}: ${objects.length} objects, with the selectors that were released`);
  }
}

export async function checkManualsPatches(tools, dir) {
  const [{ patches }] = documentsIn(/^patches:.*?(?=^```)/ms.exec(read('docs/deploy/deployment.md'))[0]);
  const objects = await buildOwn(tools, dir, { resources: ['k8s/overlays/production-gateway-api'], patches });
  const route = objects.find(({ kind }) => kind === 'HTTPRoute').spec;
  const stores = objects.find(({ metadata }) => metadata.name === 'runfeed-stores').spec;
  assert.deepEqual([route.hostnames, route.parentRefs[0].name], [['runs.example.org'], 'edge']);
  assert.deepEqual(stores.egress[0].ports.at(-1), { port: 25060 });
  console.log("ok  the manual's patches apply");
}
