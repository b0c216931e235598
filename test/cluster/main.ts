// `npm run check:k8s [-- <file with the Gateway API's CRDs>]`
import { Cleanup } from '../harness/cleanup.js';
import { scratchDir } from '../harness/servers.js';
import { startApiServer } from './api-server.js';
import { installDefinitions } from './definitions.js';
import { checkInstalls, checkOverlays, checkOverlayUpgrades } from './installs.js';
import { checkHooks, checkWorkersDecrypt, startRelease } from './release.js';
import { checkRoutes } from './routes.js';

const [crdFile] = process.argv.slice(2);

const cleanup = new Cleanup();
try {
  const dir = await scratchDir();
  cleanup.add(dir.remove);
  const cluster = await startApiServer(dir.path, cleanup);
  console.log(`Kubernetes ${JSON.parse(await cluster.kubectl(['get', '--raw', '/version'])).gitVersion}`);
  await installDefinitions(cluster, crdFile);
  await checkOverlays(cluster);
  await checkOverlayUpgrades(cluster, dir.path);
  await checkInstalls(cluster);
  const release = await startRelease(cluster, dir.path, cleanup);
  await checkHooks(cluster, release);
  await checkWorkersDecrypt(release, cleanup);
  await checkRoutes(cluster, release, dir.path);
} finally {
  await cleanup.run();
}
