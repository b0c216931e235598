import type { Command } from 'commander';
import { exactJson, type DeadLetter, type Resend } from '#protocol';
import { exactFetch } from '../runs/exact-fetch.js';
import { list, subcommandsWith, wholeNumber } from '../shared/options.js';
import { allOf, remote, type Session } from '../shared/session.js';
import { note } from '../shared/terminal.js';

const seqs = (text: string, earlier: number[] = []): number[] => [...earlier, ...list(text).map(wholeNumber())];

/** The owner's name or id is the first argument. */
const seqsOf = (command: Command): number[] => command.processedArgs[1] as number[];

async function print(session: Session, path: string): Promise<void> {
  const { output } = session;
  const letters = await allOf<DeadLetter & { event: { name?: string; query?: string } }>(session, path);
  if (output.isJson) {
    for (const letter of letters) await output.json(exactJson(letter));
    return;
  }
  const rows = letters.map(({ event, ...letter }) => ({
    ...letter,
    type: event.type,
    title: event.name ?? event.query,
  }));
  await output.table(rows, ['seq', 'type', 'title', 'attempts', 'failed_at', 'resending', 'error']);
}

/** Adds `dead-letters` to the command for webhooks or for consumers. */
export function addDeadLetters(parent: Command, argument: string, about: string, ownerPath: (name: string) => string) {
  const letters = parent.command('dead-letters').description('Manage the events that used up their attempts');
  const onOne = subcommandsWith(letters, argument, about);
  const pathOf = (name: string) => `${ownerPath(name)}/dead-letters`;

  const listCommand = onOne('list', 'List them, oldest first. JSON has the whole events');
  remote(listCommand, (session, _options, name) => print(session, pathOf(name)), exactFetch);

  const retry = onOne('retry', 'Send them again. Each gets one attempt, and stays if that fails');
  remote(retry.argument('[seqs...]', 'which (default: all)', seqs), async ({ runfeed, output }, _options, name) => {
    const chosen = [...new Set(seqsOf(retry))];
    const body = chosen.length > 0 ? { seqs: chosen } : {};
    const reply = await runfeed.request<Resend>('POST', `${pathOf(name)}/retry`, { body });
    await output.fields(reply);
    if (reply.resending < chosen.length)
      throw new Error(`Only ${reply.resending} of those ${chosen.length} are dead letters.`);
  });

  const remove = onOne('delete', 'Delete dead letters, for good');
  remote(remove.argument('<seqs...>', 'which', seqs), async ({ runfeed }, _options, name) => {
    for (const seq of new Set(seqsOf(remove))) {
      await runfeed.request('DELETE', `${pathOf(name)}/${seq}`);
      note(`Deleted ${seq}.`);
    }
  });
}
