import { createRequire } from 'node:module';
import { join } from 'node:path';
import express from 'express';
import { expect, test } from 'vitest';
import { Runfeed } from '#client';
import { bundle } from '../client/hook-pages.js';
import { APP } from '../harness/app.js';
import { checkTypes } from '../package/npm.js';

const require = createRequire(join(APP, 'package.json'));

test("the tests get the packed client and the application's libraries", async () => {
  expect(express).toBe(require('express'));
  expect(Runfeed).toBe((await import(join(APP, 'node_modules/@runfeed/client/dist/esm/index.js'))).Runfeed);
  const { moduleIds } = await bundle('test/client/feed-page.ts');
  expect(moduleIds.filter((id) => id.startsWith('/') && !id.startsWith(APP))).toEqual([
    expect.stringMatching(/feed-page/),
  ]);
});

/** Each expected error shows that a type is real, and not `any`. */
const TYPED = `
import { Runfeed } from '@runfeed/client';
import { jobRun, trackWorker } from '@runfeed/client/bullmq';
import { runfeedMiddleware } from '@runfeed/client/express';
import { runfeedPlugin } from '@runfeed/client/fastify';
import { RunfeedModule } from '@runfeed/client/nest';
import { useRuns } from '@runfeed/client/react';
import { Module } from '@nestjs/common';
import { Worker, type Job } from 'bullmq';
import express from 'express';
import Fastify from 'fastify';
const runfeed = new Runfeed({ url: '' });
express().use(runfeedMiddleware({ runfeed, fields: (request) => ({ key_name: 42, labels: { host: request.hostname } }) }));
// @ts-expect-error
runfeedMiddleware({ runfeed, skip: (request) => request.other });
Fastify().register(runfeedPlugin, { runfeed, fields: (request) => ({ thread_id: request.id }) });
Module({ imports: [RunfeedModule.forRoot({ runfeed })] });
useRuns(runfeed, {}).runs[0].status satisfies string;
const worker = new Worker('jobs', async (job: Job<{ user: number }>) => jobRun(job).waitFor('go'), { connection: {} });
trackWorker(worker, { runfeed, fields: (job) => ({ key_name: job.data.user }) }).concurrency satisfies number;
// @ts-expect-error
trackWorker(worker, { runfeed, fields: (job) => ({ key_name: job.data.other }) });`;

test("its types fit those of the application's libraries", async () => {
  expect(await checkTypes(APP, 'nodenext', { 'typed.ts': TYPED })).toBe('');
});
