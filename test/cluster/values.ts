// The sets of values that the chart is checked with. The kustomize files are rendered from some of them.
import { documentsIn, read } from '../deploy/manifests.js';

export const HOST = 'runfeed.example.com';

const PRODUCTION = { existingSecret: 'runfeed-secrets', image: { repository: 'registry.example.com/runfeed' } };
const ROUTE = {
  enabled: true,
  parentRefs: [{ name: 'public', namespace: 'gateway', sectionName: 'https' }],
  hostnames: [HOST],
};
const { annotations } = documentsIn(read('k8s/chart/values-ingress-nginx.yaml'))[0].ingress;
export const ON = { enabled: true };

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
