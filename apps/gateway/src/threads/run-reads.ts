import { Injectable } from '@nestjs/common';
import { Batcher } from '#runtime';
import { Database, readNewFrames, type FrameCursor, type NewFrames } from '#store';
import { RunTexts, type TextPiece } from '#streams';
import { Hub } from '../fanout/hub.js';

/** Reads what runs hold beside the log. Streams that ask at the same time share a round trip. */
@Injectable()
export class RunReads {
  private readonly textReads = new Batcher<string, TextPiece[]>({
    run: (runIds) => Promise.all(runIds.map((runId) => this.texts.read(this.hub.epoch, runId).catch(() => []))),
    keyOf: (runId) => runId,
    maxWeight: 32,
  });
  private readonly frameReads = new Batcher<FrameCursor, NewFrames>({
    run: (cursors) => readNewFrames(this.database.main, cursors),
    keyOf: ({ runId, after }) => runId + after,
    maxWeight: 200,
    spacingMs: 10,
  });

  constructor(
    private readonly database: Database,
    private readonly texts: RunTexts,
    private readonly hub: Hub,
  ) {}

  /** Empty while Redis is away. */
  text(runId: string): Promise<TextPiece[]> {
    return this.textReads.call(runId);
  }

  frames(cursor: FrameCursor): Promise<NewFrames> {
    return this.frameReads.call(cursor);
  }
}
