import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { Command, scratchDir } from '../harness/index.js';
import { expectProblem, useDeployment } from '../harness/vitest.js';

const WITH_NOTES = fileURLToPath(new URL('with-notes.mjs', import.meta.url));

const deployment = useDeployment({ roles: [] });

test('a description and a table give a resource its routes, its commands and its section of apply', async () => {
  await deployment.sql(`create table runfeed.notes (
    workspace_id text, name text, text text not null, shown_seconds int, primary key (workspace_id, name))`);
  const core = await deployment.add('core', {}, WITH_NOTES);
  const admin = await deployment.operator.createWorkspace('shop');
  const runfeed = async (...args) => {
    const { code, output } = await new Command(
      args,
      { RUNFEED_URL: core.url, RUNFEED_KEY: admin.key.secret },
      WITH_NOTES,
    ).finished();
    expect(code, output).toBe(0);
    return output;
  };

  const saved = JSON.parse(await runfeed('notes', 'save', 'first', '--text', 'Hello', '--shown-seconds', '2h'));
  expect(saved).toEqual({ name: 'first', text: 'Hello', shown_seconds: 7200, etag: expect.any(String) });
  const put = (name, headers, client = admin) =>
    client.request('PUT', `/v1/notes/${name}`, { body: { text: 'Hi' }, headers });
  expect((await put('second')).status).toBe(201);
  expectProblem(await put('third'), 409, 'invalid_state');
  expectProblem(await put('first', {}, await admin.createKey('member')), 403, 'forbidden');

  const folder = await scratchDir();
  onTestFinished(folder.remove);
  const file = join(folder.path, 'runfeed.yaml');
  await writeFile(file, 'workspaces:\n  shop:\n    notes:\n      first: { text: 1.10 }\n');
  expect(await runfeed('apply', '-f', file, '--prune')).toContain('Made 2 changes.');
  expect(await admin.list('notes')).toEqual([
    { name: 'first', text: '1.10', shown_seconds: null, etag: expect.any(String) },
  ]);

  expectProblem(await put('first', { 'if-match': saved.etag }), 412, 'precondition_failed');
  const events = (await deployment.committed('shop')).filter(({ type }) => type.startsWith('note.'));
  expect(events.map(({ type, name }) => `${type} ${name}`)).toEqual([
    'note.saved first',
    'note.saved second',
    'note.saved first',
    'note.deleted second',
  ]);
});
