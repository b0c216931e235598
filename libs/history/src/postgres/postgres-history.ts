// The default store. It reads the runs that the log commits, helped by an index of terms and by rollups, which its follower keeps.
import { Inject, Injectable } from '@nestjs/common';
import { eraseRuns, expireRuns } from '#log';
import { Database, type Progress, type SubjectErasure } from '#postgres';
import { SETTINGS, type Settings } from '#runtime';
import type { Answer, Found, History, LateAnswer, LateQuestion, Question, Reading, Scope, Search } from '../history.js';
import { readLateRuns } from './late-runs.js';
import { readStats } from './read-stats.js';
import { readRun, readRuns } from './search.js';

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

  erase(workspaceId: string, erasure: SubjectErasure, progress: Progress): Promise<void> {
    return eraseRuns(this.database.for(workspaceId), workspaceId, erasure, progress);
  }
}
