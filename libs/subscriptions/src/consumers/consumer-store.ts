import { Parameters, type Edit } from '#log';
import { lease, type Queryable } from '#postgres';
import { LIMITS, type Consumer, type Filter, type Principal } from '#protocol';
import { belongsTo, CURSOR, firstCommitAfter, IS_ALIVE, KEY_FAULT, SHOWN, START_OVER } from '../subscription-store.js';
import { updateSubscription, type ShownRow } from '../subscription-store.js';

export type ConsumerRow = ShownRow<Omit<Consumer, 'leased_until'>> & {
  leased_until: Date | null;
  key_fault: string | null;
};

const WITH_LAG = `
  select *, case when key_fault is not null then key_fault when cursor < floor then 'cursor_expired' else 'active' end as state,
    case when cursor >= head_seq then 0 when cursor >= floor
      then greatest(round(extract(epoch from now() - ${firstCommitAfter('w.cursor')}), 3), 0)::float end as lag_seconds`;

const consumersWhere = (condition: string): string => `${WITH_LAG} from (
  select ${SHOWN}, name, case when not ${IS_ALIVE} then ${KEY_FAULT} end as key_fault,
    case when ${lease.isOpen} then leased_until end as leased_until
  from runfeed.subscriptions w join runfeed.logs using (workspace_id) where kind = 'consumer' and ${condition}) w`;

interface ConsumerSelection {
  by: Principal;
  workspaceId: string;
  name?: string;
  after?: string;
  limit: number;
}

export function readConsumers(db: Queryable, { by, workspaceId, name, after = '', limit }: ConsumerSelection) {
  const parameters = new Parameters();
  const named = name === undefined ? `> ${parameters.bind(after, 'text')}` : `= ${parameters.bind(name, 'text')}`;
  const selection = `w.workspace_id = ${parameters.bind(workspaceId, 'text')} and name ${named} and ${belongsTo(by, parameters)}
    order by name limit ${parameters.bind(limit, 'int')}`;
  return db.query<ConsumerRow>(`${consumersWhere(selection)} order by name`, parameters.values);
}

/** Reads the consumers of all workspaces that are furthest behind, leaving out those whose key is gone. */
export function readMostBehind(db: Queryable, limit: number): Promise<ConsumerRow[]> {
  const sql = `${consumersWhere('true offset 0')} where key_fault is null order by lag_seconds desc nulls first, workspace_id, name limit $1`;
  return db.query(sql, [limit]);
}

export async function isNameTaken(db: Queryable, workspaceId: string, name: string): Promise<boolean> {
  const sql = 'select from runfeed.subscriptions where workspace_id = $1 and name = $2';
  return (await db.query(sql, [workspaceId, name])).length > 0;
}

export interface ConsumerSettings {
  owner: Principal;
  filter: Filter;
  maxAttempts: number | null;
}

/** Says whether there was room for it. It starts after the head, unless `after` is given. */
export async function createConsumer(
  edit: Edit,
  id: string,
  { owner, filter, maxAttempts }: ConsumerSettings,
  after?: number,
): Promise<boolean> {
  const { workspaceId, name } = edit;
  const ownLimit = owner.role === 'member' ? LIMITS.consumersPerMember : LIMITS.consumersPerWorkspace;
  const sql = `insert into runfeed.subscriptions
      (kind, id, workspace_id, key_workspace_id, key_name, name, filter, max_attempts, cursor, owed_seq)
    select 'consumer', $1, $2::text, $3::text, $4::text, $5::text, $6, $7, coalesce($8, seq + 1), seq + 1 from head
    where (
      select count(*) < ${LIMITS.consumersPerWorkspace} and count(*) filter (where key_name = $4) < ${ownLimit}
      from runfeed.subscriptions where workspace_id = $2 and kind = 'consumer'
    ) returning id`;
  const values = [id, workspaceId, owner.workspaceId, owner.name, name, filter, maxAttempts, after];
  return Boolean(await edit.commit({ sql, values, data: { key_name: owner.name } }));
}

/** Keeps its cursor. If nothing differs, an open lease stays open too. With no `owner`, it keeps its key. */
export function changeConsumer(
  edit: Edit,
  id: string,
  { owner, filter, maxAttempts }: Omit<ConsumerSettings, 'owner'> & { owner?: Principal },
): Promise<void> {
  const columns = '(filter, max_attempts, key_workspace_id, key_name)';
  const given = '($2::jsonb, $3::int, coalesce($4, key_workspace_id), coalesce($5, key_name))';
  return updateSubscription(edit, id, {
    set: `${columns} = ${given}, cursor = ${CURSOR}, ${START_OVER}`,
    when: `${columns} is distinct from ${given}`,
    values: [filter, maxAttempts, owner?.workspaceId, owner?.name],
    data: { key_name: owner?.name },
  });
}
