import { expect, test } from 'vitest';
import { loseCommits, LOSSES } from '../faults/lost-commits.js';

const SURVIVES_REPLAY = ['alter table runfeed.continuity set logged', 'select runfeed.mark_continuous()'];
const FORGETS_ORIGIN = [
  `create or replace function runfeed.origin_of(of_table oid, written_by xid) returns text language sql as 'select 1::text'`,
  'select runfeed.mark_continuous()',
];

test.for(Object.keys(LOSSES))('without its guard, the test of %s fails', async (name) => {
  const tamper = name.includes('dump') ? FORGETS_ORIGIN : SURVIVES_REPLAY;
  await expect(loseCommits(LOSSES[name], tamper)).rejects.toThrow('a seq was used again');
});
