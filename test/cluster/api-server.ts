import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { LOOPBACK, onPort } from '../../libs/private-servers/src/ports.js';
import { freePort } from '../harness/ports.js';
import { supervise } from '../../libs/private-servers/src/supervise.js';
import { findApiServer, findEtcd } from './programs.js';
import { findTools } from './tools.js';

const flags = (values) => Object.entries(values).map(([name, value]) => `--${name}=${String(value)}`);

function startEtcd(program, dir) {
  return onPort(undefined, async (port) => {
    const [url, peer] = [port, await freePort()].map((number) => `http://${LOOPBACK}:${number}`);
    const args = flags({
      'data-dir': join(dir, 'etcd'),
      'listen-client-urls': url,
      'advertise-client-urls': url,
      'listen-peer-urls': peer,
      'initial-advertise-peer-urls': peer,
      'initial-cluster': `default=${peer}`,
    });
    const probe = async () => {
      await fetch(`${url}/health`);
    };
    return supervise({ name: 'etcd', url, port, program, args, options: {}, logFile: join(dir, 'etcd.log'), probe });
  });
}

/** A Kubernetes API server on loopback, with no node. Its `kubectl` and `helm` can reach no other cluster. */
export async function startApiServer(dir, cleanup) {
  const [keyFile, tokenFile, kubeconfig] = ['accounts.key', 'tokens.csv', 'kubeconfig'].map((name) => join(dir, name));
  const programs = [findEtcd(), findApiServer(), findTools(dir, kubeconfig)];
  const [etcdProgram, program, { kubectl, helm }] = await Promise.all(programs);
  const etcd = await startEtcd(etcdProgram, dir);
  cleanup.add(() => etcd.stop());

  const token = randomUUID();
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  await writeFile(keyFile, privateKey.export({ type: 'pkcs1', format: 'pem' }), { mode: 0o600 });
  await writeFile(tokenFile, `${token},check,check,system:masters\n`, { mode: 0o600 });

  const server = await onPort(undefined, async (port) => {
    const url = `https://${LOOPBACK}:${port}`;
    const config = {
      apiVersion: 'v1',
      kind: 'Config',
      clusters: [{ name: 'check', cluster: { server: url, 'certificate-authority': join(dir, 'apiserver.crt') } }],
      users: [{ name: 'check', user: { token } }],
      contexts: [{ name: 'check', context: { cluster: 'check', user: 'check' } }],
      'current-context': 'check',
    };
    await writeFile(kubeconfig, JSON.stringify(config), { mode: 0o600 });
    const args = flags({
      'etcd-servers': etcd.url,
      'bind-address': LOOPBACK,
      'advertise-address': LOOPBACK,
      'endpoint-reconciler-type': 'none',
      'secure-port': port,
      'cert-dir': dir,
      'token-auth-file': tokenFile,
      'authorization-mode': 'RBAC',
      // As in most clusters, so that it is Pod Security that refuses a privileged pod.
      'allow-privileged': true,
      'service-cluster-ip-range': '10.96.0.0/24',
      'service-account-issuer': url,
      'service-account-key-file': keyFile,
      'service-account-signing-key-file': keyFile,
    });
    const probe = async () => {
      await kubectl(['get', '--raw', '/readyz']);
    };
    const logFile = join(dir, 'apiserver.log');
    return supervise({ name: 'kube-apiserver', url, port, program, args, options: {}, logFile, probe });
  });
  cleanup.add(() => server.stop());
  return {
    url: server.url,
    token,
    caFile: join(dir, 'apiserver.crt'),
    kubectl,
    helm,
    apply: (items, ...options) =>
      kubectl(['apply', ...options, '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items })),
    get: async (...args) => JSON.parse((await kubectl(['get', ...args, '--ignore-not-found', '-o', 'json'])) || 'null'),
  };
}
