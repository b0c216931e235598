import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { randomFilter } from '../vocabulary.js';

/** Sends the first `share` of a request, reads nothing, and leaves by a reset or a close. */
async function sendAndLeave({ gateway, client, random }, share, stayMs) {
  const request = `GET /events?after_seq=0 HTTP/1.1\r\nHost: runfeed\r\nX-API-Key: ${client.key.secret}\r\n\r\n`;
  const socket = connect(Number(new URL(gateway.url).port), '127.0.0.1').on('error', () => {});
  await once(socket, 'connect');
  await new Promise((resolve) => socket.write(request.slice(0, request.length * share), resolve));
  await sleep(stayMs);
  if (random.chance(0.5)) socket.resetAndDestroy();
  else socket.destroy();
}

async function open(client, status, query, options = {}) {
  const stream = await client.stream(query, options);
  if (stream.status !== status) throw new Error(`Expected ${status}, got ${JSON.stringify(stream.problem ?? 200)}`);
  return stream;
}

async function stay(stream, random) {
  await sleep(random.int(0, 3000));
  stream.drop();
}

/** One client each, by the stage at which it leaves. */
export const VISITS = {
  'before its request': (visit) => sendAndLeave(visit, 0, 20),
  'in mid-request': (visit) => sendAndLeave(visit, 0.5, 20),
  'during the key check': (visit) => sendAndLeave(visit, 1, 0),
  'on a wrong key': ({ client, random }) => open(client.withSecret(`wrong-${random.next()}`), 401, {}),
  'on a cursor ahead': ({ client }) => open(client, 409, { after_seq: 2 ** 40 }),

  async 'in replay'({ client }) {
    (await open(client, 200, { after_seq: 0 }, { paused: true })).drop();
  },

  async 'while live'({ client, random }) {
    await stay(await open(client, 200, { ...randomFilter(random), control: random.chance(0.5) }), random);
  },

  async 'after a resume'({ client, random }) {
    const first = await open(client, 200, {});
    await first.until('its opening id', () => first.cursor !== undefined);
    await stay(first, random);
    await sleep(random.int(0, 1000));
    await stay(await open(client, 200, {}, { headers: { 'last-event-id': String(first.cursor) } }), random);
  },

  async 'without reading'({ client, random }) {
    await stay(await open(client, 200, {}, { paused: true }), random);
  },
};
