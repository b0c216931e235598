// Holds the stored secrets to the vault's keys: at the start of a core or a worker, in `reencrypt`, and for the doctor.
import type { Provider } from '@nestjs/common';
import { Database, retryAtStartup, type Queryable, type Table } from '#postgres';
import { logger, SETTINGS, StartupError, type Settings } from '#runtime';
import { Vault } from './vault.js';

/** A migration has no key, so it puts this before a value that it wants encrypted. Nothing else reads such a value. */
const IN_CLEAR = 'clear.';
const PAGE_ROWS = 200;

export const ADD_MISSING_KEY =
  'Add their key to RUNFEED_ENCRYPTION_KEY, after a comma. For secrets that were stored while it was unset, that is the RUNFEED_OPERATOR_KEY of that time. If the key is lost, set RUNFEED_ALLOW_LOST_SECRETS=true until they are set anew.';

interface StoredSecret {
  table: string;
  column: string;
  id: string;
  workspace_id: string;
  stored: string;
  in_use: boolean;
}

/** The stored secrets that begin with none of the `settled` labels. The others are neither read nor changed. */
export class StoredSecrets {
  constructor(
    private readonly db: Queryable,
    private readonly tables: Table[],
    private readonly vault: Vault,
    private readonly settled = vault.labels,
  ) {}

  /** Names the rows that need a secret which no key opens. */
  async unreadable(): Promise<string[]> {
    const rows = new Set<string>();
    for await (const secret of this.read()) {
      if (!secret.in_use || this.open(secret) !== undefined) continue;
      const shownAs = this.tables.find(({ name }) => name === secret.table)?.shownAs ?? secret.table;
      rows.add(`${secret.workspace_id}: ${shownAs}/${secret.id}`);
    }
    return [...rows];
  }

  /**
   * Encrypts them under the first key, and counts them. Nothing is written until all have been opened, because a mistaken
   * key must not come to hold the only copy of a value that was in clear. Several processes may do this at once.
   */
  async encrypt({ RUNFEED_ALLOW_LOST_SECRETS }: Pick<Settings, 'RUNFEED_ALLOW_LOST_SECRETS'>): Promise<number> {
    const lost = await this.unreadable();
    if (lost.length > 0) {
      const cause = `No key in RUNFEED_ENCRYPTION_KEY opens the secrets of ${lost.length} of the webhooks and connections.`;
      // The list may be long, so the fix comes after it, where the end of a log shows it.
      if (!RUNFEED_ALLOW_LOST_SECRETS) throw new StartupError([...lost, cause, ADD_MISSING_KEY].join('\n'));
      logger.warn({ rows: lost }, cause);
    }
    let count = 0;
    for await (const secret of this.read()) {
      const [{ table, column, id, stored }, text] = [secret, this.open(secret)];
      if (text === undefined) continue;
      const unlessChanged = `update runfeed.${table} set ${column} = $3 where id = $1 and ${column} = $2 returning 1`;
      count += (await this.db.query(unlessChanged, [id, stored, this.vault.encrypt(text, id)])).length;
    }
    return count;
  }

  private open({ stored, id }: StoredSecret): string | undefined {
    return stored.startsWith(IN_CLEAR) ? stored.slice(IN_CLEAR.length) : this.vault.tryDecrypt(stored, id);
  }

  private async *read(): AsyncGenerator<StoredSecret> {
    for (const { name: table, encrypted = [], inUseWhile } of this.tables) {
      for (const column of encrypted) {
        const sql = `select id, workspace_id, ${column} as stored, (${inUseWhile?.[column] ?? 'true'}) is true as in_use
          from runfeed.${table} where ($1::uuid is null or id > $1) and ${column} <> '' and left(${column}, $2) <> all ($3)
          order by id limit ${PAGE_ROWS}`;
        let after: string | undefined;
        do {
          const values = [after, this.settled[0]?.length, this.settled];
          const page = await this.db.query<Omit<StoredSecret, 'table' | 'column'>>(sql, values);
          yield* page.map((row) => ({ table, column, ...row }));
          after = page[PAGE_ROWS - 1]?.id;
        } while (after);
      }
    }
  }
}

/** Makes a role wait, before it serves or works, until every secret in `tables` is encrypted under a key that it has. */
export function secretsCheck(tables: Table[]): Provider {
  return {
    provide: StoredSecrets,
    inject: [Database, Vault, SETTINGS],
    useFactory: async (database: Database, vault: Vault, settings: Settings): Promise<StoredSecrets> => {
      const secrets = new StoredSecrets(database.main, tables, vault);
      await retryAtStartup('Checking the stored secrets', async () => {
        const count = await secrets.encrypt(settings);
        if (count > 0) logger.info({ count }, 'Encrypted stored secrets under the first key');
      });
      return secrets;
    },
  };
}
