// The life of the chart and of the overlays on an API server.
import assert from 'node:assert/strict';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { run } from '../../libs/private-servers/src/run.js';
import { documentsIn, OVERLAYS, read, ROOT } from '../deploy/manifests.js';
import { RELEASES } from '../release/releases.js';
import { build, helmWith, render } from './tools.js';
import { VALUES } from './values.js';

export function createNamespace(cluster, name) {
  const [namespace] = documentsIn(read('k8s/base/namespace.yaml'));
  return cluster.apply([{ ...namespace, metadata: { ...namespace.metadata, name } }]);
}

export async function checkOverlays(cluster) {
  const dryRun = (items) => cluster.apply(items, '--dry-run=server', '--warnings-as-errors');
  for (const overlay of OVERLAYS) {
    const objects = await build(cluster, join(ROOT, 'k8s/overlays', overlay));

    // The namespace is really made, because Pod Security reads its labels.
    await cluster.apply(objects.filter(({ kind }) => kind === 'Namespace'));
    await dryRun(objects);

    const privileged = structuredClone(objects.find(({ kind }) => kind === 'Deployment'));
    privileged.spec.template.spec.containers[0].securityContext = { privileged: true };
    await assert.rejects(dryRun([privileged]), /PodSecurity "restricted.*privileged/s);

    console.log(`ok  ${overlay}: ${objects.length} objects pass, and a privileged pod fails`);
  }
}

/** The name of a ConfigMap or a Secret ends in a hash of its content, so a release may leave an old one behind. */
const lastingNames = (objects) =>
  objects
    .filter(({ kind }) => kind !== 'ConfigMap' && kind !== 'Secret')
    .map(({ kind, metadata }) => `${kind} ${metadata.namespace}/${metadata.name}`);

/** The server refuses a change to an immutable field. It would accept a new name, and keep the old object running. */
export async function checkOverlayUpgrades(cluster, dir) {
  for (const { commit, format } of RELEASES) {
    const folder = join(dir, commit);
    await mkdir(folder);
    await run('git', ['archive', '--output', join(folder, 'k8s.tar'), commit, 'k8s'], { cwd: ROOT });
    await run('tar', ['-xf', 'k8s.tar'], { cwd: folder });

    for (const overlay of OVERLAYS) {
      const released = await build(cluster, join(folder, 'k8s/overlays', overlay));
      const present = await build(cluster, join(ROOT, 'k8s/overlays', overlay));
      const kept = new Set(lastingNames(present));
      assert.deepEqual(
        lastingNames(released).filter((name) => !kept.has(name)),
        [],
      );
      await cluster.apply(released);
      await cluster.apply(present, '--warnings-as-errors');

      // With no controller, a namespace that is deleted never goes away.
      const items = [...released, ...present].filter(({ kind }) => kind !== 'Namespace');
      const list = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
      await cluster.kubectl(['delete', '--ignore-not-found', '--wait=false', '-f', '-'], list);
    }
    console.log(`ok  each overlay applies over that of the release with format ${format}, and keeps its objects`);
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
    const objects = await render(cluster, values, namespace);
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
