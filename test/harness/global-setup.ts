import { Cleanup } from './cleanup.js';
import { createMigratedDatabase } from './database.js';
import { fillCodeCache, prepareQuickStart } from './quick-start.js';
import { scratchDir, ScratchServer } from './servers.js';

/** Gives all test files one PostgreSQL, one Redis and a migrated template, through the environment. */
export default async function setup() {
  const cleanup = new Cleanup();
  const startPrivate = async (kind) => {
    const server = await ScratchServer[kind]();
    cleanup.add(() => server.remove());
    return server.url;
  };
  try {
    process.env.DATABASE_URL ||= await startPrivate('postgres');
    process.env.REDIS_URL ||= await startPrivate('redis');
    const quick = !process.env.TEST_PLAIN_START;
    if (quick) {
      const folder = await scratchDir();
      cleanup.add(folder.remove);
      await prepareQuickStart(folder.path);
    }
    const template = await createMigratedDatabase(process.env.DATABASE_URL);
    cleanup.add(template.drop);
    process.env.TEST_TEMPLATE_DATABASE = template.name;
    if (quick) await fillCodeCache();
  } catch (error) {
    await cleanup.run();
    throw error;
  }
  return () => cleanup.run();
}
