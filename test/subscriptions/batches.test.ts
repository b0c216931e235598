import { describe, expect, test } from 'vitest';
import { Receiver, waitFor } from '../harness/index.js';
import { range, useDeployment } from '../harness/vitest.js';

const deployment = useDeployment({ shared: true });

/** The limit of the JSON parser of Express. */
const MAX_BYTES = 102_400;

async function deliver({ onTestFinished }, refuse, fields = {}) {
  const admin = await deployment.operator.createWorkspace();
  const receiver = await Receiver.start(({ body }, response) =>
    Buffer.byteLength(body) > MAX_BYTES ? refuse(response) : 200,
  );
  onTestFinished(() => receiver.close());
  const { id } = (await admin.post('/v1/webhooks', { url: receiver.url, batch_size: 100, ...fields })).body;
  const hundred = async () => {
    const { length } = receiver.events;
    const runs = await admin.record(range(1, 100).map(() => ({ status: 'error', error: 'x'.repeat(1100) })));
    await waitFor('all of them', () => receiver.events.length === length + 100);
    expect(receiver.events.slice(length)).toEqual(runs);
  };
  await hundred();
  return { receiver, hundred, state: async () => (await admin.get(`/v1/webhooks/${id}`)).body };
}

describe.concurrent('100 runs that are too large for one request arrive in smaller batches', () => {
  test.for([{}, { max_attempts: 1 }])(
    'after one 413, which is no failure and is remembered: %j',
    async (fields, context) => {
      const { receiver, hundred, state } = await deliver(context, () => 413, fields);
      await hundred();
      expect(receiver.requests.filter(({ status }) => status === 413)).toHaveLength(1);
      expect(receiver.requests.length).toBeLessThan(9);
      expect(await state()).toMatchObject({ failures: 0, dead_letters: 0 });
    },
  );

  test.for([
    ['answers 500', () => 500],
    ['drops the connection', (response) => void response.destroy()],
  ])('if the endpoint %s', async ([, refuse], context) => {
    const { receiver } = await deliver(context, refuse);
    expect(receiver.requests.filter(({ status }) => status === 200).map(({ event }) => event.length)).toEqual([50, 50]);
  });
});
