import { queryOne, type Queryable } from '../pool.js';

export async function readEpoch(db: Queryable): Promise<string> {
  return (await queryOne<{ epoch: string }>(db, 'select epoch from runfeed.installation')).epoch;
}
