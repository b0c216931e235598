import { Injectable } from '@nestjs/common';
import { Database, wasRolledBack } from '#postgres';
import { gauge, PollInterval, Sweeps, type Loop } from '#runtime';
import { StagedAppender } from './staged-appender.js';
import { countSetAside, expireSetAside, workspacesWithStaged } from './staged-store.js';

const BUSY_POLL_MS = 200;
const EXPIRY_MS = 60_000;

/** A lock that is held in one workspace is no reason to fail a pass over all of them. */
function busyIfLocked(error: unknown): 'busy' {
  if (!wasRolledBack(error)) throw error;
  return 'busy';
}

/**
 * Appends each workspace's staged rows, independently of stamping. The first loop never waits for a head's lock. It
 * leaves a locked head to the second loop, which does wait, since a head under constant writes may never be found free.
 */
@Injectable()
export class Staging {
  /** Only polling finds a staged row, as a NOTIFY would make the user's commit take a database-wide lock. */
  private readonly poll = new PollInterval(200, 500);
  private readonly busy = new Set<string>();
  private readonly appending: Loop;
  private readonly waiting: Loop;

  constructor(
    private readonly database: Database,
    private readonly appender: StagedAppender,
    sweeps: Sweeps,
  ) {
    this.appending = sweeps.add('Appending staged rows', () => this.appendFree());
    this.waiting = sweeps.add('Appending staged rows to busy logs', () => this.appendBusy());
    sweeps.add('Expiring set-aside rows', async () => ((await expireSetAside(database.main)) > 0 ? 0 : EXPIRY_MS));
    const rows = gauge('set_aside_rows', 'Staged rows that were set aside, and can be replayed or discarded.');
    Object.assign(rows, { collect: async () => rows.set(await countSetAside(database.control).catch(() => NaN)) });
  }

  private async appendFree(): Promise<number> {
    let moved = false;
    for (const workspaceId of await workspacesWithStaged(this.database.main)) {
      if (this.busy.has(workspaceId)) continue;
      const outcome = await this.appender.appendNext(workspaceId, false).catch(busyIfLocked);
      moved ||= outcome === 'appended' || outcome === 'no_workspace';
      if (outcome !== 'busy') continue;
      this.busy.add(workspaceId);
      this.waiting.wake();
    }
    const waitMs = this.poll.after(moved || this.busy.size > 0);
    return moved ? 0 : waitMs;
  }

  private async appendBusy(): Promise<number> {
    for (const workspaceId of this.busy) {
      const outcome = await this.appender.appendNext(workspaceId, true).catch(busyIfLocked);
      if (outcome !== 'busy') this.busy.delete(workspaceId);
      if (outcome === 'appended') this.appending.wake();
    }
    return BUSY_POLL_MS;
  }
}
