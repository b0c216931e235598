// What the rest of Runfeed may ask of run history. A store implements this, and nothing else knows how it answers.
import type { Progress, SubjectErasure } from '#postgres';
import type { GroupField, RUN_ORDERS, Summary, View } from '#protocol';

export interface Scope {
  /** `null` is all workspaces. */
  workspaceId: string | null;
  view: View;
}

export interface Search extends Scope {
  order?: (typeof RUN_ORDERS)[number];
  since?: string;
  until?: string;
  /** The last run of the previous page. */
  after?: { at: string; id: string };
  limit: number;
  maxBytes?: number;
}

export interface Found {
  /** Each run's latest envelope, newest first. */
  envelopes: string[];
  hasMore: boolean;
  /** The page is exact up to this cursor of the log. */
  head: number;
}

/** Times and lengths are in milliseconds. */
export interface Question extends Scope {
  since: number;
  until: number;
  bucket?: number;
  groupBy: GroupField[];
  trend?: boolean;
  limit: number;
}

export interface Answer {
  /** The counts are exact up to this cursor of the log. */
  head: number;
  total: Summary;
  /** There is one more than the limit if there are more. `trend` has a group's counts by the start of their bucket. */
  groups: (Summary & { key: (string | null)[]; trend: Record<number, number> | null })[];
  /** Only the buckets that have runs, by their start. */
  buckets: Map<number, Summary>;
}

export const NO_RUNS: Summary = { count: 0, errors: 0, cancelled: 0, p50_ms: null, p95_ms: null, p99_ms: null };

/** Asks for the runs among the seqs `after < seq <= through` that ended before a time. Times are in milliseconds. */
export interface LateQuestion extends Scope {
  workspaceId: string;
  after: number;
  through: number;
  endedBefore: number;
  /** A run that was recorded more than this after its end is left out. */
  maxDelay: number;
}

export interface LateAnswer {
  count: number;
  errors: number;
  firstEndedAt: number;
}

export interface Reading {
  signal?: AbortSignal;
  /** Without this, the answer may be a few seconds old. */
  current?: boolean;
}

/** A read gives `undefined` for an unknown workspace, and fails with `too_broad` if it would take too long. */
export abstract class History {
  abstract list(search: Search, reading: Reading): Promise<Found | undefined>;

  /** Gives a run's latest envelope, or `null` if the view does not show it. A writer finds the run that it has just written. */
  abstract find(scope: Scope, runId: string, signal?: AbortSignal): Promise<string | null | undefined>;

  abstract count(question: Question, reading: Reading): Promise<Answer | undefined>;

  abstract countLate(question: LateQuestion, signal?: AbortSignal): Promise<LateAnswer | undefined>;

  /** Deletes up to `limit` finished runs whose retention has passed, and returns their number. */
  abstract expire(limit: number): Promise<number>;

  /** Deletes a subject's runs in short steps. It is safe to repeat. */
  abstract erase(workspaceId: string, erasure: SubjectErasure, progress: Progress): Promise<void>;
}
