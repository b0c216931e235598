// Finds the exports that a change would stop, and words the warning that comes before the change.
import type { Runfeed } from '#client';
import type { Export, Impact } from '#protocol';

type Stopped = Impact['exports'];

const MAX_NAMED = 10;

/** Gives a paragraph to add to a question, or nothing if nothing stops. */
export function listStopped(noun: string, names: string[]): string {
  if (names.length === 0) return '';
  const lines = names.slice(0, MAX_NAMED).map((name) => `• ${name}`);
  if (names.length > MAX_NAMED) lines.push(`• and ${names.length - MAX_NAMED} more`);
  return `\n\n${names.length === 1 ? `This ${noun}` : `These ${noun}s`} will stop working:\n${lines.join('\n')}`;
}

export const warningOf = (stopped: Stopped): string =>
  listStopped(
    'export',
    stopped.map(({ workspace_id, name, reason }) => `${workspace_id}/${name}: ${reason}`),
  );

async function workingExports(client: Runfeed): Promise<Export[]> {
  return (await client.manage.exports.list()).filter(({ cannot_run }) => !cannot_run);
}

export async function stoppedByFolders(client: Runfeed, folders: string[]): Promise<Stopped> {
  return (await workingExports(client))
    .filter(({ destination }) => !folders.some((folder) => destination.startsWith(folder)))
    .map(({ workspace_id, name, destination }) => ({ workspace_id, name, reason: `It writes to ${destination}.` }));
}

/** The server keeps a connection that a latest version uses, so only an export of a pinned version can lose one. */
export async function stoppedByRemoving(client: Runfeed, connection: string): Promise<Stopped> {
  const stopped: Stopped = [];
  for (const { workspace_id, name, query, version } of await workingExports(client)) {
    if (query === null || version === null) continue;
    const pinned = await client.manage.queries.get(query, { version });
    if (pinned.connection === connection)
      stopped.push({ workspace_id, name, reason: `It runs version ${version} of ${query}.` });
  }
  return stopped;
}
