import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { bundledModules } from '../harness/bundle.js';
import { Command } from '../harness/index.js';
import { connectMcp } from '../harness/mcp.js';
import { useDeployment } from '../harness/vitest.js';

const REPORT_LOADS = { NODE_OPTIONS: `--import ${new URL('report-loads.mjs', import.meta.url).href}` };
const ROLES = ['core', 'relay', 'gateway', 'worker'];
const ON_FIRST_USE = [
  '@aws-sdk/client-s3',
  '@clickhouse/client',
  '@modelcontextprotocol/server',
  '@nestjs/swagger',
  'openid-client',
  'protobufjs',
  'yaml',
];

const deployment = useDeployment({ roles: [] });

/** A package by its name, and our own code as `apps/core` or `libs/log`. */
const ownerOf = ({ path }) =>
  (/^.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path) ?? /^dist\/([^/]+\/[^/]+)/.exec(path))[1];

const modules = bundledModules();

/** The owners of the code that a process has loaded. It must all come from the bundle. */
function loadedBy(output) {
  const urls = Array.from(output.matchAll(/^Loading (.+)$/gm), ([, url]) => url);
  expect(urls.filter((url) => !/\/dist\/apps\/cli\/(chunks\/|src\/main\.js$)/.test(url))).toEqual([]);
  return new Set(modules.filter(({ url }) => urls.includes(url)).map(ownerOf));
}

function expectNone(loaded, owners) {
  expect(modules.map(ownerOf)).toEqual(expect.arrayContaining(owners));
  expect(owners.filter((owner) => loaded.has(owner))).toEqual([]);
}

async function start(role) {
  const service = await deployment.add(role, REPORT_LOADS);
  onTestFinished(() => service.kill());
  return service;
}

test.for(ROLES)('a %s starts with no other role, and with no library that it may never need', async (role) => {
  const loaded = loadedBy((await start(role)).logs);
  expect(loaded).toContain(`apps/${role}`);
  const otherRoles = ROLES.filter((other) => other !== role).map((other) => `apps/${other}`);
  expectNone(loaded, [...otherRoles, ...ON_FIRST_USE, ...(role === 'worker' ? [] : ['bullmq'])]);
});

test('a core loads the MCP library at the first request that needs it', async () => {
  const core = await start('core');
  await connectMcp(deployment.operator.key, [core]);
  await expect.poll(() => loadedBy(core.logs)).toContain('@modelcontextprotocol/server');
});

test('a command that calls a server loads no server code', async () => {
  const env = { ...REPORT_LOADS, RUNFEED_URL: (await start('core')).url, RUNFEED_KEY: deployment.operator.key.secret };
  const { code, output } = await new Command(['workspaces', 'list'], env).finished();
  expect(code, output).toBe(0);
  expect(loadedBy(output)).toContain('libs/client');
  expectNone(loadedBy(output), ['libs/runtime', '@nestjs/common', 'fastify', 'typeorm', 'pg', 'ioredis', 'yaml']);
});

test('the bundle comes with the licence of each package in it', () => {
  const licences = readFileSync('dist/apps/cli/chunks/LICENSES.txt', 'utf8');
  const packages = new Set(modules.filter(({ path }) => path.startsWith('node_modules/')).map(ownerOf));
  expect([...packages].filter((name) => !licences.includes(`== ${name} `))).toEqual([]);
  expect(licences).toContain(readFileSync('node_modules/fastify/LICENSE', 'utf8'));
});
