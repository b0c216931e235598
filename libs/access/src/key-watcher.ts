import { Injectable, type OnApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import { deletedWorkspacesSql, KEY_VERSION } from '#log';
import { Database, queryOne, retryAtStartup, type Queryable } from '#postgres';
import { losesAccessTo, SYSTEM_WORKSPACE, type Principal } from '#protocol';
import { Loop } from '#runtime';
import type { KeyCheck } from './key-checker.js';
import { keyIdOf } from './secrets.js';

/** The authenticator trusts its cache for 900 ms after a poll began, so one poll may be slow without emptying it. */
const POLL_MS = 400;
const MAX_LISTED_CHANGES = 1000;

/** Says whether this credential may have changed, or the workspace that it reads may be gone. */
type Affects = (principal: Principal, reads?: string | null) => boolean;

interface Changes {
  /** `<workspace>/<name>` of keys that were made, changed, rotated or revoked. */
  keyIds?: string[];
  /** `<workspace>/<subject>` of subjects whose tokens were revoked. `_system` stands for all workspaces. */
  subjects?: string[];
  deletedWorkspaces?: string[];
}

function affectsOf(changes: Changes): Affects {
  const [keyIds, subjects, deleted] = [
    new Set(changes.keyIds),
    new Set(changes.subjects),
    new Set(changes.deletedWorkspaces),
  ];
  const isSignedOut = ({ grant }: Principal): boolean =>
    !!grant?.subject && [grant.workspaceId, SYSTEM_WORKSPACE].some((id) => subjects.has(`${id}/${grant.subject}`));
  const namesByWorkspace = new Map<string, Set<string>>();
  for (const id of keyIds) {
    const [workspaceId = ''] = id.split('/', 1);
    const names = namesByWorkspace.get(workspaceId) ?? new Set();
    namesByWorkspace.set(workspaceId, names.add(id.slice(workspaceId.length + 1)));
  }
  const hasNameOfKey = (principal: Principal): boolean => {
    const names = namesByWorkspace.get(principal.workspaceId);
    return !!names && losesAccessTo(principal, (name) => names.has(name));
  };
  return (principal, reads) =>
    keyIds.has(keyIdOf(principal)) ||
    hasNameOfKey(principal) ||
    isSignedOut(principal) ||
    deleted.has(reads ?? principal.grant?.workspaceId ?? principal.workspaceId);
}

/** Polls for rotations and revocations. It needs neither Redis nor a relay, so it works when they do not. */
@Injectable()
export class KeyWatcher implements OnModuleInit, OnApplicationShutdown {
  private readonly loop = new Loop('Polling for revoked keys', () => this.poll());
  private readonly listeners: ((affects: Affects) => void)[] = [];
  /** The database's epoch, as of the last poll. */
  epoch = '';
  private version = 0;
  private polledAt = -Infinity;

  constructor(private readonly database: Database) {}

  /** Listeners have heard of every change that was committed longer ago than this. */
  get staleMs(): number {
    return performance.now() - this.polledAt;
  }

  onChange(listener: (affects: Affects) => void): void {
    this.listeners.push(listener);
  }

  /** Whether a change may have been announced after this check's snapshot, but before its answer arrived. */
  hasOvertaken(check: KeyCheck): boolean {
    return check.epoch !== this.epoch || check.keyVersion < this.version;
  }

  /** The process that changed a key calls this, so that its next request sees the change without waiting for a poll. */
  announce(changes: Changes): void {
    this.tell(affectsOf(changes));
  }

  private tell(affects: Affects): void {
    for (const listener of this.listeners) listener(affects);
  }

  async onModuleInit(): Promise<void> {
    await retryAtStartup('Reading the version of the keys', () => this.poll());
    this.loop.start();
  }

  onApplicationShutdown(): Promise<void> {
    return this.loop.stop();
  }

  private async poll(): Promise<number> {
    const startedAt = performance.now();
    const { epoch, version, ...changes } = await readKeyChanges(
      this.database.control,
      this.version,
      MAX_LISTED_CHANGES,
    );
    if (epoch !== this.epoch || version !== this.version) {
      const areFew = Math.max(changes.keyIds.length, changes.subjects.length) < MAX_LISTED_CHANGES;
      const listed = epoch === this.epoch && version > this.version && areFew;
      this.epoch = epoch;
      this.version = version;
      this.tell(listed ? affectsOf(changes) : () => true);
    }
    this.polledAt = startedAt;
    return POLL_MS;
  }
}

type KeyChanges = Required<Changes> & { epoch: string; version: number };

/** Lists up to `limit` changes of each kind. */
export function readKeyChanges(db: Queryable, afterVersion: number, limit: number): Promise<KeyChanges> {
  return queryOne(
    db,
    `select runfeed.current_epoch() as epoch, ${KEY_VERSION} as version,
       array(select workspace_id || '/' || name from runfeed.keys where version > $1 and version > 0 limit $2) as "keyIds",
       array(select workspace_id || '/' || subject from runfeed.sign_outs where version > $1 order by version limit $2) as subjects,
       ${deletedWorkspacesSql('$1')} as "deletedWorkspaces"`,
    [afterVersion, limit],
  );
}
