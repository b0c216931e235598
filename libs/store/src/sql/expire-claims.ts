import { queryOne, type Queryable } from '../pool.js';

export async function expireClaims(db: Queryable, retentionSeconds: number, maxClaims: number): Promise<number> {
  const { expired } = await queryOne<{ expired: number }>(
    db,
    `with deleted as (
       delete from runfeed.idempotency_claims where ctid = any (array(
         select ctid from runfeed.idempotency_claims where created_at < now() - make_interval(secs => $1)
         order by created_at limit $2 for update skip locked
       ))
       returning 1
     )
     select count(*) as expired from deleted`,
    [retentionSeconds, maxClaims],
  );
  return expired;
}
