// Prints a consumer's events. The client's `consume` keeps the lease, and acknowledges an event once its handler has returned.
import type { Command } from 'commander';
import type { Envelope, Pulled } from '#protocol';
import { exactFetch } from '../runs/exact-fetch.js';
import { printEvent } from '../runs/lines.js';
import { wholeNumber } from '../shared/options.js';
import { exitOnWriteError, explain, interruption, remote, type Session } from '../shared/session.js';
import { note } from '../shared/terminal.js';

interface PullOptions {
  limit?: number;
  follow?: boolean;
}

async function print({ runfeed, output }: Session, name: string, options: PullOptions, drained: AbortSignal) {
  const { limit = Infinity, follow } = options;
  const stop = new AbortController();
  let [left, failure, writeError] = [limit, undefined as Error | undefined, undefined as Error | undefined];

  const handle = async (event: Envelope): Promise<void> => {
    try {
      await printEvent(output, event);
      await output.flush();
    } catch (error) {
      // Stopping first gives the event back at no cost in attempts.
      writeError = error as Error;
      stop.abort();
      throw error;
    }
    if (--left === 0) stop.abort();
  };
  const onError = (error: unknown): void => {
    if (writeError) return;
    if (follow) return note(`Trying again. ${explain(error)}`);
    failure ??= error as Error;
    stop.abort();
  };

  // The usual exit at a failed write would leave the lease open until it runs out.
  process.stdout.off('error', exitOnWriteError).on('error', () => undefined);
  await runfeed.consume(name, handle, {
    limit: Math.min(limit, 100),
    signal: AbortSignal.any([interruption(), stop.signal, drained]),
    onError,
    ...(!follow && { wait_seconds: 0 }),
  });
  if (writeError) exitOnWriteError(writeError);
  if (failure) throw failure;
}

export function addPull(command: Command): void {
  command
    .option('-n, --limit <count>', 'stop after so many', wholeNumber(1))
    .option('-f, --follow', 'wait for more, until Ctrl-C');

  // `consume` never ends by itself, so its replies are watched for the first pull that gives nothing.
  const drained = new AbortController();
  const send: typeof fetch = async (url, init) => {
    const response = await exactFetch(url, init);
    const mayEnd = response.status === 200 && init?.method === 'POST' && !command.opts<PullOptions>().follow;
    if (mayEnd && ((await response.clone().json()) as Pulled).lease === null) drained.abort();
    return response;
  };

  const pull = async (session: Session, options: PullOptions, name: string): Promise<void> => {
    const read = () => session.runfeed.manage.consumers.get(name);
    // Check the address first. Following retries for ever, which would hide a wrong one.
    if (options.follow) await read();
    await print(session, name, options, drained.signal);
    if (!drained.signal.aborted) return;
    const { leased_until, next_attempt_at } = await read();
    if (leased_until) note(`Another caller holds its next events, until ${leased_until}.`);
    else if (next_attempt_at) note(`Its next event has failed, and is due again at ${next_attempt_at}.`);
  };
  remote(command, pull, send);
}
