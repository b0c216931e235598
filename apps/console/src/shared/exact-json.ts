// The client reads with JSON.parse, which rounds a 64-bit integer.
import type { Envelope, Runfeed } from '#client';
import { indentJson } from '#protocol/exact-json';

export function mayBeRounded(value: unknown): boolean {
  if (typeof value === 'number') return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return typeof value === 'object' && value !== null && Object.values(value).some(mayBeRounded);
}

/** Reads an event's `data` again as text. It is an envelope's last field. */
export async function readExactData(client: Runfeed, { workspace_id, seq }: Envelope): Promise<string | undefined> {
  const query = { after_seq: seq - 1, before_seq: seq + 1, follow_runs: true };
  const page = await (await client.in(workspace_id).open('GET', '/v1/events', { query })).text();
  const [, data] = /,"data":(.*)\}\],"/s.exec(page) ?? [];
  return data && indentJson(data);
}
