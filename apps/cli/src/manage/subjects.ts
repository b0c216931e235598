import type { Command } from 'commander';
import type { ErasureReply } from '#protocol';
import { download, withFileOptions, type FileOptions } from '../runs/download.js';
import { remote, type Session } from '../shared/session.js';
import { note } from '../shared/terminal.js';

interface EraseOptions {
  keepShared?: boolean;
  dryRun?: boolean;
}

function outcomeOf({ runs = 0, shared_runs = 0 }: ErasureReply, { keepShared, dryRun }: EraseOptions): string {
  if (!dryRun)
    return 'The erasure has begun, and their tokens have ended. The event subject.erased says when each is done.';
  return keepShared
    ? `${runs - shared_runs} runs would go. ${shared_runs} more are shared with others, and would only lose these names.`
    : `${runs} runs would go. ${shared_runs} of those are shared with others, and --keep-shared would keep them.`;
}

async function erase({ runfeed, output }: Session, subjects: string[], options: EraseOptions): Promise<void> {
  const { keepShared: keep_shared, dryRun: dry_run } = options;
  const reply = await runfeed.manage.subjects.eraseAll({ subjects, keep_shared, dry_run });
  if (output.isJson) return output.json(JSON.stringify(reply));
  await output.line([outcomeOf(reply, options)]);
  for (const [kind, names] of Object.entries(reply.named_by))
    if (names.length > 0) note(`These ${kind} still name a subject: ${names.join(', ')}`);
}

export function addSubjects(program: Command): void {
  const subjects = program.command('subjects').description("Take out or erase a customer's runs");
  const onSeveral = (name: string, description: string): Command =>
    subjects.command(name).description(description).argument('<subjects...>', 'as in key_name or visible_to');

  const exporting = withFileOptions(onSeveral('export', 'Print every run that an erasure would reach (admin)'));
  remote<FileOptions>(exporting, (session, { format, bom }) =>
    download(session, '/v1/subjects/export', { subject: exporting.args, format, bom }),
  );

  const erasing = onSeveral('erase', 'Erase their events and runs for good, and end their tokens (admin)')
    .option('--keep-shared', 'keep what others may see too, and only take these names off it')
    .option('--dry-run', 'change nothing, and say how many runs would go');
  remote<EraseOptions>(erasing, (session, options) => erase(session, erasing.args, options));
}
