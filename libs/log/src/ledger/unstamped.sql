-- The outbox, read without stepping over its deleted rows. stamp-outbox.sql says how the floor moves.
create or replace view runfeed.unstamped as
select * from runfeed.outbox where id > (select outbox_floor from runfeed.ledger_head);
