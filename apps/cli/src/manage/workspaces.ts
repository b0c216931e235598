import type { Command } from 'commander';
import { limitsInput } from '#protocol';
import { pathSegment } from '../shared/options.js';
import { remote, UsageError } from '../shared/session.js';
import { note } from '../shared/terminal.js';
import { Commands } from './commands.js';
import { addFlags } from './flags.js';

export function addStreams(program: Command): void {
  const streams = program.command('streams').description('List who is connected, over all gateways (admin)');
  remote(streams, async ({ runfeed, output }) =>
    output.table(await runfeed.manage.streams.list(), ['key', 'subject', 'count']),
  );
}

function addLimits(command: Command): void {
  const changesOfFlags = addFlags(command, limitsInput.shape);
  remote(command, async ({ runfeed: { manage }, output }, _options, id) => {
    const [{ etag, ...current }, changes] = [await manage.limits.get(id), changesOfFlags()];
    if (Object.keys(changes).length === 0) return output.fields(current);
    // Saving lifts any limit that is left out, so the current ones are sent too.
    const { etag: _new, ...saved } = await manage.limits.save(id, { ...current, ...changes }, { ifMatch: etag });
    await output.fields(saved);
  });
}

export function addWorkspaces(program: Command): void {
  const workspaces = new Commands(program, 'workspaces');
  workspaces.add('list');
  workspaces.add('create');
  workspaces
    .add('delete', {
      body(body, { options, name }) {
        if (!options.yes)
          throw new UsageError(`This deletes ${name} with all its events, runs and keys, for good. Add --yes.`);
        return body;
      },
      print: (_job, { name }) => note(`Closed ${name}. Its data is being purged.`),
    })
    .option('--yes', 'confirm it');

  addLimits(
    workspaces.onOne('limits', `Show a workspace's limits, or change those given. "none" lifts one (operator)`, '<id>'),
  );

  remote(
    workspaces.parent
      .command('usage')
      .description('Show what a workspace has written and holds (admin)')
      .argument('[id]', "the key's own by default", pathSegment),
    async ({ runfeed, output, workspace }, _options, id) => {
      const usage = await runfeed.in(id || workspace).manage.workspaces.usage();
      const { limits, ...counts } = usage;
      await output.fields(output.isJson ? usage : { ...counts, ...limits });
    },
  );
}
