const TOKEN = 'add lease_token uuid not null default gen_random_uuid()';
const LEASE = `${TOKEN}, add leased_at timestamptz, add leased_until timestamptz`;

const JOBS_AND_ALERTS = `
  alter table runfeed.jobs rename to background_jobs;
  alter table runfeed.background_jobs rename constraint jobs_pkey to background_jobs_pkey;
  alter table runfeed.background_jobs rename constraint jobs_state_check to background_jobs_state_check;
  alter table runfeed.background_jobs rename constraint jobs_workspace_id_fkey to background_jobs_workspace_id_fkey;
  alter table runfeed.background_jobs ${LEASE};
  update runfeed.background_jobs set input = input - 'leased_until' where input -> 'leased_until' is not null;
  drop index runfeed.jobs_due;

  alter table runfeed.alerts rename to alert_rules;
  alter table runfeed.alert_rules rename constraint alerts_pkey to alert_rules_pkey;
  alter table runfeed.alert_rules drop lease, ${TOKEN}, add leased_until timestamptz;`;

const SCANS = `
  alter table runfeed.webhook_scans rename to subscription_scans;
  alter table runfeed.subscription_scans rename constraint webhook_scans_pkey to subscription_scans_pkey;
  alter table runfeed.subscription_scans rename constraint webhook_scans_workspace_id_fkey to subscription_scans_workspace_id_fkey;
  alter table runfeed.subscription_scans rename next_scan_at to due_at;
  alter table runfeed.subscription_scans drop scanned_at, ${LEASE};`;

const WEBHOOKS_AND_CONSUMERS = `
  drop index runfeed.webhooks_pending;
  alter index runfeed.webhooks_by_workspace rename to subscriptions_by_workspace;
  alter table runfeed.webhooks rename to subscriptions;
  alter table runfeed.subscriptions rename constraint webhooks_pkey to subscriptions_pkey;
  alter table runfeed.subscriptions rename constraint webhooks_state_check to subscriptions_state_check;
  alter table runfeed.subscriptions rename constraint webhooks_workspace_id_fkey to subscriptions_workspace_id_fkey;
  alter table runfeed.subscriptions rename suspect_seq to failed_through;
  alter table runfeed.subscriptions rename kept_from to copies_after;
  alter table runfeed.subscriptions rename kept_through to copies_through;
  alter table runfeed.subscriptions rename kept_bytes to copies_bytes;
  alter table runfeed.subscriptions rename offered_seq to copies_checked_seq;
  alter table runfeed.subscriptions rename lease to leased_events;
  alter table runfeed.subscriptions rename delivered to accepted_requests;
  alter table runfeed.subscriptions rename failed to failed_requests;
  alter table runfeed.subscriptions rename batched to delivered;
  alter table runfeed.subscriptions add kind text not null default 'webhook', ${LEASE},
    alter url drop not null, alter secret drop not null,
    alter origin drop not null, alter origin drop default,
    alter header_names drop not null, alter header_names drop default,
    alter batch_size drop not null, alter batch_size drop default,
    alter format drop not null, alter format drop default;

  -- "batched" counted only the events after the first of each request.
  update runfeed.subscriptions set delivered = delivered + accepted_requests, state = case when held then 'active' else state end;
  update runfeed.subscriptions
    set kind = 'consumer', url = null, secret = null, origin = null, header_names = null, batch_size = null, format = null
    where name is not null;
  -- A client can still acknowledge the events that it pulled before the upgrade.
  update runfeed.subscriptions set lease_token = (leased_events ->> 'id')::uuid, leased_until = due_at,
      leased_at = coalesce((leased_events ->> 'taken_at')::timestamptz, due_at), leased_events = leased_events - 'id' - 'taken_at'
    where leased_events is not null;

  alter table runfeed.subscriptions drop held, drop turn, alter kind drop default,
    add constraint subscriptions_kind_check check (case kind
      when 'webhook' then name is null and num_nulls(url, secret, origin, header_names, batch_size, format) = 0
      when 'consumer' then name is not null and num_nonnulls(url, secret, origin, header_names, batch_size, format) = 0
      else false end);
  create index webhooks_pending on runfeed.subscriptions (id) where kind = 'webhook' and state = 'active' and cursor < owed_seq;

  alter table runfeed.dead_letters rename cursor_id to subscription_id;
  alter table runfeed.dead_letters rename constraint dead_letters_cursor_id_fkey to dead_letters_subscription_id_fkey;
  alter table runfeed.owed_events rename cursor_id to subscription_id;
  alter table runfeed.owed_events rename constraint owed_events_cursor_id_fkey to owed_events_subscription_id_fkey;`;

/** Every table that older workers lease from gets a new name, so none of their statements on it works any more. */
export const SUBSCRIPTIONS = [JOBS_AND_ALERTS, SCANS, WEBHOOKS_AND_CONSUMERS].join('\n');
