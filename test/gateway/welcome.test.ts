import { expect, test } from 'vitest';
import { range, useDeployment, watch } from '../harness/vitest.js';

const deployment = useDeployment({ shared: true });

async function welcomed(client, query = {}) {
  const stream = await watch(client, { control: true, ...query });
  return (await stream.until('welcome', () => stream.named('welcome')[0])).data.active_runs.map(({ id }) => id);
}

test.each([
  ['5,000 newer runs', 6, Array(1000).fill({ status: 'running' })],
  ['4 MiB of newer runs', 1, Array(80).fill({ status: 'running', labels: { bulk: 'x'.repeat(60_000) } })],
])(
  "a welcome has a member's own running run, and a filter's, behind %s of other keys",
  async (_what, batches, batch) => {
    const admin = await deployment.operator.createWorkspace();
    const member = await admin.createKey('member');
    const own = await member.start({ name: 'own' });
    for (const _ of range(1, batches)) await admin.record(batch);
    expect([await welcomed(member), await welcomed(admin, { name: 'own' })]).toEqual([[own.id], [own.id]]);
    expect(await welcomed(admin)).not.toContain(own.id);
  },
);
