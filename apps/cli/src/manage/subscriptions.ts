// What the commands for webhooks and for consumers share.
import type { Command } from 'commander';
import { cursorInput, exactJson, RESOURCES, rewindInput, type DeadLetter } from '#protocol';
import { exactFetch } from '../runs/exact-fetch.js';
import { list, subcommandsWith, wholeNumber } from '../shared/options.js';
import { remote, type Session } from '../shared/session.js';
import { note } from '../shared/terminal.js';
import { flagOf } from './flags.js';

export const MAX_ATTEMPTS = flagOf('max_attempts', cursorInput.shape.max_attempts, '--max-attempts <count|none>');
export const START_FLAGS = {
  after_seq: flagOf('after_seq', cursorInput.shape.after_seq, '--after <seq>'),
  max_attempts: MAX_ATTEMPTS,
};
export const REWIND_FLAGS = { after_seq: flagOf('after_seq', rewindInput.shape.after_seq, '--after <seq>') };

const seqs = (text: string, earlier: number[] = []): number[] => [...earlier, ...list(text).map(wholeNumber())];

/** The owner's name or id is the first argument. */
const seqsOf = (command: Command): number[] => command.processedArgs[1] as number[];

async function print({ output }: Session, letters: DeadLetter[]): Promise<void> {
  if (output.isJson) {
    for (const letter of letters) await output.json(exactJson(letter));
    return;
  }
  const rows = letters.map(({ event, ...letter }) => ({
    ...letter,
    type: event.type,
    title: ('name' in event && event.name) || ('query' in event ? event.query : undefined),
  }));
  await output.table(rows, ['seq', 'type', 'title', 'attempts', 'failed_at', 'resending', 'error']);
}

/** Adds `dead-letters` to the command for webhooks or for consumers. */
export function addDeadLetters(parent: Command, group: 'webhooks' | 'consumers', argument: string) {
  const letters = parent.command('dead-letters').description('Manage the events that used up their attempts');
  const onOne = subcommandsWith(letters, argument, `the ${RESOURCES[group].noun}`);

  const listCommand = onOne('list', 'List them, oldest first. JSON has the whole events');
  remote(
    listCommand,
    async (session, _options, name) => print(session, await session.runfeed.manage[group].deadLetters(name)),
    exactFetch,
  );

  const retry = onOne('retry', 'Send them again. Each gets one attempt, and stays if that fails');
  remote(retry.argument('[seqs...]', 'which (default: all)', seqs), async ({ runfeed, output }, _options, name) => {
    const chosen = [...new Set(seqsOf(retry))];
    const body = chosen.length > 0 ? { seqs: chosen } : {};
    const reply = await runfeed.manage[group].resend(name, body);
    await output.fields(reply);
    if (reply.resending < chosen.length)
      throw new Error(`Only ${reply.resending} of those ${chosen.length} are dead letters.`);
  });

  const remove = onOne('delete', 'Delete dead letters, for good');
  remote(remove.argument('<seqs...>', 'which', seqs), async ({ runfeed }, _options, name) => {
    for (const seq of new Set(seqsOf(remove))) {
      await runfeed.manage[group].deleteLetter(name, seq);
      note(`Deleted ${seq}.`);
    }
  });
}
