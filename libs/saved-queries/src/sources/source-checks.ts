import { Injectable } from '@nestjs/common';
import { PgClient } from '#postgres';
import { invalid, Problem, type ConnectionChange, type Param } from '#protocol';
import { postgresUrlFault } from '#runtime';
import type { ConnectionEntity } from '../connection-store.js';
import { QueryFailed, unreachable } from '../failures.js';
import { compile } from '../placeholders.js';
import { originsOf, type Origin } from '../policy/columns.js';
import { superuserPowerOf } from './role-powers.js';
import { sourceConfig, SourcePools } from './source-pools.js';

const TIMEOUT_SECONDS = 10;

async function tryUrl(url: string): Promise<string | undefined> {
  let client: PgClient | undefined;
  try {
    client = new PgClient({ ...sourceConfig(url), query_timeout: TIMEOUT_SECONDS * 1000 }).on('error', () => {});
    await client.connect();
    return await superuserPowerOf(client);
  } catch (error) {
    const fault = postgresUrlFault(url);
    const fix = fault ? `The URL ${fault}.` : 'Check the URL, and percent-encode special characters in the password.';
    throw invalid({ field: 'url', detail: `${unreachable(error).message} ${fix}` });
  } finally {
    client?.end().catch(() => {});
  }
}

/** Checks a database when it is registered, and a query when it is saved. */
@Injectable()
export class SourceChecks {
  constructor(private readonly pools: SourcePools) {}

  /** Refuses a URL that does not work, and one that reaches the server's files unless the operator insists. */
  async probe({ url, allow_superuser }: ConnectionChange): Promise<{ superuser: boolean }> {
    const power = await tryUrl(url);
    if (power === undefined || allow_superuser) return { superuser: power !== undefined };
    throw invalid({
      field: 'url',
      detail:
        `Its role ${power}, so the workspace's admins could reach that server's files. Use a role that can only read ` +
        'tables, or insist with allow_superuser (--allow-superuser on the command line).',
    });
  }

  /** Has the database plan the query without running it, and gives its columns. */
  async describe(
    source: Pick<ConnectionEntity, 'id' | 'url' | 'workspace_id'>,
    keyId: string,
    sql: string,
    params: Record<string, Param>,
  ): Promise<Origin[]> {
    const { text, names } = compile(sql, params);
    const unused = Object.keys(params).find((name) => !names.includes(name));
    if (unused)
      throw invalid({ field: `params.${unused}`, detail: `The SQL has no :${unused}. Use it, or leave it out.` });

    const statement = { text, values: names.map(() => null) };
    const signal = AbortSignal.timeout(TIMEOUT_SECONDS * 1000);
    try {
      const reading = {
        source,
        workspaceId: source.workspace_id,
        keyId,
        statement,
        timeoutSeconds: TIMEOUT_SECONDS,
        signal,
      };
      const { fields } = await this.pools.read(reading, (cursor) => cursor.fetch(0));
      return originsOf(fields);
    } catch (error) {
      if (signal.aborted)
        throw new Problem('unavailable', "The query's database is busy, and did not check it. Try again.");
      if (!(error instanceof QueryFailed)) throw error;
      throw invalid({
        field: 'sql',
        detail: `Must be one SELECT that its database accepts. The database says: ${error.databaseText}`,
      });
    }
  }
}
