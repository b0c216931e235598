-- The ledger with a row for each span. The ledger itself has one for each pass of a relay, and only that row's position,
-- pass_position, has an index.
create or replace view runfeed.ledger_spans as
select pass.last_position as pass_position, pass.stamped_at, span.*
from runfeed.ledger pass, lateral (
  select workspace_id, first_seq, last_seq,
    pass.last_position - pass.events + sum((last_seq - first_seq + 1)::int) over (order by n) as last_position
  from unnest(pass.workspace_ids, pass.first_seqs, pass.last_seqs) with ordinality given (workspace_id, first_seq, last_seq, n)
) span;
