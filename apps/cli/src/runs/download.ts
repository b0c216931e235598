import { Option, type Command } from 'commander';
import type { RequestOptions } from '#client';
import { EXPORT_FORMATS } from '#protocol';
import type { Session } from '../shared/session.js';

export interface FileOptions {
  format?: string;
  bom?: boolean;
}

export const withFileOptions = (command: Command): Command =>
  command
    .addOption(new Option('--format <format>', 'ndjson by default').choices(EXPORT_FORMATS))
    .option('--bom', 'CSV that starts with a byte order mark, for Excel');

/** Copies an export of runs to standard output as it comes. */
export async function download(
  { runfeed, output }: Session,
  path: string,
  query: RequestOptions['query'],
): Promise<void> {
  const { body } = await runfeed.open('GET', path, { query });
  try {
    for await (const text of body?.pipeThrough(new TextDecoderStream('utf-8', { ignoreBOM: true })) ?? [])
      await output.verbatim(text);
  } catch (cause) {
    throw new Error('The export was cut off, so its output is not whole. Run it again.', { cause });
  }
}
