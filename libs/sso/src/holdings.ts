// What goes on working in a person's name while they are away: their webhooks, consumers and exports.
import type { Holding } from '#access';
import { CONSUMERS_OF_KEY, WEBHOOKS_OF_KEY } from '#subscriptions';
import { EXPORTS_OF_KEY } from '#exports';
import { audited } from '#log';
import type { Queryable } from '#postgres';
import { auditDraft, type Holdings, type Principal } from '#protocol';

const KINDS = Object.entries({
  webhooks: WEBHOOKS_OF_KEY,
  consumers: CONSUMERS_OF_KEY,
  exports: EXPORTS_OF_KEY,
} satisfies Record<keyof Holdings, Holding>);

/** Selects one row of `Holdings`. The arguments are SQL. */
export function countHoldings(keyWorkspaceId: string, keyName: string, where = 'true'): string {
  const counts = KINDS.map(
    ([kind, { heldBy }]) =>
      `(select count(*) from (${heldBy(keyWorkspaceId, keyName)}) held where ${where}) as ${kind}`,
  );
  return `select ${counts.join()}`;
}

/** A condition on that row. */
export const HOLDS_ANY = `${KINDS.map(([kind]) => kind).join(' + ')} > 0`;

/** An operator may hold things in any workspace. */
export async function readWorkspacesHeld(db: Queryable, keyWorkspaceId: string, name: string): Promise<string[]> {
  const held = KINDS.map(([, { heldBy }]) => heldBy('$1::text', '$2::text')).join(' union ');
  const rows = await db.query<{ workspace_id: string }>(`${held} order by 1`, [keyWorkspaceId, name]);
  return rows.map((row) => row.workspace_id);
}

/** Gives what the person holds in one workspace to a key. It returns `undefined`, and writes no event, if that is nothing. */
export function handOver(db: Queryable, by: Principal, workspaceId: string, person: string, to: Principal) {
  const event = auditDraft('person.handed_over', by, workspaceId, { name: person, data: { to: to.name } });
  const counts = countHoldings('$2::text', '$3::text', 'workspace_id = $1::text');
  return audited<Holdings>(db, event, {
    sql: `select counts.* from head, (${counts}) counts where ${HOLDS_ANY}`,
    values: [workspaceId, to.workspaceId, person, to.name],
    steps: Object.fromEntries(KINDS.map(([kind, holding]) => [`moved_${kind}`, holding.handOver])),
  });
}
