import pg from 'pg';
import { laggingReplica, movedTo } from '../../harness/backups.js';
import { waitFor } from '../../harness/index.js';
import { readCommittedLogs } from '../committed-logs.js';
import { PATIENCE } from '../stage.js';

async function inTransaction({ databaseUrl }, text, values, hold) {
  const client = new pg.Client({ connectionString: databaseUrl });
  await client.connect();
  try {
    await client.query('begin isolation level read committed');
    await client.query(text, values);
    await hold();
  } finally {
    await client.end();
  }
}

/** The next few statements that hold `text` reach PostgreSQL, and their answers are lost. */
async function loseAnswers({ postgresProxy }, text) {
  let left = 3;
  postgresProxy.cutAfter = (bytes) => bytes.includes(text) && left-- > 0;
  await waitFor(`statements with "${text}"`, () => left <= 0, PATIENCE);
  postgresProxy.heal();
}

/** The replica misses some acknowledged writes, and then gets the primary's address. Redis and the processes keep running. */
async function failOver({ stage, audience, writers, hold }) {
  const { deployment, postgresProxy } = stage;
  const hasBegun = ({ feed, revoked }) => revoked || feed.refusal || feed.cursor !== undefined;
  await waitFor('every webhook and consumer to exist', () => audience.readers.every(hasBegun), PATIENCE);
  const [primary, { server, takeOver }] = [deployment.ownPostgres, await laggingReplica(deployment.ownPostgres)];
  try {
    const acknowledged = writers.acknowledged.length;
    await Promise.all([
      hold(),
      waitFor('more writes', () => writers.acknowledged.length > acknowledged + 20, PATIENCE),
    ]);
    postgresProxy.refuse();
    stage.abandoned.push(await readCommittedLogs(deployment));
  } finally {
    deployment.ownPostgres = server;
    await primary.remove();
  }
  await takeOver();
  deployment.databaseUrl = movedTo(server, deployment.databaseUrl);
  postgresProxy.leadTo(server.url);
  postgresProxy.heal();
}

export const POSTGRES_FAULTS = {
  'PostgreSQL failed over, losing commits': (scene) => scene.stage.exclusively(() => failOver(scene)),

  async 'PostgreSQL restarted'({ stage: { deployment }, hold }) {
    await deployment.ownPostgres.stop();
    await hold();
    await deployment.ownPostgres.start();
  },

  /** SIGQUIT skips the checkpoint, so the next start recovers from the write-ahead log. */
  async 'PostgreSQL crashed'({ stage: { deployment } }) {
    process.kill(deployment.ownPostgres.pid, 'SIGQUIT');
    await deployment.ownPostgres.stop();
    await deployment.ownPostgres.start();
  },

  'PostgreSQL connections cut': ({ stage }) => stage.postgresProxy.cut(),

  'PostgreSQL cut in mid-commit': ({ stage }) => loseAnswers(stage, 'mark-'),

  'PostgreSQL cut in mid-stamp': ({ stage }) => loseAnswers(stage, 'runfeed.stamp'),

  'long unrelated transaction': ({ stage, hold }) =>
    inTransaction(stage.deployment, 'select pg_current_xact_id()', [], () => hold(3)),

  'head row locked'({ stage, admins, random, hold }) {
    const lock = 'select from runfeed.heads where workspace_id = $1 for update';
    return inTransaction(stage.deployment, lock, [random.pick(admins).workspace], () => hold(2));
  },
};
