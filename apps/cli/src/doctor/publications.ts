import type { Queryable } from '#postgres';
import { warn, type Finding } from './finding.js';

/** A publication of all tables counts before Runfeed has any, because the first migration stalls its subscribers too. */
const COVERING = `select quote_ident(pubname) as name from pg_publication
  where puballtables or pubname in (select pubname from pg_publication_tables where schemaname = 'runfeed') order by 1`;

/** Logical replication carries no DDL, so a subscriber fails at the first row of a table that a migration has changed. */
export async function checkPublications(db: Queryable): Promise<Finding[]> {
  const names = (await db.query<{ name: string }>(COVERING)).map(({ name }) => name);
  if (names.length === 0) return [];
  return [
    warn(
      'Replication',
      `Runfeed's tables are published by ${names.join(', ')}. A migration stalls the subscribers, also for your own tables.`,
      'Publish only your own tables, or move the subscribers to such a publication before "runfeed migrate". ' +
        'The steps are in docs/deploy/stores.md#logical-replication.',
    ),
  ];
}
