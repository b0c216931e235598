import { lstat, mkdir, open, rename, rm, type FileHandle } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { Inject, Injectable, type OnApplicationShutdown } from '@nestjs/common';
import { Problem, type Export } from '#protocol';
import { logger, SETTINGS, type Settings } from '#runtime';
import { isInS3, type Sink } from './destinations.js';
import type { S3Clients } from './s3-clients.js';

/** Writes to a hidden file beside the destination, and renames it on commit. */
class FileSink implements Sink {
  private readonly path: string;
  private file?: Promise<FileHandle>;

  constructor(
    private readonly root: string,
    private readonly place: string,
    private readonly runId: string,
    private readonly attempt: number,
  ) {
    this.path = join(root, place);
  }

  async write(text: string): Promise<void> {
    await (await (this.file ??= this.open())).appendFile(text);
  }

  async commit(): Promise<void> {
    const file = await (this.file ??= this.open());
    await file.sync();
    await file.close();
    await rename(this.draftPath(this.attempt), this.path);
    const folder = await open(dirname(this.path));
    await folder.sync().finally(() => folder.close());
  }

  /** Also removes the files of earlier attempts whose workers died. */
  async discard(): Promise<void> {
    await this.file?.then((file) => file.close()).catch(() => {});
    for (let attempt = 1; attempt <= this.attempt; attempt++) await rm(this.draftPath(attempt), { force: true });
  }

  private draftPath(attempt: number): string {
    return join(dirname(this.path), `.${this.runId}-${attempt}.partial`);
  }

  private async open(): Promise<FileHandle> {
    let folder = this.root;
    for (const segment of this.place.split('/').slice(0, -1)) {
      await mkdir((folder = join(folder, segment)), { recursive: true });
      // A symbolic link could lead outside the folders that the operator allowed.
      if ((await lstat(folder)).isSymbolicLink())
        throw new Problem('forbidden', 'The destination leads through a link.');
    }
    return open(this.draftPath(this.attempt), 'w');
  }
}

/** What is left over does not change a run's outcome, so a failure to remove it is only logged. */
export const discard = (sink: Sink, run_id: string): Promise<void> =>
  sink.discard().catch((err: unknown) => logger.warn({ err, run_id }, 'A failed export was not cleared away'));

const CONTENT_TYPES = { csv: 'text/csv; charset=utf-8', ndjson: 'application/x-ndjson' };

@Injectable()
export class Sinks implements OnApplicationShutdown {
  private s3?: S3Clients;

  constructor(@Inject(SETTINGS) private readonly settings: Settings) {}

  /** Nothing is touched until the first write. */
  async for(place: string, format: Export['format'], runId: string, attempt: number): Promise<Sink> {
    const { RUNFEED_EXPORT_DIR: root, RUNFEED_S3_ENDPOINT: endpoint } = this.settings;
    if (isInS3(place)) {
      // The SDK is slow to load, so it is loaded on first use.
      const [{ S3Clients }, { S3Sink }] = await Promise.all([import('./s3-clients.js'), import('./s3-sink.js')]);
      return new S3Sink((this.s3 ??= new S3Clients(endpoint)), place, CONTENT_TYPES[format]);
    }
    if (!root)
      throw new Problem('invalid_state', 'The worker has no export folder. An operator must set RUNFEED_EXPORT_DIR.');
    return new FileSink(root, place, runId, attempt);
  }

  onApplicationShutdown(): void {
    this.s3?.destroy();
  }
}
