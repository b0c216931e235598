import { useCallback, useEffect, useState, type CSSProperties, type ReactNode } from 'react';
import type { Runfeed } from '#client';
import { parseExact } from '#protocol/exact-json';
import { isUnauthorized } from '../shell/session.js';
import { messageOf } from './format.js';
import { Refusal } from './forms.js';
import './manage.css';

export interface PagedList<Item> {
  items: Item[];
  /** True until the first page has come. */
  loading?: boolean;
  error?: string;
  /** Absent on the last page. */
  loadMore?: () => void;
  reload: () => void;
  /** Runs a change, shows its refusal if there is one, and reads the list again. Returns whether it worked. */
  change: (action: () => Promise<unknown>) => Promise<boolean>;
}

interface ListOptions {
  path?: string;
  /** Reads the list again this long after each read, while the tab is visible. */
  refreshMs?: number;
  /** Reads the list again whenever this changes. */
  revision?: number;
  /** Keeps long numbers as `verbatim` values. */
  exact?: boolean;
}

const EXACT_TIMEOUT_MS = 30_000;

async function readPage(client: Runfeed, path: string, cursor: string | undefined, signal: AbortSignal, exact = false) {
  if (!exact) return client.request<unknown>('GET', path, { query: { cursor }, signal });
  const timely = AbortSignal.any([signal, AbortSignal.timeout(EXACT_TIMEOUT_MS)]);
  return parseExact(await (await client.open('GET', path, { query: { cursor }, signal: timely })).text());
}

/** Reads the pages of an API list that the user has asked for so far. `plural` is the field that holds the items. */
export function usePagedList<Item>(
  client: Runfeed,
  plural: string,
  { path = `/v1/${plural}`, refreshMs, revision, exact }: ListOptions = {},
): PagedList<Item> {
  const [pages, setPages] = useState(1);
  const [changes, setChanges] = useState(0);
  const [list, setList] = useState<{ items: Item[]; pages: number; more: boolean }>();
  const [readError, setReadError] = useState<string>();
  const [refusal, setRefusal] = useState<string>();

  useEffect(() => {
    const abort = new AbortController();
    const read = async (): Promise<void> => {
      const items: Item[] = [];
      let cursor: string | null | undefined;
      for (let n = 0; n < pages && cursor !== null; n++) {
        type Page = Record<string, Item[]> & { next_cursor?: string | null };
        const page = (await readPage(client, path, cursor, abort.signal, exact)) as Page;
        items.push(...(page[plural] as Item[]));
        cursor = page.next_cursor ?? null;
      }
      setList({ items, pages, more: cursor !== null });
      setReadError(undefined);
    };
    let timer: ReturnType<typeof setTimeout> | undefined;
    const readAndRepeat = async (isWanted: boolean): Promise<void> => {
      try {
        if (isWanted) await read();
      } catch (cause) {
        if (!abort.signal.aborted) setReadError(messageOf(cause));
        if (isUnauthorized(cause)) return;
      }
      if (refreshMs && !abort.signal.aborted) timer = setTimeout(() => void readAndRepeat(!document.hidden), refreshMs);
    };
    void readAndRepeat(true);
    return () => {
      abort.abort();
      clearTimeout(timer);
    };
  }, [client, plural, path, refreshMs, revision, exact, pages, changes]);

  const change = useCallback(async (action: () => Promise<unknown>) => {
    setRefusal(undefined);
    try {
      await action();
      setChanges((count) => count + 1);
      return true;
    } catch (cause) {
      setRefusal(messageOf(cause));
      return false;
    }
  }, []);

  return {
    items: list?.items ?? [],
    loading: !list,
    error: refusal ?? readError,
    change,
    reload: () => setChanges((count) => count + 1),
    loadMore: list?.more ? () => setPages(list.pages + 1) : undefined,
  };
}

/** Loads one value, and does so again whenever `inputs` change. The answer to an earlier request is ignored. */
export function useLoaded<Value>(load: () => Promise<Value> | undefined, inputs: unknown[]) {
  const [result, setResult] = useState<{ value?: Value; error?: string }>();
  useEffect(() => {
    let isCurrent = true;
    setResult(undefined);
    load()?.then(
      (value) => isCurrent && setResult({ value }),
      (cause: unknown) => isCurrent && setResult({ error: messageOf(cause) }),
    );
    return () => void (isCurrent = false);
  }, inputs);
  return result ?? {};
}

/** Loads further pages until the item that the URL names turns up. Returns whether it is still looking. */
export function useLoadUntilFound(list: PagedList<unknown>, isMissing: boolean): boolean {
  const loadMore = isMissing ? list.loadMore : undefined;
  useEffect(() => loadMore?.(), [loadMore]);
  return !!list.loading || !!loadMore;
}

/** Finds the item that the URL names. While it names one, `shown` is the list of only that. */
export function useOpened<Item>(list: PagedList<Item>, id: string, idOf: (item: Item) => string) {
  const opened = list.items.find((item) => idOf(item) === id);
  const loading = useLoadUntilFound(list, !!id && !opened);
  return { opened, shown: id ? { ...list, items: opened ? [opened] : [], loading, loadMore: undefined } : list };
}

const takeFocus = (element: HTMLElement | null): void => element?.focus();

export function SecretOnce({ of, secret, hide }: { of: string; secret: string; hide: () => void }): ReactNode {
  return (
    <p className="box manage-secret" role="status" tabIndex={-1} ref={takeFocus}>
      The secret of <strong>{of}</strong> is shown only this once: <code>{secret}</code>
      <button onClick={hide}>Hide</button>
    </p>
  );
}

export function Table({ columns, children }: { columns: string[]; children: ReactNode }): ReactNode {
  return (
    <table>
      <thead>
        <tr>
          {columns.map((column) => (
            <th key={column}>{column}</th>
          ))}
        </tr>
      </thead>
      <tbody>{children}</tbody>
    </table>
  );
}

interface TableProps<Item> {
  list: Omit<PagedList<Item>, 'change' | 'reload'>;
  columns: string[];
  empty?: string;
  row: (item: Item) => ReactNode;
}

/** On a phone each row is a card, and the style sheet puts these names before its cells. */
const columnNames = (columns: string[]): CSSProperties =>
  Object.fromEntries(columns.map((column, index) => [`--column-${index + 1}`, JSON.stringify(column)]));

export function ListTable<Item>({ list, columns, empty, row }: TableProps<Item>): ReactNode {
  return (
    <>
      <Refusal error={list.error} />
      <div className="box manage-table manage-cards" style={columnNames(columns)}>
        <Table columns={columns}>{list.items.map(row)}</Table>
        {empty && list.items.length === 0 && !list.loading && !list.error && <p className="empty">{empty}</p>}
      </div>
      {list.loadMore && <button onClick={list.loadMore}>Show more</button>}
    </>
  );
}
