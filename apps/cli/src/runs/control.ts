import type { Command } from 'commander';
import { parseExact } from '#protocol';
import { decimal, nonEmpty, subcommandsWith } from '../shared/options.js';
import { explain, remote, UsageError } from '../shared/session.js';
import { note, readText } from '../shared/terminal.js';
import { exactFetch } from './exact-fetch.js';
import { printEvent } from './lines.js';

const amount = decimal(0, Number.MAX_SAFE_INTEGER);

async function dataOf(argument: string | undefined): Promise<unknown> {
  if (argument === undefined) return undefined;
  const text = argument === '-' ? await readText('-') : argument;
  try {
    return parseExact(text);
  } catch (error) {
    throw new UsageError(`The data is not valid JSON (${explain(error)}). Text needs quotes, as in '"yes"'.`);
  }
}

export function addControl(program: Command): void {
  const onRun = subcommandsWith(program, '<id>', 'a running run');

  const progress = onRun('progress', 'Report how far a run has come')
    .argument('<done>', 'how much is done', amount)
    .option('--total <amount>', 'out of how much', amount)
    .option('--message <text>', 'what it is doing');
  remote<{ total?: number; message?: string }>(progress, async ({ runfeed }, { total, message }, id) => {
    const body = { done: Number(progress.args[1]), total, message };
    await runfeed.request('POST', `/v1/runs/${encodeURIComponent(id)}/progress`, { body });
  });

  const cancel = onRun('cancel', 'Ask a run and its running children to stop').option('--reason <text>', 'why');
  remote<{ reason?: string }>(cancel, async ({ runfeed }, { reason }, id) => {
    await runfeed.request('POST', `/v1/runs/${encodeURIComponent(id)}/cancel`, { body: { reason } });
    note(`Asked ${id} and its running children to stop.`);
  });

  const signal = onRun('signal', 'Send a run an approval, or other input')
    .argument('<name>', 'the name that the run waits for', nonEmpty)
    .argument('[data]', 'any JSON, or "-" for standard input')
    .option('--idempotency-key <key>', 'a repeat within 24 hours sends nothing');
  remote<{ idempotencyKey?: string }>(
    signal,
    async ({ runfeed, output }, { idempotencyKey }, id) => {
      const [, name, data] = signal.args;
      const body = { name, idempotency_key: idempotencyKey, data: await dataOf(data) };
      await printEvent(output, await runfeed.request('POST', `/v1/runs/${encodeURIComponent(id)}/signals`, { body }));
    },
    exactFetch,
  );
}
