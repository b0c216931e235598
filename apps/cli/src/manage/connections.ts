import type { Command } from 'commander';
import { UsageError } from '../shared/session.js';
import { readText } from '../shared/terminal.js';
import { Commands } from './commands.js';
import type { Body } from './flags.js';

const URL_SOURCE = 'The URL comes from RUNFEED_CONNECTION_URL, or else from a pipe or file on standard input.';

/** The URL holds a password, so it is neither typed at a terminal, which echoes it, nor a flag, which others can read. */
async function databaseUrl(): Promise<string> {
  const url = process.env.RUNFEED_CONNECTION_URL || (process.stdin.isTTY ? '' : await readText('-'));
  if (url.trim() === '') throw new UsageError(`No URL was given. ${URL_SOURCE}`);
  return url.trim();
}

export function addConnections(program: Command): void {
  const connections = new Commands(program, 'connections');
  const takesUrl = {
    flags: { url: false as const },
    body: async (body: Body) => ({ ...body, url: await databaseUrl() }),
  };
  connections.add('create', { ...takesUrl, name: 'add', description: `Add a connection. ${URL_SOURCE}` });
  connections.add('list');
  connections.add('change', {
    ...takesUrl,
    name: 'set-url',
    description: 'Give a connection another URL, read as by add',
  });
  connections.add('delete');
}
