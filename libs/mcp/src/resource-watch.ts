import { Injectable, type OnModuleDestroy, type OnModuleInit } from '@nestjs/common';
import { Authenticator, keyIdOf, KeyWatcher } from '#access';
import {
  followRange,
  LogTail,
  readBounds,
  RunVerdicts,
  TailLoop,
  type EventOutline,
  type NextPass,
  type RangeContents,
  type Verdict,
} from '#log';
import { Database } from '#postgres';
import { followingViewOf, isTransient, Problem, shows, workspaceNotFound, workspaceOf, type Pausable } from '#protocol';
import { FairLimiter, gauge, runInSlices } from '#runtime';
import { parseUri, uriOf, urisChangedBy } from './resources.js';
import { readMcpSubscriptions } from './subscriptions.js';
import type { McpCaller } from './tool.js';

/** The changes of a busy log are announced together, at most this often. */
const REST_MS = 200;
const EVENTS_PER_READ = 256;
const MAX_LISTENERS = 2000;

interface Listener {
  caller: McpCaller;
  /** The resources themselves, or the session whose subscriptions list them. */
  wants: { uris: string[] } | { session: string };
  notify: (uri: string) => void;
  end: () => void;
}

interface WatchedLog {
  workspaceId: string;
  epoch: string;
  cursor: number;
  listeners: Set<Listener>;
}

/** Follows the logs that have MCP listeners on this core, and tells each listener of the changes that it may see. */
@Injectable()
export class ResourceWatch implements OnModuleInit, OnModuleDestroy {
  private readonly openListeners = gauge('mcp_listeners', 'MCP streams that wait for changes.');
  private readonly loop: TailLoop;
  private readonly logs = new Map<string, WatchedLog>();
  private readonly listeners = new Map<Listener, WatchedLog>();
  private readonly slots = new FairLimiter({ of: 'MCP streams', capacity: MAX_LISTENERS });
  private readonly verdicts: RunVerdicts;
  private stopping = false;

  constructor(
    private readonly database: Database,
    private readonly tail: LogTail,
    private readonly authenticator: Authenticator,
    keys: KeyWatcher,
  ) {
    this.verdicts = new RunVerdicts(database.main);
    this.loop = new TailLoop(tail, {
      name: 'Following the logs for MCP',
      follows: (workspaceId) => this.logs.has(workspaceId),
      pass: () => this.announce(),
    });
    keys.onChange(() => this.loop.wake());
  }

  onModuleInit(): void {
    this.loop.start();
  }

  onModuleDestroy(): Promise<void> {
    this.stopping = true;
    for (const listener of this.listeners.keys()) this.drop(listener);
    return this.loop.stop();
  }

  /** The listener hears of every change that is committed after this resolves, until its caller leaves. */
  async add(listener: Listener): Promise<void> {
    const { principal, workspace, signal } = listener.caller;
    const workspaceId = workspaceOf(principal, workspace);
    const [bounds] = await readBounds(this.database.for(workspaceId), [workspaceId]);
    if (!bounds?.head) throw workspaceNotFound();
    const { epoch, head: cursor } = bounds;
    const log = this.logs.get(workspaceId) ?? { workspaceId, epoch, cursor, listeners: new Set() };
    if (this.stopping) throw new Problem('unavailable', 'This core is shutting down. Try again.');
    if (signal.aborted) return;
    const slot = this.slots.take(workspaceId);
    signal.addEventListener('abort', () => {
      slot.release();
      this.drop(listener);
    });
    log.listeners.add(listener);
    this.logs.set(workspaceId, log);
    this.openListeners.set(this.listeners.set(listener, log).size);
    // The log may have moved since its head was read.
    if (log.listeners.size === 1) this.loop.wake();
  }

  private drop(listener: Listener): void {
    const log = this.listeners.get(listener);
    if (!log) return;
    this.listeners.delete(listener);
    log.listeners.delete(listener);
    if (log.listeners.size === 0) this.logs.delete(log.workspaceId);
    this.openListeners.set(this.listeners.size);
    listener.end();
  }

