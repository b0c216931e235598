import { once } from 'node:events';
import { get } from 'node:http';
import { connect } from 'node:net';
import { waitFor } from '../harness/index.js';
import { cpuSeconds } from './cpu.js';

const TOKEN_BYTES = 6;
const token = (run, n) => `${(run * 7919 + n) % 100_000} `.padStart(TOKEN_BYTES, '0');

/** Posts one run's deltas as the client does: one request at a time, with all that has come due meanwhile. */
async function openWriter({ writeUrl, headers }, run, refused) {
  const { port, hostname, pathname } = new URL(writeUrl);
  const socket = connect({ port, host: hostname, noDelay: true });
  await once(socket, 'connect');
  const fields = Object.entries({ ...headers, host: hostname, 'content-type': 'application/json' });
  const head = `POST ${pathname} HTTP/1.1\r\n${fields.map(([name, value]) => `${name}: ${value}\r\n`).join('')}`;
  let [due, sent, busy] = [0, 0, false];
  const send = () => {
    if (busy || sent === due) return;
    const deltas = [];
    for (; sent < due; sent++) deltas.push({ offset: sent * TOKEN_BYTES, text: token(run, sent) });
    const body = JSON.stringify(deltas);
    socket.write(`${head}content-length: ${body.length}\r\n\r\n${body}`);
    busy = true;
  };
  socket.setEncoding('latin1').on('data', (reply) => {
    if (!reply.startsWith('HTTP/1.1 ')) return;
    if (reply[9] !== '2') refused.push(reply);
    busy = false;
    send();
  });
  return { socket, typeUpTo: (count) => ((due = count), send()) };
}

async function openReader({ readUrl, headers }, onText) {
  const [response] = await once(
    get(readUrl, { headers: { ...headers, accept: 'text/event-stream' }, agent: false }),
    'response',
  );
  let unread = '';
  response.on('error', () => {});
  return response.setEncoding('utf8').on('data', (chunk) => {
    const lines = (unread + chunk).split('\n');
    unread = lines.pop();
    for (const line of lines) {
      if (line.includes('"offset"')) for (const { text } of [JSON.parse(line.slice(6))].flat()) onText(text);
    }
  });
}

/**
 * Each target, `{writeUrl, readUrl, headers}`, gets `rate` deltas a second and one reader. Latency runs from when a delta
 * was due until its reader has it. `whole` says that every reader's text is exactly what was typed.
 */
export async function runTypists(targets, { rate, seconds, pids }) {
  const count = rate * seconds;
  const texts = targets.map(() => '');
  const [latencies, refused] = [[], []];
  let startedAt = 0;
  const dueAt = (run, n) => startedAt + ((n + run / targets.length) * 1000) / rate;
  const read = (run) => (text) => {
    const now = performance.now();
    const from = texts[run].length / TOKEN_BYTES;
    texts[run] += text;
    for (let n = from; n < texts[run].length / TOKEN_BYTES; n++) latencies.push(now - dueAt(run, n));
  };
  const readers = await Promise.all(targets.map((target, run) => openReader(target, read(run))));
  const writers = await Promise.all(targets.map((target, run) => openWriter(target, run, refused)));

  const cpuBefore = cpuSeconds(pids);
  startedAt = performance.now();
  const ticker = setInterval(() => {
    const now = performance.now();
    writers.forEach((writer, run) =>
      writer.typeUpTo(Math.min(count, Math.floor(((now - dueAt(run, 0)) * rate) / 1000) + 1)),
    );
  }, 2);
  const total = count * targets.length;
  await waitFor('every delta', () => latencies.length >= total, {
    timeoutMs: (seconds + 10) * 1000,
    intervalMs: 50,
  }).catch(() => {});
  const cpu = cpuSeconds(pids) - cpuBefore;
  clearInterval(ticker);
  for (const each of [...readers, ...writers.map(({ socket }) => socket)]) each.destroy();

  const typed = (run) => Array.from({ length: count }, (_, n) => token(run, n)).join('');
  const sorted = Float64Array.from(latencies).sort();
  return {
    whole: refused.length === 0 && texts.every((text, run) => text === typed(run)),
    delivered: sorted.length,
    cpu_us: (cpu * 1e6) / sorted.length,
    p50_ms: sorted[Math.floor(sorted.length * 0.5)],
    p99_ms: sorted[Math.floor(sorted.length * 0.99)],
  };
}
