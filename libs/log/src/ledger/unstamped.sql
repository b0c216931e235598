-- The outbox's spans, read without stepping over its deleted rows. stamp-outbox.sql says how the floor moves.
create or replace view runfeed.unstamped as
select id, created_at, unnest(workspace_ids) as workspace_id, unnest(first_seqs) as first_seq
from runfeed.outbox where id > (select outbox_floor from runfeed.ledger_head);
