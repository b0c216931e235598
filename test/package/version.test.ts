import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { Command } from '../harness/index.js';
import { useDeployment } from '../harness/vitest.js';

const deployment = useDeployment({ roles: ['relay'] });
const read = (path) => parse(readFileSync(path, 'utf8'));
const { version } = read('package.json');

test('the command, the first log line and a metric give the version', async () => {
  expect(await new Command(['--version']).finished()).toMatchObject({ code: 0, output: `${version}\n` });
  const [relay] = deployment.services;
  expect(JSON.parse(/^.*"Listening".*$/m.exec(relay.logs)[0])).toMatchObject({ version });
  expect(await relay.metric('runfeed_build_info', { version })).toBe(1);
});

test("a command's own --version is left to it", async () => {
  const { code, output } = await new Command(['queries', 'show', 'orders', '--version', 'new']).finished();
  expect([code, output]).toEqual([2, expect.stringContaining("'--version <number>'")]);
});

test('the client and the chart have the same version', () => {
  expect(read('libs/client/package.json')).toMatchObject({ version });
  expect(readFileSync('docs/reference/client.md', 'utf8')).toContain(`runfeed-client-${version}.tgz`);
  expect(read('k8s/chart/Chart.yaml')).toMatchObject({ version, appVersion: version });
});
