import type { Migration } from '../migration.js';

export const access: Migration = {
  name: 'Access1798416000005',
  tables: `
    alter table runfeed.keys
      add column scopes text[],
      add column kind text not null default 'key',
      add column last_used_at timestamptz,
      add column sign_out_version bigint not null default -1,
      add column version_before bigint not null default 0;

    -- The settings are json, not jsonb, since a tenant's key set may hold any string.
    create table runfeed.issuers (
      workspace_id text collate "C" not null,
      name text collate "C" not null,
      revision uuid not null unique,
      settings json not null,
      primary key (workspace_id, name)
    );

    create table runfeed.sign_outs (
      workspace_id text collate "C" not null,
      subject text collate "C" not null,
      version bigint not null,
      jwts_until timestamptz,
      made_at timestamptz not null default now(),
      primary key (workspace_id, subject)
    );
    create index sign_outs_by_version on runfeed.sign_outs (version);
    create index sign_outs_by_age on runfeed.sign_outs (made_at);

    create table runfeed.gateway_readers (
      workspace_id text collate "C" not null,
      key_name text collate "C" not null,
      subject text collate "C" not null,
      gateway_id uuid not null references runfeed.gateways on delete cascade,
      streams int not null,
      primary key (workspace_id, key_name, subject, gateway_id)
    );
    create index gateway_readers_by_gateway on runfeed.gateway_readers (gateway_id);`,
};
