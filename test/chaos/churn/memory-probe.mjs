// Preloaded into the gateway. A collection first, so that a sample shows what is kept, not what is yet to be swept.
process.on('SIGUSR2', () => {
  globalThis.gc();
  console.log(`memory ${JSON.stringify(process.memoryUsage())}`);
});
