import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { waitFor } from '../harness/index.js';
import { expectProblem, range, useDeployment, watch } from '../harness/vitest.js';

const LIMIT_MS = 1000;

// Keys are changed through the first process, and watched on the second. Its periodic re-check is too rare to help.
const deployment = useDeployment({ roles: ['serve', 'serve'] });
const elsewhere = (client) => client.via({ core: deployment.services[1], gateway: deployment.services[1] });

async function expectRevoked(stream, since) {
  const end = await stream.ended();
  expect(end.clean).toBe(true);
  expect(stream.named('close')[0]?.data.code ?? stream.comments.at(-1)).toBe('revoked');
  expect(end.at - since).toBeLessThan(LIMIT_MS);
}

async function expectRefusedAfterLimit(client, since) {
  await sleep(Math.max(0, since + LIMIT_MS - performance.now()));
  expectProblem(await client.get('/v1/events'), 401, 'unauthorized');
  expectProblem(await client.post('/v1/events', { name: 'x' }), 401, 'unauthorized');
  expectProblem(await watch(client), 401, 'unauthorized');
}

describe('a revoked key', () => {
  test('loses its streams and its requests on other processes within a second, and no other key does', async () => {
    const admin = await deployment.operator.createWorkspace();
    const member = elsewhere(await admin.createKey('app'));
    const neighbour = elsewhere(await admin.createKey('other'));
    const namesake = elsewhere(await (await deployment.operator.createWorkspace()).createKey('app'));
    const doomed = [await watch(member), await watch(member, { control: true }), await watch(member, { name: 'none' })];
    const spared = [await watch(neighbour), await watch(namesake)];
    await member.record();

    await admin.revokeKey('app');
    const since = performance.now();

    for (const stream of doomed) await expectRevoked(stream, since);
    expect(doomed[1].named('close')).toHaveLength(1);
    await expectRefusedAfterLimit(member, since);
    for (const [index, client] of [neighbour, namesake].entries()) {
      const event = await client.emit();
      expect(await spared[index].reach(event.seq)).toEqual([event]);
    }
  });

  test('sees no event that follows its revocation, however closely', async () => {
    const admin = await deployment.operator.createWorkspace();
    const keys = await Promise.all(
      range(1, 10).map((n) => admin.createKey(`k${n}`, { role: n % 2 ? 'member' : 'admin' })),
    );
    const streams = await Promise.all(keys.map((key) => watch(elsewhere(key))));

    const revoke = async () => {
      await waitFor('events on every stream', () => streams.every((stream) => stream.events.length > 0));
      for (const key of keys) await admin.revokeKey(key.name);
      // The writers stop when the streams have ended, which may be before they write again.
      await admin.emit({ name: 'x', visible_to: ['*'] });
      await Promise.all(streams.map((stream) => stream.ended()));
    };
    const write = async () => {
      for (let sent = 0; sent < 2000 && streams.some((stream) => !stream.end); sent++) {
        await admin.emit({ name: 'x', visible_to: ['*'] });
      }
    };
    await Promise.all([revoke(), write(), write(), write()]);

    const revocations = await admin.readLog({ type: 'key.revoked' });
    expect(await admin.head()).toBeGreaterThan(revocations.at(-1).seq);
    for (const [index, stream] of streams.entries()) {
      expect(stream.seqs.filter((seq) => seq > revocations[index].seq)).toEqual([]);
    }
  });

  test('is cut off in mid-replay', async () => {
    const admin = await deployment.operator.createWorkspace();
    const keys = [await admin.createKey('app'), await admin.createKey('boss', { role: 'admin' })];
    // 30 MB, several times what the sockets hold, keeps the replay of a client that does not read unfinished.
    const batch = Array(25).fill({ name: 'x', data: 'x'.repeat(30_000), visible_to: ['*'] });
    for (const _ of range(1, 40)) await admin.emit(batch);
    await deployment.published(admin.workspace, await admin.head());
    const streams = await Promise.all(keys.map((key) => watch(elsewhere(key), { after_seq: 0 }, { paused: true })));

    for (const key of keys) await admin.revokeKey(key.name);
    const since = performance.now();
    await admin.emit({ name: 'later', visible_to: ['*'] });
    await expectRefusedAfterLimit(elsewhere(keys[0]), since);

    for (const stream of streams) {
      stream.resume();
      await stream.ended();
      expect(stream.events.length).toBeLessThan(1000);
      expect(stream.seqs).toEqual(range(5, 4 + stream.events.length));
    }
  });

  test('of an operator loses its streams on every workspace, though their logs do not hold the revocation', async () => {
    const { workspace } = await deployment.operator.createWorkspace();
    const system = deployment.operator.in('_system');
    const operator = elsewhere(await system.createKey('second', { role: 'operator' }));
    const streams = [await watch(operator), await watch(operator.in(workspace))];

    await system.revokeKey('second');
    const since = performance.now();

    for (const stream of streams) await expectRevoked(stream, since);
    await expectRefusedAfterLimit(operator.in(workspace), since);
  });
});

describe('a secret that runs out', () => {
  test('ends its streams when the key expires', async () => {
    const admin = await deployment.operator.createWorkspace();
    const expiry = performance.now() + 1500;
    const member = elsewhere(await admin.createKey('app', { expires_at: new Date(Date.now() + 1500).toISOString() }));
    const stream = await watch(member);

    await expectRevoked(stream, expiry);
    expect(stream.end.at).toBeGreaterThan(expiry - 50);
    await expectRefusedAfterLimit(member, expiry);
  });

  test.for([0, 1])(
    'ends its streams after a rotation with %i s of grace, but not those of the new one',
    async (grace) => {
      const admin = await deployment.operator.createWorkspace();
      const old = elsewhere(await admin.createKey('app'));
      const before = await watch(old);

      const earliest = performance.now() + grace * 1000;
      const fresh = old.withSecret(await admin.rotateKey('app', { grace_seconds: grace }));
      const latest = performance.now() + grace * 1000;
      const after = await watch(fresh);

      await expectRevoked(before, latest);
      expect(before.end.at).toBeGreaterThan(earliest - 50);
      await expectRefusedAfterLimit(old, latest);
      const event = await fresh.emit();
      expect(await after.reach(event.seq)).toEqual([event]);
    },
  );
});

test('the periodic re-check ends a stream whose key was changed with no notice', async () => {
  const admin = await deployment.operator.createWorkspace();
  const member = await admin.createKey('app');
  const gateway = await deployment.add('gateway', { RUNFEED_KEY_RECHECK_SECONDS: 0.3 });
  const [doomed, spared] = [await watch(member.via({ gateway })), await watch(admin.via({ gateway }))];

  await deployment.sql("update runfeed.keys set revoked_at = now() where workspace_id = $1 and name = 'app'", [
    admin.workspace,
  ]);

  await doomed.ended();
  expect(doomed.comments.at(-1)).toBe('revoked');
  const event = await admin.emit();
  expect(await spared.reach(event.seq)).toEqual([event]);
});
