import { wasRolledBack } from '#postgres';

/** Makes a sweep's change for each row. A workspace that is locked waits for the next pass, and holds up no other. */
export async function forEachUnlessLocked<Row extends { workspace_id: string }>(
  rows: Row[],
  change: (row: Row) => Promise<void>,
): Promise<void> {
  const locked = new Set<string>();
  for (const row of rows) {
    if (locked.has(row.workspace_id)) continue;
    await change(row).catch((error: unknown) => {
      if (!wasRolledBack(error)) throw error;
      locked.add(row.workspace_id);
    });
  }
}
