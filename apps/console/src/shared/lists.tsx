import { useState, type CSSProperties, type ReactNode } from 'react';
import { useChange, type Change } from './changes.js';
import { Refusal } from './forms.js';
import { hasStatus, invoke, useLoaded } from './reads.js';
import type { Call, ParamsOf, QueryOf, ReadOptions, ReplyOf } from './reads.js';
import './manage.css';

const PAGE_SIZE = 100;

export interface PagedList<Item> {
  items: Item[];
  /** True until the first page has come. */
  loading?: boolean;
  /** Why the last change failed, or else the last read. */
  error?: string;
  /** Absent on the last page. */
  loadMore?: () => void;
  change: Change;
}

interface ListOptions<Item> extends ReadOptions<Item[]> {
  /** How many items it shows at first, and adds on request. */
  pageSize?: number;
}

/** Works like `useLoaded`, for as much of a list as the user has asked for so far. */
export function usePages<Source extends object, Item>(
  source: Source,
  inputs: unknown[],
  load: (page: { limit: number; signal: AbortSignal }) => Promise<Item[]>,
  { pageSize = PAGE_SIZE, revision, ...options }: ListOptions<Item> = {},
): PagedList<Item> {
  const [size, setSize] = useState(pageSize);
  const { change, refusal } = useChange();
  // One item more than is shown tells whether there are more.
  const { value, error } = useLoaded(source, inputs, (_source, signal) => load({ limit: size + 1, signal }), {
    ...options,
    revision: [revision, size],
  });
  return {
    items: value?.slice(0, size) ?? [],
    loading: !value,
    error: refusal ?? error,
    change,
    loadMore: value && value.length > size ? () => setSize(size + pageSize) : undefined,
  };
}

type ItemOf<List extends Call<unknown[]>> = ReplyOf<List>[number];

/** Reads a typed call that gives a list, such as `client.manage.keys.list`, given the parameters of its path. */
export function useList<List extends Call<unknown[]>>(
  list: List,
  params: ParamsOf<List>,
  { query, ...options }: ListOptions<ItemOf<List>> & { query?: QueryOf<List> } = {},
): PagedList<ItemOf<List>> {
  return usePages(list, [params, query], (page) => invoke(list, params, { ...query, ...page }), options);
}

interface Resource<Item> {
  list: (page: { limit: number; signal: AbortSignal }) => Promise<Item[]>;
  get: (id: string, options: { signal: AbortSignal }) => Promise<Item>;
}

/** Reads a resource's list, such as that of `client.manage.webhooks`. While the URL names an `id`, it holds only that item. */
export function useListOrOne<Item>(resource: Resource<Item>, id: string, options?: ListOptions<Item>) {
  const one = (signal: AbortSignal): Promise<Item[]> =>
    resource.get(id, { signal }).then(
      (item) => [item],
      (error: unknown) => (hasStatus(error, 404) ? [] : Promise.reject(error as Error)),
    );
  const list = usePages(resource, [id], (page) => (id ? one(page.signal) : resource.list(page)), options);
  return { list, opened: id ? list.items[0] : undefined };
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
  list: Omit<PagedList<Item>, 'change'>;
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
