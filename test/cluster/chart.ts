// What the chart renders, and which values it refuses.
import assert from 'node:assert/strict';
import { documentsIn, read } from '../deploy/manifests.js';
import { CHART, render } from './tools.js';
import { HOST, ON, VALUES } from './values.js';

export async function checkValues(tools) {
  for (const values of [{}, ...Object.values(VALUES)])
    await tools.helm(['lint', '--strict', CHART, '-f', '-'], JSON.stringify(values));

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
  for (const [values, message] of mistakes) await assert.rejects(render(tools, values), message);

  const all = await render(tools, VALUES.everything);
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
