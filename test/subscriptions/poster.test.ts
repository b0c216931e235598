import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { Worker } from 'node:worker_threads';
import { expect, onTestFinished, test } from 'vitest';
import { Poster } from '../../libs/subscriptions/src/webhooks/poster.js';

/** This server accepts no connection until its gate opens. */
const GATED_SERVER = `
  const { parentPort, workerData: gate } = require('node:worker_threads');
  const server = require('node:http').createServer((_request, response) => response.writeHead(204).end());
  server.listen({ port: 0, host: '127.0.0.1', backlog: 1 }, () => {
    parentPort.postMessage(server.address().port);
    Atomics.wait(gate, 0, 0);
  });`;

test("a host's first address may take a second to connect", async () => {
  const gate = new Int32Array(new SharedArrayBuffer(4));
  const worker = new Worker(GATED_SERVER, { eval: true, workerData: gate, execArgv: [] });
  onTestFinished(() => worker.terminate());
  const [port] = await once(worker, 'message');
  const second = createServer((_request, response) => response.writeHead(500).end());
  await once(second.listen(port, '127.0.0.2'), 'listening');
  onTestFinished(() => void second.close());
  // With its queue full, Linux ignores the next handshake, which the client sends again after a second.
  const queued = [1, 2].map(() => connect(port, '127.0.0.1'));
  onTestFinished(() => queued.forEach((socket) => socket.destroy()));
  await Promise.all(queued.map((socket) => once(socket, 'connect')));

  const openGate = () => {
    Atomics.store(gate, 0, 1);
    Atomics.notify(gate, 0);
  };
  const lookup = () => {
    setImmediate(openGate);
    return Promise.resolve([
      { address: '127.0.0.1', family: 4 },
      { address: '127.0.0.2', family: 4 },
    ]);
  };
  const poster = new Poster(['127.0.0.0/30'], 15_000, lookup);
  onTestFinished(() => poster.close());
  const startedAt = performance.now();
  expect(await poster.post('w', new URL(`http://far.test:${port}/`), {}, '{}')).toMatchObject({ status: 204 });
  expect(performance.now() - startedAt).toBeGreaterThan(500);
});
