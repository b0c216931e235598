import { createRequire } from 'node:module';
import { join } from 'node:path';
import express from 'express';
import { expect, test } from 'vitest';
import { Runfeed } from '#client';
import { bundle } from '../client/hook-pages.js';
import { APP } from '../harness/app.js';

const require = createRequire(join(APP, 'package.json'));

test("the tests get the packed client and the application's libraries", async () => {
  expect(express).toBe(require('express'));
  expect(Runfeed).toBe((await import(join(APP, 'node_modules/@runfeed/client/dist/esm/index.js'))).Runfeed);
  const { moduleIds } = await bundle('test/client/feed-page.ts');
  expect(moduleIds.filter((id) => id.startsWith('/') && !id.startsWith(APP))).toEqual([
    expect.stringMatching(/feed-page/),
  ]);
});
