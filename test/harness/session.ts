import { hash, randomBytes } from 'node:crypto';

/**
 * Stores a session as a sign-in does, which saves starting a provider. Gives a client with no key, and the browser's headers.
 * Format 2 has another name for the column `expiry`.
 */
export async function plantSession(deployment, admin, role, expiry = 'valid_until') {
  const [name, secret] = [`sso:${role}@example.com`, `rfs_${randomBytes(32).toString('base64url')}`];
  await deployment.sql(
    `with person as (insert into runfeed.keys (workspace_id, name, kind, role, read_only) values ($1, $2, 'person', $3, false))
     insert into runfeed.key_secrets (hash, workspace_id, key_name, ${expiry}) values ($4, $1, $2, now() + interval '1 hour')`,
    [admin.workspace, name, role, hash('sha256', secret)],
  );
  const client = admin.withSecret(undefined);
  client.key.name = name;
  return { client, secret, headers: { cookie: `runfeed_session=${secret}`, 'runfeed-session': 'http' } };
}
