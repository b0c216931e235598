import type { Command } from 'commander';
import { ifFound } from '../shared/session.js';
import { note } from '../shared/terminal.js';
import { Commands } from './commands.js';
import { addDeadLetters, REWIND_FLAGS, START_FLAGS } from './subscriptions.js';
import { addPull } from './pull.js';

export function addConsumers(program: Command): void {
  const consumers = new Commands(program, 'consumers');
  consumers
    .add('save', {
      name: 'set',
      flags: START_FLAGS,
      async body(body, { session, name }) {
        if (body.after_seq !== undefined && (await ifFound(session.runfeed.manage.consumers.get(name))))
          note('It was there already, and keeps its cursor. `runfeed consumers rewind` moves that.');
        return body;
      },
    })
    .alias('create');
  consumers.add('list');
  consumers.add('get');
  addPull(consumers.onOne('pull', 'Print its next events, and acknowledge each once it is written'));
  consumers.add('rewind', { flags: REWIND_FLAGS });
  consumers.add('delete');
  addDeadLetters(consumers.parent, 'consumers', '<name>');
}
