-- The tables after all migrations. `npm run migration` writes this file; it is only for reading.

CREATE SCHEMA runfeed;

CREATE TYPE runfeed.counted_run AS (
	workspace_id text COLLATE pg_catalog."C",
	seq bigint,
	ended_at timestamp with time zone,
	duration_ms double precision,
	rows bigint,
	measures text,
	status text COLLATE pg_catalog."C",
	will_retry boolean,
	type text COLLATE pg_catalog."C",
	source text COLLATE pg_catalog."C",
	kind text COLLATE pg_catalog."C",
	connection_name text COLLATE pg_catalog."C",
	code text COLLATE pg_catalog."C",
	name text COLLATE pg_catalog."C",
	query text COLLATE pg_catalog."C",
	cause text COLLATE pg_catalog."C",
	key_name text COLLATE pg_catalog."C",
	visible_to text[] COLLATE pg_catalog."C"
);

CREATE TYPE runfeed.draft AS (
	request integer,
	id uuid,
	is_new_run boolean,
	stated_end timestamp with time zone,
	step_index integer,
	digest bytea,
	workspace_id text,
	actor text,
	visible_to text[],
	traceparent text,
	run_id uuid,
	thread_id text,
	type text,
	source text,
	name text,
	kind text,
	query text,
	version bigint,
	connection_name text,
	timeout_seconds double precision,
	started_by text,
	parent_run_id uuid,
	attempt bigint,
	cancel_requested_at timestamp with time zone,
	cancel_reason text,
	progress text,
	labels text,
	status text,
	rows bigint,
	duration_ms double precision,
	error text,
	code text,
	given_started_at timestamp with time zone,
	given_ended_at timestamp with time zone,
	key_name text,
	cause text,
	trace_id uuid,
	measures text,
	will_retry boolean,
	error_line text,
	search_text text
);

CREATE TABLE runfeed.long_runs (
    run_id uuid NOT NULL,
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    running boolean NOT NULL,
    run_deleted boolean DEFAULT false NOT NULL,
    timeout interval,
    deadline_at timestamp with time zone,
    changed_at timestamp with time zone DEFAULT now() NOT NULL,
    channels text[] DEFAULT '{}'::text[] NOT NULL,
    finish_fingerprint text,
    expected_frames bigint,
    native_count integer DEFAULT 0 NOT NULL,
    native_max_seq bigint,
    native_bytes bigint DEFAULT 0 NOT NULL,
    step_bytes bigint DEFAULT 0 NOT NULL,
    canonical_bytes bigint DEFAULT 0 NOT NULL,
    revision integer DEFAULT 0 NOT NULL,
    sealed_watermark jsonb,
    seal text,
    above uuid,
    progress_event text,
    progress_unsent boolean DEFAULT false NOT NULL,
    progress_due_at timestamp with time zone,
    cancel_due boolean DEFAULT false NOT NULL,
    cancel_deadline_at timestamp with time zone,
    signals integer DEFAULT 0 NOT NULL,
    finishing_until timestamp with time zone,
    final_event text,
    parts_version bigint DEFAULT 0 NOT NULL,
    copied_version bigint,
    moved_run_at timestamp with time zone,
    drop_at timestamp with time zone,
    waiting boolean DEFAULT false NOT NULL,
    taken_at timestamp with time zone,
    retry_of uuid
)
WITH (fillfactor='70');

CREATE TABLE runfeed.runs (
    run_id uuid NOT NULL,
    event_id uuid NOT NULL,
    seq bigint NOT NULL,
    updated_at timestamp with time zone NOT NULL,
    started_at timestamp with time zone NOT NULL,
    ended_at timestamp with time zone,
    start_seq bigint,
    given_started_at timestamp with time zone,
    given_ended_at timestamp with time zone,
    cancel_requested_at timestamp with time zone,
    duration_ms double precision,
    timeout_seconds double precision,
    version bigint,
    attempt bigint,
    rows bigint,
    parent_run_id uuid,
    trace_id uuid,
    bytes integer NOT NULL,
    will_retry boolean,
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL,
    name text COLLATE pg_catalog."C",
    query text COLLATE pg_catalog."C",
    thread_id text COLLATE pg_catalog."C",
    visible_to text[] NOT NULL,
    audience text GENERATED ALWAYS AS (
CASE
    WHEN ('*'::text = ANY (visible_to)) THEN '*'::text
    WHEN (cardinality(visible_to) > 1) THEN ''::text
    ELSE visible_to[1]
END) STORED COLLATE pg_catalog."C",
    key_name text,
    actor text,
    started_by text,
    source text,
    kind text,
    connection_name text,
    code text,
    cause text,
    error_line text,
    search_text text,
    traceparent text,
    labels text,
    error text,
    progress text,
    cancel_reason text,
    measures text
)
WITH (autovacuum_vacuum_scale_factor='0.05', autovacuum_vacuum_threshold='10000', autovacuum_vacuum_insert_scale_factor='0.05');

CREATE TABLE runfeed.alert_history (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    muted boolean NOT NULL,
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL,
    summary text NOT NULL,
    "group" jsonb,
    path text NOT NULL
);

ALTER TABLE runfeed.alert_history ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME runfeed.alert_history_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE runfeed.alert_rules (
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    rule jsonb NOT NULL,
    watched_since timestamp with time zone DEFAULT now() NOT NULL,
    firing boolean DEFAULT false NOT NULL,
    changed_at timestamp with time zone,
    value double precision,
    note text,
    evaluated_at timestamp with time zone,
    slow boolean DEFAULT false NOT NULL,
    due_at timestamp with time zone DEFAULT now() NOT NULL,
    leased_at timestamp with time zone,
    late jsonb DEFAULT '[]'::jsonb NOT NULL,
    seen_seq bigint DEFAULT 0,
    lease_token uuid DEFAULT gen_random_uuid() NOT NULL,
    leased_until timestamp with time zone,
    incidents jsonb DEFAULT '[]'::jsonb NOT NULL,
    paged jsonb DEFAULT '[]'::jsonb NOT NULL,
    changes bigint DEFAULT 0 NOT NULL,
    fired_path text,
    has_runs boolean DEFAULT true NOT NULL,
    next_tick_at timestamp with time zone,
    last_tick jsonb,
    muted_until timestamp with time zone,
    expected_at timestamp with time zone DEFAULT now() NOT NULL
)
WITH (fillfactor='50');

CREATE TABLE runfeed.background_jobs (
    id uuid NOT NULL,
    kind text NOT NULL,
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    input jsonb NOT NULL,
    state text DEFAULT 'pending'::text NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    error text,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    due_at timestamp with time zone DEFAULT now() NOT NULL,
    lease_token uuid DEFAULT gen_random_uuid() NOT NULL,
    leased_at timestamp with time zone,
    leased_until timestamp with time zone,
    CONSTRAINT background_jobs_state_check CHECK ((state = ANY (ARRAY['pending'::text, 'dead'::text])))
);

