/**
 * Every log straight from PostgreSQL, by workspace. The one under `undefined` spans them all, by `position`. A
 * hostile tenant's events are too costly to parse, so only their positions are read.
 */
export async function readCommittedLogs(deployment) {
  const logs = new Map();
  for (const { id } of await deployment.sql(`select id from runfeed.workspaces where id <> 'hostile'`)) {
    logs.set(id, await deployment.committed(id));
  }
  const stamped = await deployment.sql(`
    select l.last_position - l.last_seq + e.seq as position, case l.workspace_id when 'hostile' then '{}' else e.envelope end as envelope
    from runfeed.ledger_spans l
    join runfeed.events e on e.workspace_id = l.workspace_id and e.seq between l.first_seq and l.last_seq
    order by position`);
  const all = stamped.map((row) => ({ ...JSON.parse(row.envelope), position: Number(row.position) }));
  return logs.set(undefined, all);
}
