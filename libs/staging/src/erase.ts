import { isKept } from '#log';
import type { Queryable, SubjectErasure } from '#postgres';
import { ERASED_NAME, parseJsonBody, stringifyWithData } from '#protocol';

const STAGED_BYTES = 1024 * 1024;

interface StagedItem {
  key_name?: unknown;
  visible_to?: unknown;
  data?: unknown;
}

/** A subject may have been given as a number. */
const namesIn = (field: unknown): string[] => [field ?? []].flat().map(String);

/** The items of a staged body that stay, without the subject, or `undefined` if none names it. */
function itemsWithout(erasure: SubjectErasure, body: string): StagedItem[] | undefined {
  const { subject } = erasure;
  const items = [parseJsonBody(body)].flat() as StagedItem[];
  const namesSubject = (item: StagedItem): boolean =>
    [item.key_name, item.visible_to].flatMap(namesIn).includes(subject);
  if (!items.some(namesSubject)) return undefined;
  return items.flatMap((item) => {
    const viewers = namesIn(item.visible_to);
    if (!namesSubject(item)) return item;
    if (!isKept(viewers, erasure)) return [];
    const key_name = namesIn(item.key_name).includes(subject) ? ERASED_NAME : item.key_name;
    return { ...item, key_name, visible_to: viewers.filter((each) => each !== subject) };
  });
}

/**
 * Removes the subject's items from the bodies that are staged or set aside. A row can move between the two tables at
 * any time, so each statement covers both, and the scan moves past a row only after reading it without the subject.
 */
export async function eraseStaged(db: Queryable, workspaceId: string, erasure: SubjectErasure): Promise<void> {
  const inBoth = (statement: (table: string) => string) => ['runfeed.staged', 'runfeed.set_aside'].map(statement);
  const oldest = inBoth(
    (table) => `(select id, body from ${table}
      where workspace_id = $1 and id > $2 and staged_at <= $3 and body is not null order by id limit 10)`,
  );
  const read = `select id, body from (
      select *, sum(octet_length(body)) over (order by id) - octet_length(body) as bytes_before
      from (${oldest.join(' union all ')} order by id limit 10) oldest
    ) sized where bytes_before < ${STAGED_BYTES} order by id`;
  const change = (statement: (table: string) => string, values: unknown[]) => {
    const [staged, setAside] = inBoth(statement);
    return db.query(`with staged as (${staged}) ${setAside}`, values);
  };

  for (let after: number | undefined = 0; after !== undefined;) {
    const rows: { id: number; body: string }[] = await db.query(read, [workspaceId, after, erasure.asked_at]);
    let isClean = true;
    for (const { id, body } of rows) {
      const kept = itemsWithout(erasure, body)?.map(stringifyWithData);
      if (!kept) continue;
      isClean = false;
      if (kept.length === 0) await change((table) => `delete from ${table} where id = $1`, [id]);
      else await change((table) => `update ${table} set body = $2 where id = $1`, [id, `[${kept.join()}]`]);
    }
    if (isClean) after = rows.at(-1)?.id;
  }
}
