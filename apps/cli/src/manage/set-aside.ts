import type { Command } from 'commander';
import { wholeNumber } from '../shared/options.js';
import { note } from '../shared/terminal.js';
import { Commands } from './commands.js';

export function addSetAside(program: Command): void {
  const rows = new Commands(program, 'setAside', {
    noun: 'row',
    about: 'Manage the staged rows that could not be appended',
    columns: ['id', 'staged_at', 'kind', 'bytes', 'reason'],
  });
  rows.add('list').option('-n, --limit <count>', 'at most so many', wholeNumber(1), 100);
  rows.add('replay', {
    print: (_reply, { name }) =>
      note(`Staged ${name} again. If it still cannot be appended, it comes back to the list.`),
  });
  rows.add('discard', { print: (_reply, { name }) => note(`Discarded ${name}.`) });
}
