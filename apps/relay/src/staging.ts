import { Injectable, type BeforeApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import { Loop } from '#runtime';
import { Database, expireSetAside, LOCK_NOT_AVAILABLE, sqlStateOf, workspacesWithStaged } from '#store';
import { StagedAppender } from './staged-appender.js';

/** Only polling finds a staged row, as a NOTIFY would make the user's commit take a database-wide lock. */
const POLL_MS = 200;
const EXPIRY_MS = 60_000;

/**
 * Gives each workspace with staged rows a turn, apart from stamping. The first loop never waits for a head. It leaves a
 * locked one to the second, which queues for it, since a head under constant writes may never be found free.
 */
@Injectable()
export class Staging implements OnModuleInit, BeforeApplicationShutdown {
  private readonly busy = new Set<string>();
  private readonly appending = new Loop('Appending staged rows', () => this.appendFree());
  private readonly waiting = new Loop('Appending staged rows to busy logs', () => this.appendBusy());
  private readonly expiring = new Loop('Expiring set-aside rows', async () =>
    (await expireSetAside(this.database.main)) > 0 ? 0 : EXPIRY_MS,
  );
  private readonly loops = [this.appending, this.waiting, this.expiring];

  constructor(
    private readonly database: Database,
    private readonly appender: StagedAppender,
  ) {}

  onModuleInit(): void {
    for (const loop of this.loops) loop.start();
  }

  async beforeApplicationShutdown(): Promise<void> {
    await Promise.all(this.loops.map((loop) => loop.stop()));
  }

  private async appendFree(): Promise<number> {
    let moved = false;
    for (const workspaceId of await workspacesWithStaged(this.database.main)) {
      if (this.busy.has(workspaceId)) continue;
      const outcome = await this.appender.appendNext(workspaceId, false);
      moved ||= outcome === 'appended' || outcome === 'no_workspace';
      if (outcome !== 'busy') continue;
      this.busy.add(workspaceId);
      this.waiting.wake();
    }
    return moved ? 0 : POLL_MS;
  }

  private async appendBusy(): Promise<number> {
    for (const workspaceId of this.busy) {
      try {
        if ((await this.appender.appendNext(workspaceId, true)) === 'appended') this.appending.wake();
      } catch (error) {
        if (sqlStateOf(error) !== LOCK_NOT_AVAILABLE) throw error;
      } finally {
        this.busy.delete(workspaceId);
      }
    }
    return POLL_MS;
  }
}
