-- The bounds of each workspace's log, for other libs to read. A deleted workspace has no row.
--
-- A statement that uses neither the floor nor the gaps reads only the heads, because PostgreSQL drops an unused left join.
create or replace view runfeed.logs as
select h.workspace_id, h.head_seq, w.floor_seq, w.gaps
from runfeed.heads h left join runfeed.workspaces w on w.id = h.workspace_id;
