import type { z } from 'zod';
import { fields, hasScope, RESOURCES, rotationInput, SCOPES, type Key } from '#protocol';
import { hasStatus } from '../../shared/session.js';
import { readEntries, type Entries, type Entry } from '../entries.js';
import type { Place } from '../place.js';
import { differences, type Section, type Target } from '../plan.js';

const schema = RESOURCES.keys.input
  .extend(rotationInput.unwrap().shape)
  .refine(({ role }) => role !== 'operator', { path: ['role'], error: 'Must be member or admin.' });

type Spec = z.output<typeof schema>;

const hasPassed = (time: string | null | undefined): boolean => !!time && Date.parse(time) <= Date.now();

/** No two keys may have the same secret, even in different workspaces. */
const secretsOfFile = new WeakMap<object, Set<string>>();

/** Gives the key as it will be once the file is applied, or `undefined` if it will not work then. */
export async function keyAfter(target: Target, name: string): Promise<Pick<Spec, 'role' | 'scopes'> | undefined> {
  const current = await target.find('keys', name);
  if (current?.revoked_at || target.changeOf('key', name)?.action === 'delete') return undefined;
  const key = target.declared(keys, name) ?? current;
  return hasPassed(key?.expires_at) ? undefined : key;
}

/** Works like `keyAfter`, and makes a mistake at `at` unless the key may read. */
export async function readerAfter(target: Target, name: string, at: Place): ReturnType<typeof keyAfter> {
  const key = await keyAfter(target, name);
  if (!key) return at.mistake(`There is no key ${name}, or it is revoked, expired or pruned.`);
  return hasScope(key, 'read') ? key : at.mistake(`The key ${name} lacks the scope read.`);
}

async function isSecretOf(target: Target, name: string, secret: string): Promise<boolean | 'taken'> {
  try {
    return (await target.manage.keys.check({ name, secret })).changed.length === 0;
  } catch (error) {
    if (hasStatus(error, 409)) return 'taken';
    throw error;
  }
}

async function planKey(target: Target, entry: Entry<Spec>): Promise<void> {
  const { name, spec, at } = entry;
  const { role, secret, grace_seconds } = spec;
  const wanted = {
    scopes: spec.scopes ?? null,
    read_only: spec.read_only ?? false,
    expires_at: spec.expires_at ?? null,
  };
  const current = await target.find('keys', name);
  if (current?.revoked_at) return at.mistake('This key is revoked, and its name is never used again. Choose another.');
  if (current && current.role !== role)
    return at.child('role').mistake(`It is ${current.role}, and a role cannot change. Give the new key another name.`);

  const changed = current ? differences(wanted, current) : [];
  if (hasPassed(wanted.expires_at)) {
    if (!current || changed.includes('expires_at')) return at.child('expires_at').mistake('Lies in the past.');
    return void target.plan.notes.push(`The key ${name} of ${target.id} has expired, and is left as it is.`);
  }
  const hasSecret = !secret || (await isSecretOf(target, name, secret));
  if (hasSecret === 'taken') return at.child('secret').mistake('Another key has this secret, or one had it before.');
  if (current && hasSecret && changed.length === 0) return;
  if (
    !target.needsScopes(at, [
      ...new Set([...(wanted.scopes ?? SCOPES), ...(current ? (current.scopes ?? SCOPES) : [])]),
    ])
  )
    return;

  if (!current) {
    const detail = secret ? undefined : 'no secret was given, so rotate the key to get one';
    const make = () => target.manage.keys.create({ name, role, secret, ...wanted });
    return target.add({ action: 'create', kind: 'key', name, detail, at, make });
  }
  const isInUse = name === target.actor;
  if (isInUse && (wanted.read_only || !hasScope(wanted, 'manage')))
    return at.mistake('This is the key in use, which could then not apply the file again. Use another key.');
  const make = async (): Promise<void> => {
    const { etag } =
      changed.length > 0 ? await target.manage.keys.change(name, wanted, { ifMatch: current.etag }) : current;
    if (!hasSecret) await target.manage.keys.rotate(name, { secret, grace_seconds }, { ifMatch: etag });
  };
  const detail = [...changed, ...(hasSecret ? [] : ['secret'])].join(', ');
  target.add({ action: 'update', kind: 'key', name, detail, at, make, isLast: isInUse });
}

/** A member's webhooks and consumers are its own, and stop with it. */
async function checkUnused(target: Target, { name, role }: Key, at: Place): Promise<void> {
  const refuse = (what: string) =>
    at.mistake(`Revoking ${name} would stop ${what}. List the key, or delete that first.`);
  for (const each of await target.untouched('exports'))
    if (each.created_by === name || each.key_name === name) refuse(`the export ${each.name}`);
  if (role === 'member') return;
  for (const each of await target.untouched('consumers'))
    if (each.key_name === name) refuse(`the consumer ${each.name}`);
  if (target.prunes('webhooks')) return;
  for (const each of await target.list('webhooks')) if (each.key_name === name) refuse(`the webhook ${each.id}`);
}

async function prune(target: Target, at: Place): Promise<void> {
  // The name of a person who has signed in holds a colon, so no file could list it.
  const extra = (await target.unlisted('keys')).filter(
    ({ name, revoked_at }) => !revoked_at && name !== target.actor && fields.slug.safeParse(name).success,
  );
  const names = extra.map(({ name }) => name);
  if (!target.mayRemove('keys', names)) return;
  for (const key of extra) {
    await checkUnused(target, key, at);
    const make = () => target.manage.keys.revoke(key.name, { ifMatch: key.etag });
    target.add({ action: 'delete', kind: 'key', name: key.name, detail: 'its name cannot be used again', at, make });
  }
}

export const keys: Section<Entries<Spec>> = {
  name: 'keys',

  async read(at) {
    const entries = await readEntries(at, { name: fields.slug, schema, outside: { secret: 'secret' } });
    const secrets = secretsOfFile.get(at.file) ?? new Set();
    secretsOfFile.set(at.file, secrets);
    for (const { spec, at: place } of entries.values()) {
      if (!spec.secret) continue;
      if (secrets.has(spec.secret)) place.child('secret').mistake('A key above has the same secret.');
      secrets.add(spec.secret);
    }
    return entries;
  },

  async plan(target, entries, at) {
    for (const entry of entries.values()) await planKey(target, entry);
    await prune(target, at);
  },
};
