// Every read of the console but the live feed goes through TanStack Query, which fetches, polls and retries it.
import { hashKey, QueryClient, skipToken, useQuery } from '@tanstack/react-query';
import { useRef } from 'react';
import { RunfeedError } from '#client';
import { messageOf } from './format.js';

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 5000;
/** A slow server is asked less often: the rest after a read is at least this many times as long as the read took. */
const REST_FACTOR = 3;

export const hasStatus = (error: unknown, status: number): boolean =>
  error instanceof RunfeedError && error.status === status;

/** Whether the server refused a request for good, rather than being away or busy. */
export const isRefusal = (error: unknown): boolean =>
  error instanceof RunfeedError && error.status >= 400 && error.status < 500 && ![408, 429].includes(error.status);

export const isOutage = (error: unknown): error is RunfeedError => error instanceof RunfeedError && !isRefusal(error);

export const cache = new QueryClient({
  defaultOptions: {
    queries: {
      // A browser that calls itself offline may still reach a server on its own machine or network.
      networkMode: 'always',
      refetchOnReconnect: true,
      // An answer is dropped when no view shows it any more.
      gcTime: 0,
      retry: (_failures, error) => isOutage(error),
      retryDelay: (failures, error) =>
        Math.max(
          Math.min(FIRST_RETRY_MS * 2 ** failures, LONGEST_RETRY_MS),
          isOutage(error) ? (error.retry_after_seconds ?? 0) * 1000 : 0,
        ),
    },
  },
});

/** Reads again everything that is on the screen. During an outage it does not resolve until the server is back. */
export const refresh = (): Promise<void> => cache.invalidateQueries();

const sourceIds = new WeakMap<object, number>();
let sourceCount = 0;

function idOf(source: object): number | undefined {
  if (!sourceIds.has(source)) sourceIds.set(source, ++sourceCount);
  return sourceIds.get(source);
}

export interface ReadOptions<Value> {
  /** Reads again this long after each read, while the tab is visible. */
  refreshMs?: number | ((value: Value | undefined) => number);
  /** Reads again whenever this changes, and keeps the last answer on the screen meanwhile. */
  revision?: unknown;
  /** The first answer is kept for as long as it is shown. */
  isFixed?: boolean;
}

export interface Read<Value> {
  value?: Value;
  /** Why the last try failed, for the screen. */
  error?: string;
  cause?: unknown;
}

/**
 * Loads a value, and tries again for as long as the server is away. Nothing is loaded without a `source`, which is the client
 * or the call that `load` uses. A client has one credential and one workspace, and an answer is cached under its source,
 * so it cannot be shown for another.
 */
export function useLoaded<Source extends object, Value>(
  source: Source | undefined,
  inputs: unknown[],
  load: (source: Source, signal: AbortSignal) => Promise<Value>,
  { refreshMs, revision, isFixed }: ReadOptions<Value> = {},
): Read<Value> {
  const subject = hashKey([source && idOf(source), ...inputs]);
  const tookMs = useRef(0);
  const lastError = useRef<Error>(undefined);
  const { data, error, failureReason, errorUpdateCount } = useQuery<{ value: Value }>({
    queryKey: [subject, revision],
    queryFn: source
      ? async ({ signal }) => {
          const start = performance.now();
          const value = await load(source, signal);
          tookMs.current = performance.now() - start;
          // The cache takes no `undefined`, so the value is wrapped.
          return { value };
        }
      : skipToken,
    staleTime: isFixed ? 'static' : 0,
    placeholderData: (last, query) => (query?.queryKey[0] === subject ? last : undefined),
    refetchInterval: ({ state }) => {
      const ms = typeof refreshMs === 'function' ? refreshMs(state.data?.value) : refreshMs;
      return ms !== undefined && Math.max(ms, REST_FACTOR * tookMs.current);
    },
  });
  // A query that has no answer yet forgets its error whenever it asks again, which would make the message blink.
  if (error) lastError.current = error;
  const cause = failureReason ?? error ?? (!data && errorUpdateCount > 0 ? lastError.current : undefined);
  return { value: data?.value, cause, error: cause && messageOf(cause) + (isOutage(cause) ? ' Trying again…' : '') };
}

/** One of the client's typed calls that has no body, such as `client.manage.webhooks.attempts`. */
export type Call<Reply = unknown> = (...args: never[]) => Promise<Reply>;
export type ReplyOf<Given extends Call> = Awaited<ReturnType<Given>>;
export type ParamsOf<Given extends Call> = Required<Parameters<Given>> extends [...infer Params, unknown] ? Params : [];
export type QueryOf<Given extends Call> =
  Required<Parameters<Given>> extends [...unknown[], infer Last extends object] ? Last : never;

export const invoke = <Given extends Call>(call: Given, params: unknown[], options: object): Promise<ReplyOf<Given>> =>
  call(...([...params, options] as never[])) as Promise<ReplyOf<Given>>;

/** Loads the reply of a typed call, given the parameters of its path. Nothing is loaded without a call. */
export function useRead<Given extends Call>(
  call: Given | undefined,
  params: ParamsOf<Given>,
  { query, ...options }: ReadOptions<ReplyOf<Given>> & { query?: QueryOf<Given> } = {},
): Read<ReplyOf<Given>> {
  return useLoaded(call, [params, query], (given, signal) => invoke(given, params, { ...query, signal }), options);
}
