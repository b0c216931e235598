// The default store. It reads the runs that the log commits, helped by an index of terms and by rollups, which its follower keeps.
import { Inject, Injectable } from '@nestjs/common';
import { eraseRuns, expireRuns } from '#log';
import { Database, type Progress, type Queryable, type SubjectErasure, type TakeOff } from '#postgres';
import { workspaceNotFound } from '#protocol';
import { SETTINGS, type Settings } from '#runtime';
import type { Answer, Found, History, LateAnswer, LateQuestion, Question, Reach, Reading } from '../history.js';
import type { Scope, Search, SeqRange } from '../history.js';
import { readReach } from './reach.js';
import { readStats } from './read-stats.js';
import { readPiece, readRun, readRuns } from './search.js';
import { readLateRuns, readRangePiece } from './seq-ranges.js';

const PIECE = { limit: 500, maxBytes: 256 * 1024 };

@Injectable()
export class PostgresHistory implements History {
  constructor(
    private readonly database: Database,
    @Inject(SETTINGS) private readonly settings: Settings,
  ) {}

  list(search: Search, reading: Reading): Promise<Found | undefined> {
    return this.database.readHistory(search.workspaceId, reading, (db) => readRuns(db, search));
  }

  find(scope: Scope, runId: string, signal?: AbortSignal): Promise<string | null | undefined> {
    return readRun(this.database.readerFor(scope.workspaceId, signal), scope, runId);
  }

  async *export(search: Omit<Search, 'limit'>, reading: Reading): AsyncIterable<string[]> {
    let after: Search['after'];
    do {
      const next: Search = { ...search, ...PIECE, after };
      const piece = await this.database.readHistory(search.workspaceId, reading, (db) => readPiece(db, next));
      if (!piece) throw workspaceNotFound();
      yield piece.envelopes;
      after = piece.next;
    } while (after);
  }

  async *exportRange(range: SeqRange, signal: AbortSignal): AsyncIterable<string[]> {
    const db = this.database.readerFor(range.workspaceId, signal);
    for (let { after } = range; after < range.through;) {
      const piece = await readRangePiece(db, { ...range, after }, PIECE);
      yield piece.envelopes;
      after = piece.through;
    }
  }

  count(question: Question, reading: Reading): Promise<Answer | undefined> {
    return this.database.readHistory(question.workspaceId, reading, (db) => readStats(db, question));
  }

  countLate(question: LateQuestion, signal?: AbortSignal): Promise<LateAnswer | undefined> {
    return this.database.readHistory(question.workspaceId, { signal, current: true }, (db) =>
      readLateRuns(db, question),
    );
  }

  expire(limit: number): Promise<number> {
    return expireRuns(this.database.main, this.settings.RUNFEED_RUN_RETENTION_SECONDS, limit);
  }

  async countReach(workspaceId: string, subjects: string[]): Promise<Reach> {
    const read = (db: Queryable): Promise<Reach | undefined> => readReach(db, workspaceId, subjects);
    const reach = await this.database.readHistory(workspaceId, { current: true }, read);
    if (!reach) throw workspaceNotFound();
    return reach;
  }

  erase(workspaceId: string, erasure: SubjectErasure, progress: Progress, takeOff: TakeOff): Promise<void> {
    return eraseRuns(this.database.for(workspaceId), workspaceId, erasure, progress, takeOff);
  }
}
