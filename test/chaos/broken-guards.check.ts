import { describe, expect, test } from 'vitest';
import { waitFor } from '../harness/index.js';
import { POSTGRES_FAULTS } from './faults/postgres.js';
import { REDIS_FAULTS } from './faults/redis.js';
import { passed, report } from './report.js';
import { runChaos } from './run.js';
import { sabotage } from './sabotage/index.js';
import { STREAM_KINDS } from './subscriber-kinds.js';

/** Runs one fault over and over against patched code, and expects findings of one kind only. */
async function expectCaught(kind, fault, ...patches) {
  const setting = { roles: ['serve'], kinds: STREAM_KINDS, lanes: [{ fault }], env: sabotage(...patches) };
  const result = await runChaos({ seed: 1, seconds: 2, pauseMs: 100, ...setting });
  const found = Object.keys(result.findings).filter((name) => result.findings[name].length > 0);
  // A write that is committed twice is acknowledged with its second envelope, which differs from the first.
  const causes = found.filter((name) => !(kind === 'repeated' && name === 'altered'));
  expect(causes, report(result)).toEqual([kind]);
  expect(passed(result)).toBe(false);
  expect(report(result)).toContain('--seed 1');
}

/** Waits until every admin of a busy workspace has been taken some way further along its log. */
function progress(audience) {
  const feeds = audience.readers.filter(({ key, workspace }) => key.role === 'admin' && workspace !== 'flooded');
  const goals = feeds.map(({ feed }) => (feed.cursor ?? 0) + 20);
  return waitFor('more events', () => feeds.every(({ feed }, index) => feed.cursor >= goals[index]));
}

describe('the checker catches', { timeout: 180_000 }, () => {
  test('a loss, when the gateway skips what Redis lacks', () =>
    expectCaught('lost', (scene) => REDIS_FAULTS['Redis full']({ ...scene, hold: () => progress(scene.audience) }), {
      file: 'libs/log/src/follow/log-reader.js',
      from: 'return sliceOf(range.after, contents.envelopes);',
      to: 'return sliceOf(range.after + contents.envelopes.length, []);',
    }));

  test('a repeat in the log, when idempotency keys are ignored', () =>
    expectCaught('repeated', POSTGRES_FAULTS['PostgreSQL cut in mid-commit'], {
      file: 'libs/log/src/write/append.js',
      from: 'claimsArgument(requests),',
      to: 'null,',
    }));

  test('a repeat on a stream, when a resume starts early', async () => {
    const dropAll = async ({ audience }) => {
      await progress(audience);
      for (const { feed } of audience.readers) feed.drop();
    };
    await expectCaught('repeated', dropAll, {
      file: 'libs/protocol/src/log/cursor.js',
      from: 'return parseCursor(lastEventId, "Last-Event-ID");',
      to: 'return Math.max(0, lastEventId - 1);',
    });
  });

  test("a leak, when replay ignores a member's subject", async () => {
    const replayAsMember = async ({ audience, admins, random }) => {
      await progress(audience);
      audience.join(await admins[0].createKey(`late-${audience.readers.length}`), random, { filter: {} });
    };
    await expectCaught('leaked', replayAsMember, {
      file: 'libs/protocol/src/log/view.js',
      from: '!reaches(event.visible_to, subjects)',
      to: 'false',
    });
  });

  test("a leak, when a stream passes its key's revocation", async () => {
    const revokeLive = async ({ audience, admins, random }) => {
      const guest = await audience.invite(admins[0], random);
      const head = await admins[0].head();
      await guest.feed.reach(head + 1);
      await audience.revoke(admins[0], guest);
      await waitFor('the refusal', () => guest.feed.refusal);
    };
    await expectCaught(
      'leaked',
      revokeLive,
      { file: 'libs/log/src/follow/channel.js', from: 'this.revoke(event.revokes);', to: ';' },
      // The poll for revoked keys is a second guard, which could end the stream before the next event.
      {
        file: 'apps/gateway/src/fanout/key-enforcer.js',
        from: 'return subscriber.closeAsUnauthorized();',
        to: 'return setTimeout(() => subscriber.closeAsUnauthorized(), 3000);',
      },
    );
  });

  test('a reused number, when a failover goes unnoticed', async () => {
    const failOver = async (scene) => {
      await scene.stage.deployment.sql(
        `create or replace function runfeed.is_continuous() returns boolean language sql as 'select true'`,
      );
      await POSTGRES_FAULTS['PostgreSQL failed over, losing commits'](scene);
      const { length } = scene.writers.acknowledged;
      await waitFor('the log to pass its old end', () => scene.writers.acknowledged.length > length + 300);
    };
    const setting = { roles: ['serve'], kinds: STREAM_KINDS, lanes: [{ failOver }] };
    const result = await runChaos({ seed: 1, seconds: 2, pauseMs: 100, ...setting });
    expect(result.findings.reused, report(result)).not.toEqual([]);
  });

  test('a reordering, when a stream writes its pending events backwards', () =>
    expectCaught('reordered', ({ audience }) => progress(audience), {
      file: 'apps/gateway/src/fanout/subscriber.js',
      from: 'payloadOf(events)',
      to: 'payloadOf(events.toReversed())',
    }));
});
