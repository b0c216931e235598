import { Injectable } from '@nestjs/common';
import { outlineOfRun, RunPages } from '#history';
import { fields, invalid, outlineOf, runJsonOf, workspaceOf, type Facets, type Filter } from '#protocol';
import { BoundedReads } from './bounded-reads.js';
import { RESULT_BYTES } from './result-size.js';
import type { McpCaller } from './tool.js';

export type Resource = { kind: 'runs' | 'threads'; id: string };

export const uriOf = ({ kind, id }: Resource): string => `runfeed://${kind}/${encodeURIComponent(id)}`;

function decode(text: string): string | undefined {
  try {
    return decodeURIComponent(text);
  } catch {
    return undefined;
  }
}

export function parseUri(uri: string): Resource {
  const [, kind, encoded = ''] = /^runfeed:\/\/(runs|threads)\/([^/?#\0]+)$/.exec(uri) ?? [];
  const id = (kind === 'runs' ? fields.uuid : fields.name).safeParse(decode(encoded)).data;
  if ((kind === 'runs' || kind === 'threads') && id !== undefined) return { kind, id };
  throw invalid({
    field: 'uri',
    detail: 'Must be runfeed://runs/<id> or runfeed://threads/<thread_id>, percent-encoded.',
  });
}

export const filterOf = ({ kind, id }: Resource): Filter => (kind === 'runs' ? { run_id: [id] } : { thread_id: [id] });

/** The resources that an event changes, as `uriOf` spells them. */
export function urisChangedBy({ run_id, thread_id }: Pick<Facets, 'run_id' | 'thread_id'>): string[] {
  const run = run_id === undefined ? [] : [uriOf({ kind: 'runs', id: run_id })];
  return thread_id === undefined ? run : [...run, uriOf({ kind: 'threads', id: thread_id })];
}

const PAGE = 50;
const LATEST = { last: PAGE, follow_runs: true };
/** A resource has two lists, beside an ordinary run. Its signals, if it has any, take their room from both. */
const LIST_BYTES = RESULT_BYTES / 2 - 1024;
const SIGNAL_BYTES = RESULT_BYTES / 4;

export const mimeType = 'application/json';

export const TEMPLATES = [
  { name: 'run', uriTemplate: 'runfeed://runs/{id}', description: 'A run, its steps and its sealed record.', mimeType },
  {
    name: 'thread',
    uriTemplate: 'runfeed://threads/{thread_id}',
    description: 'Its latest runs and events.',
    mimeType,
  },
];

type Listed = { uri: string; name: string; mimeType: string };

/** Runs and threads as MCP resources. What does not fit in one is left to the tools, which page. */
@Injectable()
export class Resources {
  constructor(
    private readonly runPages: RunPages,
    private readonly reads: BoundedReads,
  ) {}

  /** The latest runs, and the threads that they belong to. */
  async list(
    { principal, workspace, signal }: McpCaller,
    cursor?: string,
  ): Promise<{ resources: Listed[]; nextCursor?: string }> {
    const page = await this.runPages.list(principal, { workspace, cursor, limit: PAGE }, { signal });
    const runs = page.envelopes.map(outlineOfRun);
    const threads = [...new Set(runs.flatMap((run) => run.thread_id ?? []))];
    const listed = (resource: Resource, name: string): Listed => ({ uri: uriOf(resource), name, mimeType });
    const resources = [
      ...threads.map((id) => listed({ kind: 'threads', id }, `Thread ${id}`)),
      ...runs.map(({ id, name, query, status }) =>
        listed({ kind: 'runs', id }, `${name ?? query ?? 'Run'}: ${status}`),
      ),
    ];
    return { resources, nextCursor: page.next_cursor ?? undefined };
  }

  read(caller: McpCaller, uri: string): Promise<string> {
    const resource = parseUri(uri);
    return resource.kind === 'runs' ? this.readRun(caller, resource.id) : this.readThread(caller, resource);
  }

  private async readRun(caller: McpCaller, id: string): Promise<string> {
    const run = await this.runPages.get(caller.principal, caller.workspace, id, caller.signal);
    const query = { workspace: outlineOf(run).workspace_id };
    const signals = await this.signalsOf(caller, { ...query, run_id: [id] });
    const steps = await this.reads.part(caller, id, 'steps', query, signals.listBytes);
    const { items, seal, next_cursor } = await this.reads.part(caller, id, 'canonical', query, signals.listBytes);
    const record = `"steps":[${steps.items.join()}],"canonical":[${items.join()}],"seal":${seal}`;
    const hasMore = steps.next_cursor !== null || next_cursor !== null || signals.hasMore;
    return `{"run":${runJsonOf(run)},${record}${signals.field},"has_more":${hasMore}}`;
  }

  private async readThread(caller: McpCaller, thread: Resource): Promise<string> {
    const query = { workspace: workspaceOf(caller.principal, caller.workspace), ...filterOf(thread) };
    const signals = await this.signalsOf(caller, query);
    const { envelopes, next_cursor } = await this.reads.runs(caller, { ...query, limit: PAGE }, signals.listBytes);
    const events = await this.reads.events(caller, { ...query, ...LATEST, type: ['app'] }, signals.listBytes);
    const lists = `"runs":[${envelopes.map(runJsonOf).reverse().join()}],"events":[${events.envelopes.join()}]`;
    return `{${lists}${signals.field},"has_more":${next_cursor !== null || events.has_more || signals.hasMore}}`;
  }

  private async signalsOf(caller: McpCaller, query: Filter & { workspace: string }) {
    const page = await this.reads.events(caller, { ...query, ...LATEST, type: ['run.signal'] }, SIGNAL_BYTES);
    const field = page.envelopes.length > 0 ? `,"signals":[${page.envelopes.join()}]` : '';
    const taken = Math.min(Buffer.byteLength(field), SIGNAL_BYTES);
    return { field, hasMore: page.has_more, listBytes: LIST_BYTES - Math.ceil(taken / 2) };
  }
}
