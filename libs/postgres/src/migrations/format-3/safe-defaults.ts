import type { Migration } from '../migration.js';

const NEW_SETTINGS =
  '"subject_claim":"sub","audience_claim":"aud","groups_prefix":"","filter":{},"allow_key_names":false';

export const safeDefaults: Migration = {
  name: 'SafeDefaults1798416000011',
  tables: `
  -- With a new revision, each JWT that was accepted under the old rules is verified again.
  update runfeed.issuers set revision = gen_random_uuid(), settings = (left(settings::text, -1) || ',${NEW_SETTINGS}}')::json;

  -- These tokens of operators see one subject of every tenant, and their requests could not say that this was meant.
  delete from runfeed.key_secrets where workspace_id = '_system' and token -> 'workspaceId' = 'null' and token ->> 'subject' is not null;

  alter table runfeed.keys
    -- Who a person is at the provider. These are null until their next sign-in.
    add issuer text collate "C",
    add sub text collate "C",
    add display_name text,
    add email text,
    add confirmed_at timestamptz,
    -- This is set once admins have been told of it.
    add lapses_at timestamptz;
  update runfeed.keys set confirmed_at = coalesce(last_used_at, created_at) where kind = 'person';
  create index people_by_name on runfeed.keys (name) where kind = 'person';
  create index people_by_sub on runfeed.keys (sub) where kind = 'person';

  alter table runfeed.query_versions
    -- The table and attribute behind each column. A version that has none yet learns them at its next run.
    add column origins json not null default '[]',
    add column access text not null default 'auto' check (access in ('auto', 'kept_open', 'retired'));

  -- A migration has no encryption key, so it only marks each URL. The first core or worker to start encrypts what is marked.
  -- A stored URL is normalized and has no user name, so its origin is all that comes before the path.
  alter table runfeed.webhooks add column origin text not null default '';
  update runfeed.webhooks set origin = coalesce(substring(url from '^https?://[^/]+'), ''),
    url = case when name is null then 'clear.' || url else '' end;`,
};
