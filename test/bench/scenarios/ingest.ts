import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { draftArguments } from '#log';
import { runDraft, RUNFEED_ITSELF } from '#protocol';
import { findPostgres } from '../../../libs/private-servers/src/index.js';
import { alternate } from '../rounds.js';
import { RUN, runOnRunfeed, withRunfeed } from '../runfeed.js';
import { figure } from '../table.js';

const BATCH = 500;

/** With every event overdue from the start, each publisher sends its next as soon as it has its answer. */
const FLAT_OUT = { streams: 1, rate: 1e7, drain: 60, settle: 0.2 };

/** Only the last run of each batch carries the generator's mark. */
export const IN_BATCHES = {
  ...FLAT_OUT,
  publishers: 4,
  body: [...Array.from({ length: BATCH - 1 }, () => ({ ...RUN, name: 'x'.repeat(24) })), RUN],
};

async function pgbench(generator, deployment, clients, script) {
  const args = ['-n', '-T', '4', '-c', String(clients), '-f', generator.file([script]), deployment.databaseUrl];
  const { stdout } = await promisify(execFile)(join(await findPostgres(), 'pgbench'), args);
  return { per_second: Number(/^tps = ([\d.]+)/m.exec(stdout)[1]) };
}

/** A run as the core would store it, for the baselines to write. */
async function sampleRun(admin) {
  const envelope = await admin.record({ ...RUN, name: 'x'.repeat(24) });
  return { envelope, text: JSON.stringify(envelope) };
}

/** Ordered by time, as Runfeed's own ids are. */
const orderedUuid = (counter) => `lpad(to_hex(${counter}), 32, '0')::uuid`;

export function ingest(generator) {
  return withRunfeed(async (deployment) => {
    const admin = await deployment.operator.createWorkspace();
    const workspace_id = admin.workspace;
    const writer = { principal: RUNFEED_ITSELF, workspaceId: workspace_id };
    const sample = runDraft(writer, { ...RUN, name: 'x'.repeat(24) });
    const [lines, body] = draftArguments([[sample]]);
    const drafts = `runfeed.drafts_of(replace('${lines}', '${sample.run_id}', ${orderedUuid(`nextval('run_ids')`)}::text))`;
    await deployment.sql('create sequence run_ids');
    // `append` gives up on a lock after a moment, which pgbench would take for a failure. So it is handed the lock.
    const script = `select runfeed.append(array['${workspace_id}'], ${drafts}, '${body}', null, true)
      from (select from runfeed.heads where workspace_id = '${workspace_id}' for no key update) locked;`;

    const ours = { ...FLAT_OUT, count: 40_000, publishers: 64, readers: [admin], writers: [admin] };
    const { runfeed, many, one } = await alternate({
      runfeed: () => runOnRunfeed(generator, deployment, ours),
      many: () => pgbench(generator, deployment, 64, script),
      one: () => pgbench(generator, deployment, 1, script),
    });
    return [
      {
        title: 'Ingest, one run a request',
        unit: 'runs/s',
        ours: ours.count / runfeed.elapsed_s,
        against: 'A transaction each',
        theirs: many.per_second,
        atLeast: 5,
        whole: runfeed.whole,
        note: `A transaction each from one client, with no wait for the lock: ${figure(one.per_second)}`,
      },
    ];
  });
}

function bareInsert({ envelope, text }) {
  const { workspace_id, type, name, source, entry, visible_to } = envelope;
  const fields = [workspace_id, type, name, source, entry.status, entry.key_name, `{${visible_to}}`, text];
  const rows = Array.from({ length: BATCH }, (_, n) => `(${n}, '${fields.join("', '")}')`);
  const columns = 'workspace_id, type, name, source, status, key_name, visible_to';
  const values = columns.replace('visible_to', 'visible_to::text[]');
  return `select nextval('first_seqs') as first \\gset
    with given (n, ${columns}, envelope) as (values ${rows.join()}), events as (
      insert into bare_events (seq, run_id, ts, ${columns}, envelope)
      select :first + n, ${orderedUuid(':first + n')}, now(), ${values}, envelope from given
    )
    insert into bare_runs (seq, run_id, event_id, started_at, updated_at, ended_at, bytes, ${columns})
    select :first + n, ${orderedUuid(':first + n')}, '${envelope.id}', now(), now(), now(), ${text.length}, ${values} from given;`;
}

export function batches(generator) {
  return withRunfeed(async (deployment) => {
    const admin = await deployment.operator.createWorkspace();
    const script = bareInsert(await sampleRun(admin));
    await deployment.sql('create table bare_events (like runfeed.events including all)');
    await deployment.sql('create table bare_runs (like runfeed.runs including all)');
    await deployment.sql(`create sequence first_seqs increment ${BATCH}`);

    // The clock stops when a stream has been sent the last run of every batch, so the relay has to keep up.
    const ours = { ...IN_BATCHES, count: 160, readers: [admin], writers: [admin] };
    const { runfeed, bare } = await alternate({
      runfeed: () => runOnRunfeed(generator, deployment, ours),
      bare: () => pgbench(generator, deployment, ours.publishers, script),
    });
    return [
      {
        title: `Ingest in batches of ${BATCH}, through to a stream`,
        unit: 'runs/s',
        ours: (ours.count * BATCH) / runfeed.elapsed_s,
        against: 'A bare INSERT',
        theirs: bare.per_second * BATCH,
        atLeast: 0.5,
        whole: runfeed.whole,
        note: `The stream had the last run ${figure(Math.max(0, runfeed.elapsed_s - runfeed.publish_s) * 1000)} ms after its commit`,
      },
    ];
  });
}
