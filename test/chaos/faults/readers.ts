export const READER_FAULTS = {
  async 'readers stalled'({ audience, writers, flooded, random, hold }) {
    const stalled = [flooded.reader, ...random.some(audience.active, 2, 5)];
    for (const { feed } of stalled) feed.pause?.();
    await writers.flood(flooded.admin);
    await hold(2);
    for (const { feed } of stalled) feed.resume?.();
  },

  'readers vanished'({ audience, random }) {
    for (const { feed } of random.some(audience.active, 5, 20)) feed.drop?.();
  },

  'key revoked': ({ stage, audience, admins, random, hold }) =>
    stage.exclusively(async () => {
      const admin = random.pick(admins);
      const guest = await audience.invite(admin, random);
      await hold();
      await audience.revoke(admin, guest);
    }),
};

export const CONSUMER_FAULTS = {
  async 'replicas killed'({ audience, random, hold }) {
    for (const { feed } of audience.active) feed.killAfter?.(random.int(0, 3));
    await hold(4);
  },
};
