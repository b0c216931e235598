import { deleteSome, type Queryable } from '#postgres';

export const MAX_MCP_SUBSCRIPTIONS = { perSession: 100, perKey: 10_000 };

export interface McpSubscription {
  session: string;
  uri: string;
  after_seq: number;
}

/** Says whether there was room for it. */
export async function addMcpSubscription(
  db: Queryable,
  { session, uri, workspaceId, keyId }: Record<'session' | 'uri' | 'workspaceId' | 'keyId', string>,
): Promise<boolean> {
  const rows = await db.query(
    `insert into runfeed.mcp_subscriptions (session, uri, workspace_id, key_id, after_seq)
     select $1::text, $2::text, workspace_id, $4::text, head_seq from runfeed.logs where workspace_id = $3 and (
       select count(*) < ${MAX_MCP_SUBSCRIPTIONS.perKey}
         and count(*) filter (where session = $1 and uri <> $2) < ${MAX_MCP_SUBSCRIPTIONS.perSession}
       from runfeed.mcp_subscriptions where key_id = $4
     ) on conflict (session, uri) do update set used_at = now() returning 1`,
    [session, uri, workspaceId, keyId],
    // Without the lock, concurrent requests could each find room and together exceed the limit.
    { first: { sql: `select pg_advisory_xact_lock(hashtextextended('runfeed.mcp ' || $1, 0))`, values: [keyId] } },
  );
  return rows.length > 0;
}

/** Without a `uri`, it removes all of the session's subscriptions. */
export async function removeMcpSubscriptions(db: Queryable, session: string, uri?: string): Promise<void> {
  await db.query('delete from runfeed.mcp_subscriptions where session = $1 and uri = coalesce($2, uri)', [
    session,
    uri,
  ]);
}

export function readMcpSubscriptions(db: Queryable, sessions: string[]): Promise<McpSubscription[]> {
  return db.query('select session, uri, after_seq from runfeed.mcp_subscriptions where session = any ($1)', [sessions]);
}

export function renewMcpSubscriptions(db: Queryable, session: string): Promise<McpSubscription[]> {
  const sql =
    'update runfeed.mcp_subscriptions set used_at = now() where session = $1 returning session, uri, after_seq';
  return db.query(sql, [session]);
}

export function expireMcpSubscriptions(db: Queryable, limit: number): Promise<number> {
  return deleteSome(db, 'mcp_subscriptions', `used_at < now() - interval '1 day' limit $1`, [limit]);
}
