export const RUNS = `
  drop type if exists runfeed.draft;
  create type runfeed.draft as (
    request int, id text, workspace_id text, type text, name text, source text, kind text, query text,
    connection_name text, status text, key_name text, thread_id text, visible_to text[], run_id uuid, is_run boolean,
    started_at timestamptz
  );`;
