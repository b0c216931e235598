import { devNull } from 'node:os';
import { join } from 'node:path';
import { run } from '../../libs/private-servers/src/run.js';
import { documentsIn, ROOT } from '../deploy/manifests.js';
import { findHelm, findKubectl } from './programs.js';

export const CHART = join(ROOT, 'k8s/chart');

/** Gives `helm` and `kubectl` as functions. Their home is `dir`, so they know of no cluster but that of `kubeconfig`. */
export async function findTools(dir, kubeconfig = devNull) {
  const env = { PATH: process.env.PATH, HOME: dir, KUBECONFIG: kubeconfig };
  const [helm, kubectl] = await Promise.all([findHelm(), findKubectl()]);
  return {
    helm: (args, input = '') => run(helm, args, { input, env, timeout: 120_000 }),
    kubectl: (args, input = '') => run(kubectl, args, { input, env, timeout: 60_000 }),
  };
}

/** Runs a command of Helm on the chart, as the release `runfeed`. */
export const helmWith = (tools, [command, ...args], namespace, values) =>
  tools.helm([command, 'runfeed', CHART, ...args, '-n', namespace, '-f', '-'], JSON.stringify(values));

/** The objects that the chart gives. The version is its oldest, since each build of Helm assumes another. */
export const render = async (tools, values, namespace = 'runfeed') =>
  documentsIn(await helmWith(tools, ['template', '--kube-version', '1.30.0'], namespace, values)).filter(Boolean);

/** The objects that kustomize gives for a folder. */
export const build = async (tools, folder) => documentsIn(await tools.kubectl(['kustomize', folder]));
