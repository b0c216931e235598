// Test files that keep to their own workspaces share one `serve`, because starting and running a process of their own
// would take more CPU than their tests do.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { Deployment } from './deployment.js';
import { scratchDir } from './servers.js';

/**
 * Gives a URL that starts the deployment at the first request, and answers each with what `Deployment` needs to join it.
 * So a run whose files do not share it does not pay for it.
 */
export async function offerSharedDeployment(cleanup) {
  const folder = await scratchDir();
  cleanup.add(folder.remove);
  const deployment = new Deployment({
    env: {
      RUNFEED_WEBHOOK_ALLOW_CIDRS: '127.0.0.1',
      RUNFEED_CANCEL_GRACE_SECONDS: 600,
      RUNFEED_EXPORT_DIR: folder.path,
    },
  });
  cleanup.add(() => deployment.stop());
  let started;
  const server = createServer(async (_request, response) => {
    try {
      const { env, epoch, services } = await (started ??= deployment.start());
      response.end(JSON.stringify({ env, epoch, url: services[0].url }));
    } catch (error) {
      response.writeHead(500).end(String(error));
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  cleanup.add(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}
