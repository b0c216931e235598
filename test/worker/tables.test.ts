import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { tablesWithSecrets } from '#core';
import { tables } from '#worker';

const SCHEMA = readFileSync('libs/postgres/schema.sql', 'utf8');
const FIX = "List it in the `tables` of its feature's worker module.";

const columnsByTable = new Map(
  Array.from(SCHEMA.matchAll(/^CREATE (?:UNLOGGED )?TABLE runfeed\.(\w+) \(\n([^]*?)\n?^\)/gm), ([, name, body]) => [
    name,
    body.match(/(?<=^ {4}"?)[a-z_]+/gm),
  ]),
);

/** A workspace's own row stays as a tombstone. The others hold nothing of any tenant. */
const OF_NO_FEATURE = ['workspaces', 'deployment', 'ledger_floor', 'ledger_head', 'migrations'];

test('every table is declared by one feature, so that a deleted workspace leaves nothing behind', () => {
  const declared = [...tables.map(({ name }) => name), ...OF_NO_FEATURE];
  expect(declared.toSorted(), FIX).toEqual([...columnsByTable.keys()].toSorted());
});

test('a table is purged by its workspace_id, or says why it need not be', () => {
  const unpurgeable = tables.filter(
    ({ name, notPurged }) => !notPurged && !columnsByTable.get(name)?.includes('workspace_id'),
  );
  expect(unpurgeable).toEqual([]);
});

test('a table is purged before those that it refers to', () => {
  const purged = tables.flatMap(({ name, notPurged }) => (notPurged ? [] : name));
  const references = [...SCHEMA.matchAll(/ONLY runfeed\.(\w+)\n.* FOREIGN KEY .* REFERENCES runfeed\.(\w+)\(.*\);/g)];
  const amongPurged = references.filter(([, from, to]) => purged.includes(from) && purged.includes(to));
  expect(amongPurged.length).toBeGreaterThan(0);
  for (const [, from, to] of amongPurged)
    expect(purged.indexOf(from), `${from} before ${to}`).toBeLessThan(purged.indexOf(to));
});

test('each feature that encrypts declares its columns, so that `runfeed reencrypt` and the check at a start find them', async () => {
  const encrypts = (lib) =>
    readdirSync(join('libs', lib), { recursive: true })
      .filter((path) => path.endsWith('.ts'))
      .some((path) => readFileSync(join('libs', lib, path), 'utf8').includes('ault.encrypt('));
  // The vault's own lib encrypts the columns of the others.
  const libs = readdirSync('libs').filter((lib) => lib !== 'access' && encrypts(lib));
  expect(libs).toContain('subscriptions');
  for (const lib of libs) {
    const own = Object.values(await import(`../../libs/${lib}/src/index.ts`)).flatMap((each) => each?.tables ?? []);
    const encrypted = own.filter((table) => table.encrypted);
    expect(encrypted, lib).not.toEqual([]);
    for (const table of encrypted) {
      expect(tables).toContain(table);
      expect(tablesWithSecrets).toContain(table);
      expect(columnsByTable.get(table.name)).toEqual(
        expect.arrayContaining(['id', 'workspace_id', ...table.encrypted]),
      );
    }
  }
});