CREATE TABLE runfeed.canonical_events (
    run_id uuid NOT NULL,
    seq bigint NOT NULL,
    envelope text NOT NULL
);

CREATE TABLE runfeed.changed_runs (
    run_id uuid NOT NULL,
    seq bigint NOT NULL,
    revision bigint NOT NULL,
    workspace_id text NOT NULL COLLATE pg_catalog."C"
);

CREATE TABLE runfeed.clickhouse (
    singleton boolean DEFAULT true NOT NULL,
    phase text DEFAULT 'copying'::text NOT NULL,
    indexes text DEFAULT 'kept'::text NOT NULL,
    blocks int8multirange NOT NULL,
    last_block bigint NOT NULL,
    moves_from timestamp with time zone NOT NULL,
    failed_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    due_at timestamp with time zone DEFAULT now() NOT NULL,
    lease_token uuid DEFAULT gen_random_uuid() NOT NULL,
    leased_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    leased_until timestamp with time zone,
    CONSTRAINT clickhouse_indexes_check CHECK ((indexes = ANY (ARRAY['kept'::text, 'dropping'::text, 'dropped'::text]))),
    CONSTRAINT clickhouse_phase_check CHECK ((phase = ANY (ARRAY['copying'::text, 'serving'::text, 'returning'::text]))),
    CONSTRAINT clickhouse_singleton_check CHECK (singleton)
);

