import { basename } from 'node:path';
import type { RunFields } from '#client';
import { explain, type ConnectionOptions } from '../shared/session.js';
import { note } from '../shared/terminal.js';
import { startChild, type Child } from './child.js';
import { outcomeOf } from './outcome.js';
import { replaceStderr } from './own-stderr.js';
import { Recording } from './recording.js';
import { raise } from './signals.js';
import { StderrTail } from './stderr-tail.js';

export interface ExecOptions extends ConnectionOptions {
  name?: string;
  source: string;
  kind?: string;
  label?: Record<string, string>;
  threadId?: string;
  parentRunId?: string;
  keyName?: string;
  visibleTo?: string[];
  abandonAfter?: number;
  wait: number;
}

/** After a signal, a reader of standard error that has stalled is given this long. */
const STALLED_MS = 2000;

function fieldsOf(options: ExecOptions, child: Child): RunFields {
  return {
    name: options.name ?? basename(child.file),
    source: options.source,
    kind: options.kind,
    labels: options.label,
    thread_id: options.threadId,
    parent_run_id: options.parentRunId,
    key_name: options.keyName,
    visible_to: options.visibleTo,
    timeout_seconds: options.abandonAfter,
    started_at: child.startedAt,
  };
}

/** Records the command as a run. It gives a warning if a field was left out, and rejects if the result is lost. */
async function record(child: Child, tail: StderrTail, options: ExecOptions): Promise<string | undefined> {
  const recording = new Recording(options, fieldsOf(options, child), child.terminate);
  const { ending, ...times } = await child.ended;
  const { isCancelled } = recording;
  await child.stderrRead;
  const stderr = tail.text();
  await recording.finish({ ...outcomeOf(ending, stderr, isCancelled), ...times }, stderr, options.wait);
  const { refusedField } = recording;
  return refusedField ? `Recorded the run without a field. ${explain(refusedField)}` : undefined;
}

export async function exec(file: string, args: string[], options: ExecOptions): Promise<never> {
  const stderr = replaceStderr();
  const tail = new StderrTail(process.env.RUNFEED_KEY?.trim());
  const child = await startChild(file, args, stderr, tail.add);
  // The command's standard error goes through this process, which must therefore outlive any fault in the recording.
  process.on('uncaughtException', () => {});
  const warning = await record(child, tail, options).catch(
    (error: unknown) => `Could not record the result. ${explain(error)}`,
  );
  const { ending } = await child.ended;

  // A write that is stuck would also hold up `process.exit`, so only a signal can end this process then.
  void child.stopAsked.then((signal) => setTimeout(raise, STALLED_MS, signal));
  await child.stderrPassed;
  if (ending.failure) note(`runfeed: ${ending.failure}`);
  if (warning && tail.endsMidLine) note('');
  if (warning) note(`runfeed: ${warning}`);
  await new Promise((resolve) => stderr.write('', resolve));
  if (ending.signal) raise(ending.signal);
  process.exit(ending.code);
}
