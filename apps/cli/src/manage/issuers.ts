import { Option, type Command } from 'commander';
import { UsageError } from '../shared/session.js';
import { readText } from '../shared/terminal.js';
import { Commands } from './commands.js';

async function readKeySet(file: string): Promise<unknown> {
  const text = await readText(file);
  try {
    return JSON.parse(text);
  } catch {
    // The parser's own error quotes the file, which may be a private key that was given by mistake.
    throw new UsageError('--jwks-file must hold JSON of the form {"keys": [...]}.');
  }
}

export function addIssuers(program: Command): void {
  const issuers = new Commands(program, 'issuers');
  issuers.add('list');
  issuers.add('get');
  issuers.add('save', {
    flags: { jwks: new Option('--jwks-file <path>', 'its public keys; - is standard input').conflicts('jwksUrl') },
    async body({ jwks: file, ...body }) {
      if (!body.jwks_url && !file) throw new UsageError('Give its public keys, with --jwks-url or --jwks-file.');
      return { ...body, jwks: typeof file === 'string' ? await readKeySet(file) : undefined };
    },
  });
  issuers.add('delete');
}
