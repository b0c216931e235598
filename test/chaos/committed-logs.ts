/** Every log straight from PostgreSQL, by workspace. The one under `undefined` spans them all, by `position`. */
export async function readCommittedLogs(deployment) {
  const logs = new Map();
  for (const { id } of await deployment.sql('select id from runfeed.workspaces')) {
    logs.set(id, await deployment.committed(id));
  }
  const stamped = await deployment.sql(`
    select l.last_position - l.last_seq + e.seq as position, e.envelope
    from runfeed.ledger l
    join runfeed.events e on e.workspace_id = l.workspace_id and e.seq between l.first_seq and l.last_seq
    order by position`);
  const all = stamped.map((row) => ({ ...JSON.parse(row.envelope), position: Number(row.position) }));
  return logs.set(undefined, all);
}
