import type { VersionAccess } from '#protocol';
import { wholeNumber } from '../shared/options.js';
import { remote, type Session } from '../shared/session.js';
import { note } from '../shared/terminal.js';
import type { Commands } from './commands.js';

const COLUMNS = ['version', 'access', 'created_at', 'created_by', 'closed'] as const;

const ACCESS_COMMANDS: [name: string, VersionAccess, description: string][] = [
  ['retire', 'retired', 'Close a version to members'],
  ['keep-open', 'kept_open', 'Let members run a version, even if it shows more than the latest'],
  ['reopen', 'auto', 'Undo retire or keep-open: it is open unless it shows more than the latest'],
];

async function setAccess({ runfeed, output }: Session, name: string, version: number, access: VersionAccess) {
  const { exports } = await runfeed.manage.queries.versionImpact(name, version);
  const changed = await runfeed.manage.queries.changeVersion(name, version, { access });
  await output.table([changed], [...COLUMNS]);
  if (changed.closed) for (const stopped of exports) note(`The export ${stopped.name} can no longer run.`);
}

export function addVersions(queries: Commands<'queries'>): void {
  queries.add('versions', { description: "List a query's versions, and say which are closed", columns: [...COLUMNS] });

  for (const [command, access, description] of ACCESS_COMMANDS) {
    remote<{ version: number }>(
      queries
        .onOne(command, `${description} (admin)`)
        .requiredOption('--version <number>', 'the version', wholeNumber(1)),
      (session, { version }, name) => setAccess(session, name, version, access),
    );
  }

  queries
    .add('columns', {
      async print(columns, { session }) {
        await session.output.fields(columns);
        if (columns.changed.length > 0) note('Members cannot run it. Check its mask, and save it again.');
        else if (columns.withheld.length > 0) note('Members are not given the new columns until it is saved again.');
      },
    })
    .option('--version <number>', 'the latest by default', wholeNumber(1));
}
