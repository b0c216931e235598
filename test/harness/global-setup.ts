import { Cleanup } from './cleanup.js';
import { Command } from './command.js';
import { createDatabase } from './database.js';
import { ScratchServer } from './servers.js';
import { offerSharedDeployment } from './shared-deployment.js';

/**
 * Gives all test files one PostgreSQL, one Redis, one deployment to share, and templates for their own databases and
 * servers, through the environment.
 */
export default async function setup() {
  const cleanup = new Cleanup();
  const startPrivate = async (kind) => {
    const server = await ScratchServer[kind]();
    cleanup.add(() => server.remove());
    return server.url;
  };
  try {
    if (!process.env.DATABASE_URL) {
      const empty = await ScratchServer.postgres();
      cleanup.add(() => empty.remove());
      await empty.stop();
      process.env.TEST_TEMPLATE_CLUSTER = empty.dataDir;
      process.env.DATABASE_URL = await startPrivate('postgres');
    }
    process.env.REDIS_URL ||= await startPrivate('redis');
    const template = await createDatabase(process.env.DATABASE_URL);
    cleanup.add(template.drop);
    const { code, output } = await new Command(['migrate'], { DATABASE_URL: template.url }).finished();
    if (code !== 0) throw new Error(`runfeed migrate failed:\n${output}`);
    process.env.TEST_TEMPLATE_DATABASE = template.name;
    process.env.TEST_SHARED_DEPLOYMENT = await offerSharedDeployment(cleanup);
  } catch (error) {
    await cleanup.run();
    throw error;
  }
  return () => cleanup.run();
}