CREATE TABLE runfeed.connections (
    id uuid NOT NULL,
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    url text NOT NULL,
    superuser boolean NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE UNLOGGED TABLE runfeed.continuity (
    singleton boolean DEFAULT true NOT NULL,
    origin text NOT NULL,
    CONSTRAINT continuity_singleton_check CHECK (singleton)
);

CREATE TABLE runfeed.copy_marks (
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    copied_seq bigint DEFAULT 0 NOT NULL,
    copied_at timestamp with time zone DEFAULT now() NOT NULL,
    copied_end bigint,
    due_seq bigint DEFAULT 0 NOT NULL,
    due_at timestamp with time zone DEFAULT now() NOT NULL,
    moved_seq bigint DEFAULT 0 NOT NULL,
    moved_start bigint,
    moved_end bigint,
    moved_id text COLLATE pg_catalog."C",
    expired_before bigint DEFAULT 0 NOT NULL,
    erasures bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='30');

CREATE TABLE runfeed.dead_letters (
    subscription_id uuid NOT NULL,
    seq bigint NOT NULL,
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL,
    key_name text COLLATE pg_catalog."C",
    run_id uuid,
    visible_to text[] NOT NULL,
    attempts integer NOT NULL,
    error text,
    failed_at timestamp with time zone DEFAULT now() NOT NULL,
    resend boolean DEFAULT false NOT NULL,
    envelope text NOT NULL
);

CREATE TABLE runfeed.deployment (
    singleton boolean DEFAULT true NOT NULL,
    epoch text DEFAULT "left"(replace((gen_random_uuid())::text, '-'::text, ''::text), 12) NOT NULL,
    key_version bigint DEFAULT 0 NOT NULL,
    start_seq bigint DEFAULT 0 NOT NULL,
    recovered_at timestamp with time zone,
    CONSTRAINT installation_singleton_check CHECK (singleton)
);

CREATE TABLE runfeed.destinations (
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    folders text[] NOT NULL
);

CREATE TABLE runfeed.edit_claims (
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    claim text NOT NULL COLLATE pg_catalog."C",
    fingerprint text NOT NULL,
    new_id uuid NOT NULL,
    salt text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE TABLE runfeed.event_viewers (
    seq bigint NOT NULL,
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    subject text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='10000');

CREATE TABLE runfeed.events (
    seq bigint NOT NULL,
    ts timestamp with time zone NOT NULL,
    run_id uuid,
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL COLLATE pg_catalog."C",
    name text COLLATE pg_catalog."C",
    source text,
    kind text,
    query text,
    connection_name text,
    status text,
    key_name text,
    thread_id text COLLATE pg_catalog."C",
    visible_to text[] NOT NULL,
    audience text GENERATED ALWAYS AS (
CASE
    WHEN ('*'::text = ANY (visible_to)) THEN '*'::text
    WHEN (cardinality(visible_to) > 1) THEN ''::text
    ELSE visible_to[1]
END) STORED COLLATE pg_catalog."C",
    envelope text NOT NULL,
    duration_ms double precision,
    trace_id uuid,
    parent_run_id uuid,
    code text,
    cause text,
    started_by text,
    labels text,
    step_index integer,
    digest bytea,
    will_retry boolean,
    error_line text,
    search_text text
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='10000');

CREATE TABLE runfeed.exports (
    id uuid NOT NULL,
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    query text COLLATE pg_catalog."C",
    version integer,
    params json NOT NULL,
    key_name text,
    cron text NOT NULL,
    timezone text NOT NULL,
    format text NOT NULL,
    destination text NOT NULL,
    created_by text NOT NULL,
    next_run_at timestamp(3) with time zone NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    bom boolean DEFAULT false NOT NULL,
    runs jsonb,
    exported_seq bigint DEFAULT 0 NOT NULL,
    file_at timestamp with time zone,
    file_through bigint,
    file_run_id uuid
);

CREATE TABLE runfeed.gateway_readers (
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    key_name text NOT NULL COLLATE pg_catalog."C",
    subject text NOT NULL COLLATE pg_catalog."C",
    gateway_id uuid NOT NULL,
    open_streams integer NOT NULL
);

CREATE TABLE runfeed.gateway_streams (
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    gateway_id uuid NOT NULL,
    streams integer NOT NULL,
    by_key jsonb NOT NULL
);

CREATE TABLE runfeed.gateways (
    id uuid NOT NULL,
    reported_at timestamp with time zone NOT NULL
);

CREATE TABLE runfeed.heads (
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    head_seq bigint DEFAULT 0 NOT NULL,
    events_written bigint DEFAULT 0 NOT NULL,
    bytes_written bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='30', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000', vacuum_truncate='false');

CREATE TABLE runfeed.held_runs (
    run_id uuid NOT NULL,
    until timestamp with time zone NOT NULL,
    workspace_id text NOT NULL COLLATE pg_catalog."C"
);

CREATE TABLE runfeed.idempotency_claims (
    created_at timestamp with time zone NOT NULL,
    seq bigint NOT NULL,
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    claim text NOT NULL COLLATE pg_catalog."C",
    fingerprint text NOT NULL,
    envelope text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='10000');

CREATE TABLE runfeed.issuers (
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    revision uuid NOT NULL,
    settings json NOT NULL
);

CREATE TABLE runfeed.key_secrets (
    hash text NOT NULL COLLATE pg_catalog."C",
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    key_name text NOT NULL COLLATE pg_catalog."C",
    valid_until timestamp with time zone,
    token jsonb
);

CREATE TABLE runfeed.keys (
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    role text NOT NULL,
    read_only boolean NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    expires_at timestamp with time zone,
    revoked_at timestamp with time zone,
    version bigint DEFAULT 0 NOT NULL,
    scopes text[],
    kind text DEFAULT 'key'::text NOT NULL,
    used_at timestamp with time zone,
    issuer text COLLATE pg_catalog."C",
    sub text COLLATE pg_catalog."C",
    display_name text,
    email text,
    confirmed_at timestamp with time zone,
    lapses_at timestamp with time zone,
    CONSTRAINT keys_check CHECK (((role = 'operator'::text) = (workspace_id = '_system'::text))),
    CONSTRAINT keys_role_check CHECK ((role = ANY (ARRAY['member'::text, 'admin'::text, 'operator'::text])))
);

CREATE TABLE runfeed.ledger (
    last_position bigint NOT NULL,
    first_seqs bigint[] NOT NULL,
    last_seqs bigint[] NOT NULL,
    bytes bigint NOT NULL,
    total_bytes bigint NOT NULL,
    stamped_at timestamp with time zone NOT NULL,
    workspace_ids text[] NOT NULL COLLATE pg_catalog."C",
    events integer NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='10000');
ALTER TABLE ONLY runfeed.ledger ALTER COLUMN first_seqs SET STORAGE EXTERNAL;
ALTER TABLE ONLY runfeed.ledger ALTER COLUMN last_seqs SET STORAGE EXTERNAL;
ALTER TABLE ONLY runfeed.ledger ALTER COLUMN workspace_ids SET STORAGE EXTERNAL;

CREATE TABLE runfeed.ledger_floor (
    singleton boolean DEFAULT true NOT NULL,
    "position" bigint DEFAULT 0 NOT NULL,
    gaps jsonb DEFAULT '[]'::jsonb NOT NULL,
    CONSTRAINT ledger_floor_singleton_check CHECK (singleton)
);

CREATE TABLE runfeed.ledger_head (
    singleton boolean DEFAULT true NOT NULL,
    "position" bigint DEFAULT 0 NOT NULL,
    total_bytes bigint DEFAULT 0 NOT NULL,
    outbox_floor bigint DEFAULT 0 NOT NULL,
    pending_id bigint DEFAULT 0 NOT NULL,
    pending_xact xid8 DEFAULT '0'::xid8 NOT NULL,
    relay_id uuid,
    relay_stamped_at timestamp with time zone,
    CONSTRAINT ledger_head_singleton_check CHECK (singleton)
)
WITH (fillfactor='10', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000', vacuum_truncate='false');

CREATE VIEW runfeed.ledger_spans AS
 SELECT pass.last_position AS pass_position,
    pass.stamped_at,
    span.workspace_id,
    span.first_seq,
    span.last_seq,
    span.last_position
   FROM runfeed.ledger pass,
    LATERAL ( SELECT given.workspace_id,
            given.first_seq,
            given.last_seq,
            ((pass.last_position - pass.events) + sum((((given.last_seq - given.first_seq) + 1))::integer) OVER (ORDER BY given.n)) AS last_position
           FROM UNNEST(pass.workspace_ids, pass.first_seqs, pass.last_seqs) WITH ORDINALITY given(workspace_id, first_seq, last_seq, n)) span;

CREATE TABLE runfeed.limits (
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    writes_per_second integer,
    max_streams integer,
    max_streams_per_key integer,
    event_retention_seconds bigint,
    run_retention_seconds bigint,
    version bigint NOT NULL,
    paid_until timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    oldest_event_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL
)
WITH (fillfactor='50');

CREATE VIEW runfeed.log_position AS
 SELECT d.epoch,
    h."position",
    d.recovered_at,
    d.start_seq
   FROM runfeed.deployment d,
    runfeed.ledger_head h;

CREATE TABLE runfeed.workspaces (
    id text NOT NULL COLLATE pg_catalog."C",
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    floor_seq bigint DEFAULT 0 NOT NULL,
    deleted_at timestamp with time zone,
    version bigint,
    gaps jsonb DEFAULT '[]'::jsonb NOT NULL,
    due_seq bigint DEFAULT 0 NOT NULL,
    cut_seq bigint DEFAULT 0 NOT NULL,
    cut_at timestamp with time zone,
    writes_dropped bigint DEFAULT 0 NOT NULL,
    oldest_run_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE VIEW runfeed.logs AS
 SELECT h.workspace_id,
    h.head_seq,
    w.floor_seq,
    w.gaps
   FROM (runfeed.heads h
     LEFT JOIN runfeed.workspaces w ON ((w.id = h.workspace_id)));

CREATE TABLE runfeed.mcp_subscriptions (
    session text NOT NULL COLLATE pg_catalog."C",
    uri text NOT NULL COLLATE pg_catalog."C",
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    key_id text NOT NULL COLLATE pg_catalog."C",
    after_seq bigint NOT NULL,
    used_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE TABLE runfeed.migrations (
    id integer NOT NULL,
    "timestamp" bigint NOT NULL,
    name character varying NOT NULL
);

CREATE SEQUENCE runfeed.migrations_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE runfeed.migrations_id_seq OWNED BY runfeed.migrations.id;

CREATE VIEW runfeed.moved_parts AS
 SELECT long_runs.run_id,
    long_runs.workspace_id
   FROM runfeed.long_runs
  WHERE ((long_runs.moved_run_at IS NOT NULL) AND (NOT long_runs.run_deleted));

CREATE TABLE runfeed.moved_threads (
    thread_hash uuid NOT NULL,
    updated_at bigint NOT NULL,
    workspace_id text NOT NULL COLLATE pg_catalog."C"
);

CREATE TABLE runfeed.native_frames (
    run_id uuid NOT NULL,
    seq bigint NOT NULL,
    arrival integer NOT NULL,
    provider text NOT NULL,
    frame text NOT NULL
);

CREATE TABLE runfeed.outbox (
    id bigint NOT NULL,
    first_seqs bigint[] NOT NULL,
    last_seqs bigint[] NOT NULL,
    bytes bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    workspace_ids text[] NOT NULL COLLATE pg_catalog."C",
    events integer NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000', vacuum_truncate='false');
ALTER TABLE ONLY runfeed.outbox ALTER COLUMN first_seqs SET STORAGE EXTERNAL;
ALTER TABLE ONLY runfeed.outbox ALTER COLUMN last_seqs SET STORAGE EXTERNAL;
ALTER TABLE ONLY runfeed.outbox ALTER COLUMN workspace_ids SET STORAGE EXTERNAL;

ALTER TABLE runfeed.outbox ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME runfeed.outbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE runfeed.owed_events (
    subscription_id uuid NOT NULL,
    seq bigint NOT NULL,
    ts timestamp with time zone NOT NULL,
    run_id uuid,
    bytes integer NOT NULL,
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL,
    key_name text COLLATE pg_catalog."C",
    visible_to text[] NOT NULL,
    envelope text
);

CREATE TABLE runfeed.run_steps (
    run_id uuid NOT NULL,
    index integer NOT NULL,
    seq bigint NOT NULL,
    digest bytea NOT NULL,
    envelope text NOT NULL
);

CREATE VIEW runfeed.packed_parts AS
 SELECT l.run_id,
    l.parts_version,
    (1500 + sized.size) AS bytes,
    (json_build_object('long_run', to_json(l.*), 'steps', ARRAY( SELECT to_json(s.*) AS to_json
           FROM runfeed.run_steps s
          WHERE (s.run_id = l.run_id)), 'frames', ARRAY( SELECT to_json(f.*) AS to_json
           FROM runfeed.native_frames f
          WHERE (f.run_id = l.run_id)), 'canonical', ARRAY( SELECT to_json(c.*) AS to_json
           FROM runfeed.canonical_events c
          WHERE (c.run_id = l.run_id))))::text AS parts
   FROM runfeed.long_runs l,
    LATERAL ( SELECT (((l.step_bytes + l.native_bytes) + (100 * l.native_count)) + l.canonical_bytes) AS size) sized
  WHERE ((sized.size <= (1024 * 1024)) AND (NOT l.run_deleted));

CREATE TABLE runfeed.query_versions (
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    version integer NOT NULL,
    connection text NOT NULL COLLATE pg_catalog."C",
    sql text NOT NULL,
    description text,
    params json NOT NULL,
    keys text[] NOT NULL,
    mask text[] NOT NULL,
    columns text[] NOT NULL,
    timeout_seconds double precision NOT NULL,
    max_rows bigint,
    created_by text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    origins json DEFAULT '[]'::json NOT NULL,
    access text DEFAULT 'auto'::text NOT NULL,
    CONSTRAINT query_versions_access_check CHECK ((access = ANY (ARRAY['auto'::text, 'kept_open'::text, 'retired'::text])))
);

CREATE TABLE runfeed.rollups (
    start timestamp with time zone NOT NULL,
    count bigint NOT NULL,
    id uuid NOT NULL,
    span integer NOT NULL,
    will_retry boolean,
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    cube text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL,
    type text COLLATE pg_catalog."C",
    source text,
    kind text,
    connection_name text,
    code text,
    name text COLLATE pg_catalog."C",
    query text,
    cause text,
    key_name text,
    visible_to text[],
    audience text GENERATED ALWAYS AS (
CASE
    WHEN ('*'::text = ANY (visible_to)) THEN '*'::text
    WHEN (cardinality(visible_to) > 1) THEN ''::text
    ELSE visible_to[1]
END) STORED COLLATE pg_catalog."C",
    rows numeric NOT NULL,
    duration_ms numeric NOT NULL,
    measure_names text[],
    measure_sums numeric[],
    bins smallint[] NOT NULL,
    counts integer[] NOT NULL
)
WITH (fillfactor='80', toast_tuple_target='4000', autovacuum_vacuum_scale_factor='0.05', autovacuum_vacuum_threshold='10000', autovacuum_vacuum_insert_scale_factor='0.05');

CREATE TABLE runfeed.run_terms (
    run_id uuid NOT NULL,
    terms integer[] NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.05', autovacuum_vacuum_threshold='10000', autovacuum_vacuum_insert_scale_factor='0.05');
ALTER TABLE ONLY runfeed.run_terms ALTER COLUMN terms SET STATISTICS 0;

CREATE TABLE runfeed.run_viewers (
    started_at timestamp with time zone NOT NULL,
    run_id uuid NOT NULL,
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    subject text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='10000');

CREATE TABLE runfeed.saved_queries (
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    first_version integer DEFAULT 1 NOT NULL,
    version integer DEFAULT 1 NOT NULL
);

CREATE TABLE runfeed.set_aside (
    id bigint NOT NULL,
    staged_at timestamp with time zone NOT NULL,
    refused_at timestamp with time zone DEFAULT now() NOT NULL,
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    body text,
    reason text NOT NULL
);

CREATE TABLE runfeed.sign_outs (
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    subject text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    jwts_until timestamp with time zone,
    signed_out_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE TABLE runfeed.staged (
    id bigint NOT NULL,
    staged_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    body text NOT NULL,
    CONSTRAINT staged_kind_check CHECK ((kind = ANY (ARRAY['event'::text, 'run'::text])))
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000', vacuum_truncate='false');

ALTER TABLE runfeed.staged ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME runfeed.staged_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE runfeed.subscription_scans (
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    scanned_seq bigint DEFAULT 0 NOT NULL,
    due_at timestamp with time zone DEFAULT now() NOT NULL,
    lease_token uuid DEFAULT gen_random_uuid() NOT NULL,
    leased_at timestamp with time zone,
    leased_until timestamp with time zone
)
WITH (fillfactor='30');

CREATE TABLE runfeed.subscriptions (
    id uuid NOT NULL,
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    key_workspace_id text NOT NULL COLLATE pg_catalog."C",
    key_name text NOT NULL COLLATE pg_catalog."C",
    url text,
    filter jsonb NOT NULL,
    secret text,
    old_secret text,
    old_secret_until timestamp with time zone,
    state text DEFAULT 'active'::text NOT NULL,
    disabled_reason text,
    cursor bigint NOT NULL,
    owed_seq bigint NOT NULL,
    slow boolean DEFAULT false NOT NULL,
    due_at timestamp with time zone DEFAULT now() NOT NULL,
    accepted_requests bigint DEFAULT 0 NOT NULL,
    failed_requests bigint DEFAULT 0 NOT NULL,
    failures integer DEFAULT 0 NOT NULL,
    failing_since timestamp with time zone,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    name text COLLATE pg_catalog."C",
    headers text,
    header_names text[],
    batch_size integer,
    format text,
    delivered bigint DEFAULT 0 NOT NULL,
    max_attempts integer,
    failed_seq bigint,
    failed_through bigint DEFAULT 0 NOT NULL,
    last_error text,
    leased_events jsonb,
    copies_after bigint DEFAULT 0 NOT NULL,
    copies_through bigint DEFAULT 0 NOT NULL,
    copies_bytes bigint DEFAULT 0 NOT NULL,
    copies_checked_seq bigint DEFAULT 0 NOT NULL,
    started_over_at timestamp with time zone DEFAULT now() NOT NULL,
    stalled_since timestamp with time zone,
    batch_bytes integer,
    origin text,
    kind text NOT NULL,
    lease_token uuid DEFAULT gen_random_uuid() NOT NULL,
    leased_at timestamp with time zone,
    leased_until timestamp with time zone,
    routing_key text,
    paced_until timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    CONSTRAINT subscriptions_kind_check CHECK (
CASE kind
    WHEN 'webhook'::text THEN ((name IS NULL) AND (num_nulls(url, secret, origin, header_names, batch_size, format) = 0))
    WHEN 'consumer'::text THEN ((name IS NOT NULL) AND (num_nonnulls(url, secret, origin, header_names, batch_size, format) = 0))
    ELSE false
END),
    CONSTRAINT subscriptions_routing_key_check CHECK (((routing_key IS NOT NULL) = (NOT (format IS DISTINCT FROM 'pagerduty'::text)))),
    CONSTRAINT subscriptions_state_check CHECK ((state = ANY (ARRAY['active'::text, 'paused'::text, 'disabled'::text])))
)
WITH (fillfactor='50');

CREATE VIEW runfeed.unstamped AS
 SELECT outbox.id,
    outbox.created_at,
    unnest(outbox.workspace_ids) AS workspace_id,
    unnest(outbox.first_seqs) AS first_seq
   FROM runfeed.outbox
  WHERE (outbox.id > ( SELECT ledger_head.outbox_floor
           FROM runfeed.ledger_head));

CREATE TABLE runfeed.uptime_spans (
    since timestamp with time zone NOT NULL,
    until timestamp with time zone NOT NULL
)
WITH (fillfactor='50');

CREATE TABLE runfeed.watermarks (
    workspace_id text NOT NULL COLLATE pg_catalog."C",
    seq bigint DEFAULT 0 NOT NULL,
    folded_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    rebuilding boolean DEFAULT false NOT NULL
)
WITH (fillfactor='30');

CREATE TABLE runfeed.webhook_attempts (
    webhook_id uuid NOT NULL,
    slot integer NOT NULL,
    id uuid NOT NULL,
    at timestamp with time zone NOT NULL,
    seq bigint NOT NULL,
    event_id uuid NOT NULL,
    ok boolean NOT NULL,
    status integer,
    error text,
    duration_ms integer NOT NULL
)
WITH (fillfactor='50');

ALTER TABLE ONLY runfeed.migrations ALTER COLUMN id SET DEFAULT nextval('runfeed.migrations_id_seq'::regclass);

ALTER TABLE ONLY runfeed.migrations
    ADD CONSTRAINT "PK_8c82d7f526340ab734260ea46be" PRIMARY KEY (id);

ALTER TABLE ONLY runfeed.alert_history
    ADD CONSTRAINT alert_history_pkey PRIMARY KEY (workspace_id, name, id);

ALTER TABLE ONLY runfeed.alert_rules
    ADD CONSTRAINT alert_rules_pkey PRIMARY KEY (workspace_id, name);

ALTER TABLE ONLY runfeed.background_jobs
    ADD CONSTRAINT background_jobs_pkey PRIMARY KEY (id);

ALTER TABLE ONLY runfeed.canonical_events
    ADD CONSTRAINT canonical_events_pkey PRIMARY KEY (run_id, seq);

ALTER TABLE ONLY runfeed.changed_runs
    ADD CONSTRAINT changed_runs_pkey PRIMARY KEY (run_id);

ALTER TABLE ONLY runfeed.clickhouse
    ADD CONSTRAINT clickhouse_pkey PRIMARY KEY (singleton);

ALTER TABLE ONLY runfeed.connections
    ADD CONSTRAINT connections_pkey PRIMARY KEY (id);

ALTER TABLE ONLY runfeed.connections
    ADD CONSTRAINT connections_workspace_id_name_key UNIQUE (workspace_id, name);

ALTER TABLE ONLY runfeed.continuity
    ADD CONSTRAINT continuity_pkey PRIMARY KEY (singleton);

ALTER TABLE ONLY runfeed.copy_marks
    ADD CONSTRAINT copy_marks_pkey PRIMARY KEY (workspace_id);

ALTER TABLE ONLY runfeed.dead_letters
    ADD CONSTRAINT dead_letters_pkey PRIMARY KEY (subscription_id, seq);

ALTER TABLE ONLY runfeed.destinations
    ADD CONSTRAINT destinations_pkey PRIMARY KEY (workspace_id);

ALTER TABLE ONLY runfeed.edit_claims
    ADD CONSTRAINT edit_claims_pkey PRIMARY KEY (workspace_id, claim);

ALTER TABLE ONLY runfeed.event_viewers
    ADD CONSTRAINT event_viewers_pkey PRIMARY KEY (workspace_id, subject, seq);

ALTER TABLE ONLY runfeed.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (workspace_id, seq);

ALTER TABLE ONLY runfeed.exports
    ADD CONSTRAINT exports_pkey PRIMARY KEY (id);

ALTER TABLE ONLY runfeed.exports
    ADD CONSTRAINT exports_workspace_id_name_key UNIQUE (workspace_id, name);

ALTER TABLE ONLY runfeed.gateway_readers
    ADD CONSTRAINT gateway_readers_pkey PRIMARY KEY (workspace_id, key_name, subject, gateway_id);

ALTER TABLE ONLY runfeed.gateway_streams
    ADD CONSTRAINT gateway_streams_pkey PRIMARY KEY (workspace_id, gateway_id);

ALTER TABLE ONLY runfeed.gateways
    ADD CONSTRAINT gateways_pkey PRIMARY KEY (id);

ALTER TABLE ONLY runfeed.heads
    ADD CONSTRAINT heads_pkey PRIMARY KEY (workspace_id);

ALTER TABLE ONLY runfeed.held_runs
    ADD CONSTRAINT held_runs_pkey PRIMARY KEY (run_id);

ALTER TABLE ONLY runfeed.idempotency_claims
    ADD CONSTRAINT idempotency_claims_pkey PRIMARY KEY (workspace_id, claim);

ALTER TABLE ONLY runfeed.deployment
    ADD CONSTRAINT installation_pkey PRIMARY KEY (singleton);

ALTER TABLE ONLY runfeed.issuers
    ADD CONSTRAINT issuers_pkey PRIMARY KEY (workspace_id, name);

ALTER TABLE ONLY runfeed.issuers
    ADD CONSTRAINT issuers_revision_key UNIQUE (revision);

ALTER TABLE ONLY runfeed.key_secrets
    ADD CONSTRAINT key_secrets_pkey PRIMARY KEY (hash);

ALTER TABLE ONLY runfeed.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (workspace_id, name);

ALTER TABLE ONLY runfeed.ledger_floor
    ADD CONSTRAINT ledger_floor_pkey PRIMARY KEY (singleton);

ALTER TABLE ONLY runfeed.ledger_head
    ADD CONSTRAINT ledger_head_pkey PRIMARY KEY (singleton);

ALTER TABLE ONLY runfeed.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY (last_position);

ALTER TABLE ONLY runfeed.long_runs
    ADD CONSTRAINT long_runs_pkey PRIMARY KEY (run_id);

ALTER TABLE ONLY runfeed.mcp_subscriptions
    ADD CONSTRAINT mcp_subscriptions_pkey PRIMARY KEY (session, uri);

ALTER TABLE ONLY runfeed.moved_threads
    ADD CONSTRAINT moved_threads_pkey PRIMARY KEY (workspace_id, thread_hash);

ALTER TABLE ONLY runfeed.native_frames
    ADD CONSTRAINT native_frames_pkey PRIMARY KEY (run_id, seq);

ALTER TABLE ONLY runfeed.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (id);

ALTER TABLE ONLY runfeed.owed_events
    ADD CONSTRAINT owed_events_pkey PRIMARY KEY (subscription_id, seq);

ALTER TABLE ONLY runfeed.query_versions
    ADD CONSTRAINT query_versions_pkey PRIMARY KEY (workspace_id, name, version);

ALTER TABLE ONLY runfeed.rollups
    ADD CONSTRAINT rollups_pkey PRIMARY KEY (workspace_id, cube, span, start, id);

ALTER TABLE ONLY runfeed.run_steps
    ADD CONSTRAINT run_steps_pkey PRIMARY KEY (run_id, index);

ALTER TABLE ONLY runfeed.run_terms
    ADD CONSTRAINT run_terms_pkey PRIMARY KEY (run_id);

ALTER TABLE ONLY runfeed.run_viewers
    ADD CONSTRAINT run_viewers_pkey PRIMARY KEY (workspace_id, subject, started_at, run_id);

ALTER TABLE ONLY runfeed.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (run_id);

ALTER TABLE ONLY runfeed.saved_queries
    ADD CONSTRAINT saved_queries_pkey PRIMARY KEY (workspace_id, name);

ALTER TABLE ONLY runfeed.set_aside
    ADD CONSTRAINT set_aside_pkey PRIMARY KEY (id);

ALTER TABLE ONLY runfeed.sign_outs
    ADD CONSTRAINT sign_outs_pkey PRIMARY KEY (workspace_id, subject);

ALTER TABLE ONLY runfeed.staged
    ADD CONSTRAINT staged_pkey PRIMARY KEY (id);

ALTER TABLE ONLY runfeed.subscription_scans
    ADD CONSTRAINT subscription_scans_pkey PRIMARY KEY (workspace_id);

ALTER TABLE ONLY runfeed.subscriptions
    ADD CONSTRAINT subscriptions_pkey PRIMARY KEY (id);

ALTER TABLE ONLY runfeed.uptime_spans
    ADD CONSTRAINT uptime_pkey PRIMARY KEY (since);

ALTER TABLE ONLY runfeed.watermarks
    ADD CONSTRAINT watermarks_pkey PRIMARY KEY (workspace_id);

ALTER TABLE ONLY runfeed.webhook_attempts
    ADD CONSTRAINT webhook_attempts_pkey PRIMARY KEY (webhook_id, slot);

ALTER TABLE ONLY runfeed.limits
    ADD CONSTRAINT workspace_limits_pkey PRIMARY KEY (workspace_id);

ALTER TABLE ONLY runfeed.workspaces
    ADD CONSTRAINT workspaces_pkey PRIMARY KEY (id);

CREATE INDEX alert_history_by_time ON runfeed.alert_history USING btree (at);

CREATE INDEX alerts_due ON runfeed.alert_rules USING btree (slow, due_at);

CREATE INDEX all_runs_by_end ON runfeed.runs USING btree (ended_at) WHERE ((ended_at IS NOT NULL) AND (octet_length(workspace_id) <> 0));

CREATE INDEX all_runs_by_start ON runfeed.runs USING btree (started_at, run_id) WHERE (octet_length(workspace_id) <> 0);

CREATE INDEX changed_runs_by_seq ON runfeed.changed_runs USING btree (workspace_id, seq);

CREATE UNIQUE INDEX consumers_by_name ON runfeed.subscriptions USING btree (workspace_id, name) WHERE (name IS NOT NULL);

CREATE INDEX dead_letters_by_event ON runfeed.dead_letters USING btree (workspace_id, seq);

CREATE INDEX dead_letters_to_resend ON runfeed.dead_letters USING btree (subscription_id, seq) WHERE resend;

CREATE INDEX edit_claims_by_time ON runfeed.edit_claims USING btree (created_at);

CREATE INDEX events_by_audience ON runfeed.events USING btree (workspace_id, audience, seq) WHERE (audience IS NOT NULL);

CREATE INDEX events_by_run ON runfeed.events USING btree (run_id) WHERE (run_id IS NOT NULL);

CREATE INDEX events_by_thread ON runfeed.events USING btree (workspace_id, thread_id, seq) WHERE (thread_id IS NOT NULL);

CREATE INDEX failed_runs ON runfeed.runs USING btree (workspace_id, started_at, run_id) WHERE (status = 'error'::text);

CREATE INDEX gateway_readers_by_gateway ON runfeed.gateway_readers USING btree (gateway_id);

CREATE INDEX held_runs_by_time ON runfeed.held_runs USING btree (until);

CREATE INDEX idempotency_claims_by_time ON runfeed.idempotency_claims USING btree (created_at);

CREATE INDEX jobs_by_workspace ON runfeed.background_jobs USING btree (workspace_id, id);

CREATE INDEX jobs_due_by_workspace ON runfeed.background_jobs USING btree (kind, workspace_id, due_at) WHERE (state = 'pending'::text);

CREATE INDEX key_secrets_by_key ON runfeed.key_secrets USING btree (workspace_id, key_name);

CREATE INDEX keys_by_version ON runfeed.keys USING btree (version) WHERE (version > 0);

CREATE INDEX long_runs_below ON runfeed.long_runs USING btree (above) WHERE (running AND (above IS NOT NULL));

CREATE INDEX long_runs_deleted ON runfeed.long_runs USING btree (workspace_id) WHERE run_deleted;

CREATE INDEX long_runs_moved ON runfeed.long_runs USING btree (workspace_id, moved_run_at) WHERE ((moved_run_at IS NOT NULL) AND (NOT run_deleted));

CREATE INDEX long_runs_retries ON runfeed.long_runs USING btree (retry_of) WHERE (running AND (retry_of IS NOT NULL));

CREATE INDEX long_runs_running ON runfeed.long_runs USING btree (workspace_id) WHERE ((running)::integer = 1);

CREATE INDEX long_runs_to_drop ON runfeed.long_runs USING btree (drop_at) WHERE (drop_at IS NOT NULL);

CREATE INDEX mcp_subscriptions_by_key ON runfeed.mcp_subscriptions USING btree (key_id);

CREATE INDEX moved_threads_by_time ON runfeed.moved_threads USING btree (workspace_id, updated_at);

CREATE UNIQUE INDEX native_frames_by_arrival ON runfeed.native_frames USING btree (run_id, arrival) WHERE (arrival > 0);

CREATE INDEX owed_events_by_event ON runfeed.owed_events USING btree (workspace_id, seq);

CREATE INDEX people_by_name ON runfeed.keys USING btree (name) WHERE (kind = 'person'::text);

CREATE INDEX people_by_sub ON runfeed.keys USING btree (sub) WHERE (kind = 'person'::text);

CREATE INDEX rollups_by_audience ON runfeed.rollups USING btree (workspace_id, cube, span, audience, start) WHERE (audience IS NOT NULL);

CREATE INDEX run_terms_by_term ON runfeed.run_terms USING gin (terms) WITH (gin_pending_list_limit='512');

CREATE INDEX running_runs ON runfeed.runs USING btree (workspace_id, run_id) WHERE (status = 'running'::text);

CREATE INDEX runs_by_end ON runfeed.runs USING btree (workspace_id, ended_at, run_id) WHERE (ended_at IS NOT NULL);

CREATE INDEX runs_by_seq ON runfeed.runs USING btree (workspace_id, seq) WHERE (ended_at IS NOT NULL);

CREATE INDEX runs_by_start ON runfeed.runs USING btree (workspace_id, started_at, run_id);

CREATE INDEX runs_by_subject ON runfeed.runs USING btree (workspace_id, audience, started_at, run_id) WHERE (audience IS NOT NULL);

CREATE INDEX runs_by_title ON runfeed.runs USING btree (workspace_id, COALESCE(name, query)) WHERE (COALESCE(name, query) IS NOT NULL);

CREATE INDEX runs_in_thread ON runfeed.runs USING btree (workspace_id, thread_id) WHERE (thread_id IS NOT NULL);

CREATE INDEX set_aside_by_time ON runfeed.set_aside USING btree (refused_at);

CREATE INDEX set_aside_by_workspace ON runfeed.set_aside USING btree (workspace_id, id);

CREATE INDEX sign_outs_by_age ON runfeed.sign_outs USING btree (signed_out_at);

CREATE INDEX sign_outs_by_version ON runfeed.sign_outs USING btree (version);

CREATE INDEX staged_by_workspace ON runfeed.staged USING btree (workspace_id, id);

CREATE INDEX subscriptions_by_workspace ON runfeed.subscriptions USING btree (workspace_id, id);

CREATE INDEX tokens_by_expiry ON runfeed.key_secrets USING btree (valid_until) WHERE (token IS NOT NULL);

CREATE INDEX tokens_by_subject ON runfeed.key_secrets USING btree (((token ->> 'subject'::text))) WHERE (token IS NOT NULL);

CREATE INDEX webhooks_pending ON runfeed.subscriptions USING btree (id) WHERE ((kind = 'webhook'::text) AND (state = 'active'::text) AND (cursor < owed_seq));

CREATE INDEX workspace_limits_by_version ON runfeed.limits USING btree (version);

CREATE INDEX workspaces_by_oldest_run ON runfeed.workspaces USING btree (oldest_run_at);

CREATE INDEX workspaces_by_version ON runfeed.workspaces USING btree (version) WHERE (version IS NOT NULL);

CREATE TRIGGER count_version BEFORE UPDATE OF changed_at, revision, seal, final_event ON runfeed.long_runs FOR EACH ROW WHEN ((NOT old.running)) EXECUTE FUNCTION runfeed.count_version();

CREATE TRIGGER event_erased AFTER UPDATE OF envelope ON runfeed.events FOR EACH ROW EXECUTE FUNCTION runfeed.erase_copies();

CREATE TRIGGER follow_subscription_key AFTER UPDATE OF revoked_at, expires_at, scopes ON runfeed.keys FOR EACH ROW EXECUTE FUNCTION runfeed.follow_subscription_key();

CREATE TRIGGER forget_runs AFTER DELETE ON runfeed.runs REFERENCING OLD TABLE AS gone FOR EACH STATEMENT EXECUTE FUNCTION runfeed.forget_runs();

CREATE TRIGGER log_recovered AFTER UPDATE OF start_seq ON runfeed.deployment FOR EACH ROW EXECUTE FUNCTION runfeed.end_leases();

CREATE TRIGGER note_change AFTER UPDATE OF measures, labels ON runfeed.runs FOR EACH ROW WHEN ((old.ended_at IS NOT NULL)) EXECUTE FUNCTION runfeed.note_change();

CREATE TRIGGER recount_run AFTER UPDATE OF measures, labels, visible_to, key_name ON runfeed.runs FOR EACH ROW WHEN ((old.ended_at IS NOT NULL)) EXECUTE FUNCTION runfeed.recount_run();

CREATE TRIGGER run_named AFTER INSERT ON runfeed.events FOR EACH ROW WHEN (((new.type = 'app'::text) AND (new.run_id IS NOT NULL))) EXECUTE FUNCTION runfeed.advance_long_run();

CREATE TRIGGER run_started AFTER INSERT ON runfeed.runs FOR EACH ROW WHEN ((new.status = 'running'::text)) EXECUTE FUNCTION runfeed.advance_long_run();

CREATE TRIGGER run_steered AFTER INSERT ON runfeed.events FOR EACH ROW WHEN ((new.type = ANY (ARRAY['run.progress'::text, 'run.signal'::text]))) EXECUTE FUNCTION runfeed.advance_long_run();

CREATE TRIGGER runs_deleted AFTER DELETE ON runfeed.runs REFERENCING OLD TABLE AS gone FOR EACH STATEMENT EXECUTE FUNCTION runfeed.runs_deleted();

CREATE TRIGGER step_written AFTER INSERT ON runfeed.events FOR EACH ROW WHEN ((new.type = 'run.step'::text)) EXECUTE FUNCTION runfeed.advance_long_run();

CREATE TRIGGER viewers_added AFTER INSERT ON runfeed.events FOR EACH ROW WHEN ((new.audience = ''::text)) EXECUTE FUNCTION runfeed.keep_event_viewers();

CREATE TRIGGER viewers_added AFTER INSERT ON runfeed.runs FOR EACH ROW WHEN ((new.audience = ''::text)) EXECUTE FUNCTION runfeed.keep_run_viewers();

CREATE TRIGGER viewers_changed AFTER UPDATE OF visible_to ON runfeed.events FOR EACH ROW WHEN ((old.visible_to <> new.visible_to)) EXECUTE FUNCTION runfeed.keep_event_viewers();

CREATE TRIGGER viewers_changed AFTER UPDATE OF visible_to, started_at ON runfeed.runs FOR EACH ROW WHEN (((old.visible_to <> new.visible_to) OR (old.started_at <> new.started_at))) EXECUTE FUNCTION runfeed.keep_run_viewers();

CREATE TRIGGER viewers_removed AFTER DELETE ON runfeed.events FOR EACH ROW WHEN ((old.audience = ''::text)) EXECUTE FUNCTION runfeed.keep_event_viewers();

CREATE TRIGGER viewers_removed AFTER DELETE ON runfeed.runs FOR EACH ROW WHEN ((old.audience = ''::text)) EXECUTE FUNCTION runfeed.keep_run_viewers();

ALTER TABLE ONLY runfeed.alert_history
    ADD CONSTRAINT alert_history_workspace_id_name_fkey FOREIGN KEY (workspace_id, name) REFERENCES runfeed.alert_rules(workspace_id, name) ON DELETE CASCADE;

ALTER TABLE ONLY runfeed.background_jobs
    ADD CONSTRAINT background_jobs_workspace_id_fkey FOREIGN KEY (workspace_id) REFERENCES runfeed.workspaces(id);

ALTER TABLE ONLY runfeed.canonical_events
    ADD CONSTRAINT canonical_events_run_id_fkey FOREIGN KEY (run_id) REFERENCES runfeed.long_runs(run_id);

ALTER TABLE ONLY runfeed.connections
    ADD CONSTRAINT connections_workspace_id_fkey FOREIGN KEY (workspace_id) REFERENCES runfeed.workspaces(id);

ALTER TABLE ONLY runfeed.dead_letters
    ADD CONSTRAINT dead_letters_subscription_id_fkey FOREIGN KEY (subscription_id) REFERENCES runfeed.subscriptions(id) ON DELETE CASCADE;

ALTER TABLE ONLY runfeed.destinations
    ADD CONSTRAINT destinations_workspace_id_fkey FOREIGN KEY (workspace_id) REFERENCES runfeed.workspaces(id);

ALTER TABLE ONLY runfeed.exports
    ADD CONSTRAINT exports_workspace_id_fkey FOREIGN KEY (workspace_id) REFERENCES runfeed.workspaces(id);

ALTER TABLE ONLY runfeed.gateway_readers
    ADD CONSTRAINT gateway_readers_gateway_id_fkey FOREIGN KEY (gateway_id) REFERENCES runfeed.gateways(id) ON DELETE CASCADE;

ALTER TABLE ONLY runfeed.gateway_streams
    ADD CONSTRAINT gateway_streams_gateway_id_fkey FOREIGN KEY (gateway_id) REFERENCES runfeed.gateways(id) ON DELETE CASCADE;

ALTER TABLE ONLY runfeed.heads
    ADD CONSTRAINT heads_workspace_id_fkey FOREIGN KEY (workspace_id) REFERENCES runfeed.workspaces(id);

ALTER TABLE ONLY runfeed.key_secrets
    ADD CONSTRAINT key_secrets_workspace_id_key_name_fkey FOREIGN KEY (workspace_id, key_name) REFERENCES runfeed.keys(workspace_id, name);

ALTER TABLE ONLY runfeed.keys
    ADD CONSTRAINT keys_workspace_id_fkey FOREIGN KEY (workspace_id) REFERENCES runfeed.workspaces(id);

ALTER TABLE ONLY runfeed.mcp_subscriptions
    ADD CONSTRAINT mcp_subscriptions_workspace_id_fkey FOREIGN KEY (workspace_id) REFERENCES runfeed.workspaces(id);

ALTER TABLE ONLY runfeed.native_frames
    ADD CONSTRAINT native_frames_run_id_fkey FOREIGN KEY (run_id) REFERENCES runfeed.long_runs(run_id);

ALTER TABLE ONLY runfeed.owed_events
    ADD CONSTRAINT owed_events_subscription_id_fkey FOREIGN KEY (subscription_id) REFERENCES runfeed.subscriptions(id) ON DELETE CASCADE;

ALTER TABLE ONLY runfeed.query_versions
    ADD CONSTRAINT query_versions_workspace_id_fkey FOREIGN KEY (workspace_id) REFERENCES runfeed.workspaces(id);

ALTER TABLE ONLY runfeed.run_steps
    ADD CONSTRAINT run_steps_run_id_fkey FOREIGN KEY (run_id) REFERENCES runfeed.long_runs(run_id);

ALTER TABLE ONLY runfeed.saved_queries
    ADD CONSTRAINT saved_queries_workspace_id_fkey FOREIGN KEY (workspace_id) REFERENCES runfeed.workspaces(id);

ALTER TABLE ONLY runfeed.subscription_scans
    ADD CONSTRAINT subscription_scans_workspace_id_fkey FOREIGN KEY (workspace_id) REFERENCES runfeed.workspaces(id);

ALTER TABLE ONLY runfeed.subscriptions
    ADD CONSTRAINT subscriptions_workspace_id_fkey FOREIGN KEY (workspace_id) REFERENCES runfeed.workspaces(id);

ALTER TABLE ONLY runfeed.webhook_attempts
    ADD CONSTRAINT webhook_attempts_webhook_id_fkey FOREIGN KEY (webhook_id) REFERENCES runfeed.subscriptions(id) ON DELETE CASCADE;

ALTER TABLE ONLY runfeed.limits
    ADD CONSTRAINT workspace_limits_workspace_id_fkey FOREIGN KEY (workspace_id) REFERENCES runfeed.workspaces(id);

GRANT USAGE ON SCHEMA runfeed TO runfeed_writer;

GRANT ALL ON FUNCTION runfeed.emit(workspace text, body json) TO runfeed_writer;

GRANT ALL ON FUNCTION runfeed.emit(workspace text, body jsonb) TO runfeed_writer;

GRANT ALL ON FUNCTION runfeed.emit(workspace text, body text) TO runfeed_writer;

GRANT ALL ON FUNCTION runfeed.record_run(workspace text, body json) TO runfeed_writer;

GRANT ALL ON FUNCTION runfeed.record_run(workspace text, body jsonb) TO runfeed_writer;

GRANT ALL ON FUNCTION runfeed.record_run(workspace text, body text) TO runfeed_writer;