  private async announce(): Promise<NextPass> {
    const logs = [...this.logs.values()];
    if (logs.length === 0) return { unusedForMs: 60_000 };
    await Promise.all(Array.from(this.listeners.keys(), (listener) => this.checkKey(listener)));
    const workspaceIds = logs.map((log) => log.workspaceId);
    const bounds = await readBounds(this.database.main, workspaceIds);
    const behind = await Promise.all(logs.map((log, index) => this.advance(log, bounds[index] as RangeContents)));
    const hasMore = behind.includes(true);
    return { hasMore, restMs: hasMore ? 0 : REST_MS };
  }

  /** Uses the key cache, which learns of a revocation within a second. */
  private async checkKey(listener: Listener): Promise<void> {
    try {
      await this.authenticator.recheckReader(listener.caller.secret);
    } catch (error) {
      if (isTransient(error)) throw error;
      this.drop(listener);
    }
  }

  /** Reads and announces the next events, and says whether the log holds more. */
  private async advance(log: WatchedLog, { epoch, head }: RangeContents): Promise<boolean> {
    const { workspaceId, cursor: after } = log;
    if (head === 0) for (const listener of log.listeners) this.drop(listener);
    if (head <= after) return false;
    const count = Math.min(head - after, EVENTS_PER_READ);
    const known =
      epoch === log.epoch ? await followRange(this.tail.reader, { epoch, workspaceId, after, count }) : undefined;
    await this.tell(log, known?.events);
    log.epoch = epoch;
    log.cursor = known?.through ?? head;
    return log.cursor < head;
  }

  /** If `events` is absent, some were lost, so any resource may have changed. */
  private async tell(log: WatchedLog, events: EventOutline[] | undefined): Promise<void> {
    const [{ workspaceId }, listeners] = [log, [...log.listeners]];
    // Read after the events, so that a subscription made through another core before them is among these.
    const sessions = listeners.flatMap(({ wants }) => ('session' in wants ? wants.session : []));
    const subscribed = new Map(sessions.map((session): [string, string[]] => [session, []]));
    const rows = sessions.length > 0 ? await readMcpSubscriptions(this.database.for(workspaceId), sessions) : [];
    for (const { session, uri } of rows) subscribed.get(session)?.push(uri);
    const judgings = await runInSlices(workspaceId, this.notify(log, listeners, subscribed, events));
    await Promise.all(judgings.map((judge) => judge()));
  }

  /** Returns the work that is left for the listeners whose events are judged by their runs. */
  private *notify(
    log: WatchedLog,
    listeners: Listener[],
    subscribed: Map<string, string[]>,
    events?: EventOutline[],
  ): Pausable<(() => Promise<void>)[]> {
    const changes = events?.map((event) => ({ event, uris: urisChangedBy(event.facets) }));
    const judgings: (() => Promise<void>)[] = [];
    for (const listener of listeners) {
      yield;
      if (!this.listeners.has(listener)) continue;
      const { wants, caller } = listener;
      const uris = 'uris' in wants ? wants.uris : (subscribed.get(wants.session) ?? []);
      const keyId = keyIdOf(caller.principal);
      if (events?.some((event) => event.revokes === keyId)) this.drop(listener);
      else if (!changes) for (const uri of uris) listener.notify(uri);
      else if (uris.length > 0) {
        const wanted = new Set(uris.map((uri) => uriOf(parseUri(uri))));
        const named = changes.filter((change) => change.uris.some((uri) => wanted.has(uri)));
        if (named.length === 0) continue;
        const announce = (verdicts: Verdict[]): void => {
          if (!this.listeners.has(listener)) return;
          const changed = new Set(named.flatMap((change, index) => (verdicts[index] ? change.uris : [])));
          for (const uri of uris) if (changed.has(uriOf(parseUri(uri)))) listener.notify(uri);
        };
        const view = followingViewOf(caller.principal);
        const judge = this.verdicts.judgeOf(view, log);
        if (judge) judgings.push(() => judge.judge(named.map(({ event }) => event)).then(announce));
        else announce(named.map(({ event }) => shows(view, event.facets)));
      }
    }
    return judgings;
  }
}
