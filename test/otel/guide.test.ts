// Runs the guide's own files and settings, with OpenTelemetry's SDK and its instrumentations.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { createKeys, guide, writeExample } from '../harness/guide.js';
import { freePort, waitFor } from '../harness/index.js';
import { useDeployment } from '../harness/vitest.js';
import { hex, runsOf } from './spans.js';

const deployment = useDeployment({ shared: true });

const PACKAGES = [
  'express',
  ...['api', 'sdk-node', 'sdk-trace-node', 'exporter-trace-otlp-proto'].map((name) => `@opentelemetry/${name}`),
  ...['http', 'express'].map((name) => `@opentelemetry/instrumentation-${name}`),
];

/** The guide's table of requests, with the run that each must give. */
const ROWS = Array.from(guide('opentelemetry').matchAll(/^\| `[A-Z]+ \/.*/gm), ([line]) => {
  const [request, name, status, code, error] = line
    .split('|')
    .slice(1)
    .map((cell) => cell.replaceAll('`', '').trim());
  return { request: request.split(' '), run: { name, status, code, ...(error && { error }) } };
});

/** These routes are added to the guide's app. One reply breaks off, and the client leaves before the other. */
const UNFINISHED = `
orders.get('/:id/broken', (request, response) => { response.write('a'); throw new Error('Disk full'); });
orders.get('/:id/slow', (request, response) => { response.on('close', () => console.log('Left')); console.log('Waiting'); });
`;

/** Starts the app, makes the table's requests, stops it, and gives the runs. */
async function runApp(command, env, headers) {
  const admin = await deployment.operator.createWorkspace();
  const base = { PATH: process.env.PATH, RUNFEED_URL: deployment.all('core')[0].url };
  const [RUNFEED_KEY] = await createKeys('opentelemetry', { ...base, RUNFEED_KEY: admin.key.secret });
  const PORT = String(await freePort());
  const cwd = await writeExample('opentelemetry', PACKAGES);
  appendFileSync(join(cwd, 'app.cjs'), UNFINISHED);
  const app = spawn(command[0], command.slice(1), { cwd, env: { ...base, RUNFEED_KEY, PORT, ...env } });
  onTestFinished(() => void app.kill('SIGKILL'));
  let output = '';
  for (const pipe of [app.stdout, app.stderr]) pipe.on('data', (more) => (output += more));
  await waitFor('the app to start or end', () => output.includes('Listening') || app.exitCode !== null);
  expect(output).toContain('Listening');

  for (const { request } of ROWS) {
    const [method, path] = request;
    await (await fetch(`http://127.0.0.1:${PORT}${path}?token=secret`, { method, headers })).text();
  }
  const get = (path, signal) =>
    fetch(`http://127.0.0.1:${PORT}/orders/7/${path}`, { headers, signal }).then((reply) => reply.text());
  await expect(get('broken', null)).rejects.toThrow();
  const client = new AbortController();
  const slow = get('slow', client.signal).catch(() => {});
  await waitFor('the slow route', () => output.includes('Waiting'));
  client.abort();
  await Promise.all([slow, waitFor('the app to notice', () => output.includes('Left'))]);

  app.kill();
  await once(app, 'exit');
  const runs = await runsOf(admin);
  expect(ROWS).toHaveLength(3);
  expect(runs).toMatchObject([
    ...ROWS.map(({ run }) => ({ ...run, source: 'otel', labels: { service: 'shop', plan: 'free' } })),
    { name: 'GET /orders/:id/broken', status: 'error', error: 'Disk full' },
    { name: 'GET /orders/:id/slow', status: 'cancelled' },
  ]);
  expect(JSON.stringify(runs)).not.toMatch(/secret|\/7|nothing/);
  return runs;
}

test("the settings record an Express app's requests, though the caller does not sample them", async () => {
  const traceId = hex(16);
  const runs = await runApp(['sh', 'start.sh'], {}, { traceparent: `00-${traceId}-${hex(8)}-00` });
  for (const { traceparent } of runs) expect(traceparent).toContain(traceId);
});

test('a second exporter sends to Runfeed, and the tracing tool gets the same traces and not the key', async () => {
  const received = [];
  const tool = createServer(async (request, response) => {
    received.push({ headers: request.headers, body: await text(request.setEncoding('hex')) });
    response.end();
  });
  await once(tool.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void tool.close());

  const runs = await runApp([process.execPath, '--require', './tracing-both.cjs', 'app.cjs'], {
    OTEL_SERVICE_NAME: 'shop',
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${tool.address().port}`,
    OTEL_EXPORTER_OTLP_HEADERS: 'Authorization=Basic%20dG9vbA==',
  });
  for (const { traceparent } of runs)
    expect(received.map(({ body }) => body).join()).toContain(traceparent.slice(3, 35));
  for (const { headers } of received) {
    expect([headers.authorization, headers['x-api-key']]).toEqual(['Basic dG9vbA==', undefined]);
  }
});
