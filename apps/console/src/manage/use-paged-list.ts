import { useCallback, useEffect, useState } from 'react';
import type { Runfeed } from '#client';

const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export interface PagedList<Item> {
  items: Item[];
  /** True until the first page has come. */
  loading?: boolean;
  error?: string;
  /** Absent on the last page. */
  loadMore?: () => void;
  /** Runs a change, shows its refusal if there is one, and reads the list again. Says whether it worked. */
  change: (action: () => Promise<unknown>) => Promise<boolean>;
}

/** One of the API's lists, as far as it has been paged through. */
export function usePagedList<Item>(client: Runfeed, plural: 'jobs' | 'keys' | 'workspaces'): PagedList<Item> {
  const [pages, setPages] = useState(1);
  const [changes, setChanges] = useState(0);
  const [list, setList] = useState<{ items: Item[]; more: boolean }>();
  const [error, setError] = useState<string>();

  useEffect(() => {
    const abort = new AbortController();
    const read = async (): Promise<void> => {
      const items: Item[] = [];
      let cursor: string | null | undefined;
      for (let n = 0; n < pages && cursor !== null; n++) {
        type Page = Record<typeof plural, Item[]> & { next_cursor: string | null };
        const page: Page = await client.request('GET', `/v1/${plural}`, { query: { cursor }, signal: abort.signal });
        items.push(...page[plural]);
        cursor = page.next_cursor;
      }
      setList({ items, more: cursor !== null });
    };
    read().catch((cause: unknown) => abort.signal.aborted || setError(messageOf(cause)));
    return () => abort.abort();
  }, [client, plural, pages, changes]);

  const change = useCallback(async (action: () => Promise<unknown>) => {
    try {
      await action();
      setError(undefined);
      setChanges((count) => count + 1);
      return true;
    } catch (cause) {
      setError(messageOf(cause));
      return false;
    }
  }, []);

  return {
    items: list?.items ?? [],
    loading: !list,
    error,
    change,
    loadMore: list?.more ? () => setPages(pages + 1) : undefined,
  };
}
