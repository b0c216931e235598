import type { Migration } from '../migration.js';
import { outwaitAutovacuum } from './reshape-runs.js';

/** A row's spans are three arrays of one length. They are read once or twice, which is not worth compressing them. */
const groupSpansOf = (table: string): string => `
  alter table runfeed.${table} add events int;
  alter table runfeed.${table}
    alter events type int using last_seq - first_seq + 1, alter events set not null,
    alter workspace_id type text[] collate "C" using array[workspace_id],
    alter first_seq type bigint[] using array[first_seq],
    alter last_seq type bigint[] using array[last_seq];
  alter table runfeed.${table} rename workspace_id to workspace_ids;
  alter table runfeed.${table} rename first_seq to first_seqs;
  alter table runfeed.${table} rename last_seq to last_seqs;
  alter table runfeed.${table} alter workspace_ids set storage external, alter first_seqs set storage external,
    alter last_seqs set storage external;`;

export const groupedSpans: Migration = {
  name: 'GroupedSpans1798416000015',
  tables: `
    ${outwaitAutovacuum('runfeed.outbox, runfeed.ledger, runfeed.ledger_head')}
    drop view if exists runfeed.unstamped;
    ${groupSpansOf('outbox')}
    ${groupSpansOf('ledger')}
    alter table runfeed.ledger_head add relay_id uuid, add relay_stamped_at timestamptz;`,
};
