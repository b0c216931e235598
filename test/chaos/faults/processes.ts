const WAYS = {
  async killed(service, hold) {
    await service.kill();
    await hold();
    await service.start();
  },

  async frozen(service, hold) {
    service.signal('SIGSTOP');
    await hold();
    service.signal('SIGCONT');
  },

  async terminated(service) {
    const { code, signal, output } = await service.stop('SIGTERM');
    if (code !== 0) throw new Error(`It ended with ${signal ?? code}:\n${output.slice(-3000)}`);
    await service.start();
  },
};

export const PROCESS_FAULTS = Object.fromEntries(
  ['core', 'relay', 'gateway', 'worker'].flatMap((role) =>
    Object.entries(WAYS).map(([way, inflict]) => [
      `${role} ${way}`,
      ({ stage, random, hold }) => {
        stage.assertAllRunning();
        return inflict(random.pick(stage.deployment.all(role)), hold);
      },
    ]),
  ),
);
