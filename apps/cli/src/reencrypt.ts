import { StoredSecrets, Vault } from '#access';
import { Pool, requireCurrentSchema } from '#postgres';
import { parseEnvironment, settingsSchema, StartupError } from '#runtime';
import { tables } from '#worker';

const schema = settingsSchema.pick({
  DATABASE_URL: true,
  RUNFEED_ENCRYPTION_KEY: true,
  RUNFEED_OPERATOR_KEY: true,
  RUNFEED_ALLOW_LOST_SECRETS: true,
});

/** Puts every stored secret under the first key, so that the others can be dropped. */
export async function reencrypt(): Promise<void> {
  const settings = parseEnvironment(schema, process.env);
  const { RUNFEED_ENCRYPTION_KEY: keys, RUNFEED_OPERATOR_KEY: operator } = settings;
  if (keys.length === 0) {
    throw new StartupError('Set RUNFEED_ENCRYPTION_KEY to the new key, then the old ones, with commas between them.');
  }
  // Storage formats 1 and 2 may hold secrets under the operator key, and one with a comma cannot be listed.
  const vault = new Vault({ RUNFEED_ENCRYPTION_KEY: operator ? [...keys, operator] : keys });
  const pool = new Pool(settings.DATABASE_URL, 1, 30_000);
  try {
    await requireCurrentSchema(pool);
    const count = await new StoredSecrets(pool, tables, vault, vault.labels.slice(0, 1)).encrypt(settings);
    console.log(`Secrets encrypted under the first key: ${count}`);
  } finally {
    await pool.end();
  }
}
