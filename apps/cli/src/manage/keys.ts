import { Option, type Command } from 'commander';
import type { TokenOptions } from '#client';
import { ROLES, tokenInput } from '#protocol';
import { nonEmpty } from '../shared/options.js';
import { remote } from '../shared/session.js';
import { note } from '../shared/terminal.js';
import { Commands } from './commands.js';
import { addFlags, flagOf } from './flags.js';

/** Other users of a machine can read a command line, so a secret has no flag. */
const secret = false;

export function addKeys(program: Command): void {
  const keys = new Commands(program, 'keys');
  keys.add('list');
  keys.add('get');
  keys.add('create', {
    flags: { role: new Option('--role <role>', 'what it may do').choices(ROLES).default('member'), secret },
  });
  keys
    .add('change', {
      body: (body, { options }) => ({
        ...body,
        ...(options.allScopes && { scopes: null }),
        ...(options.neverExpires && { expires_at: null }),
      }),
    })
    .addOption(new Option('--all-scopes', 'it may do all that its role may').conflicts('scopes'))
    .option('--no-read-only', 'it may change things again')
    .addOption(new Option('--never-expires', 'it has no expiry').conflicts('expiresAt'));
  keys.add('rotate', { flags: { secret } });
  keys.add('handOver');
  keys.add('revoke', { print: (_reply, { name }) => note(`Revoked ${name}.`) });
}

export function addTokens(program: Command): void {
  const tokens = program.command('tokens').description('Create and revoke short-lived tokens for browsers');

  const create = tokens.command('create').description('Create a token. An admin must give --subject or --all');
  const { shape } = tokenInput.unwrap();
  const bodyOfFlags = addFlags(create, shape, { all: flagOf('all', shape.all).conflicts('subject') });
  remote(create, async ({ runfeed, output }) =>
    output.fields(await runfeed.createToken(bodyOfFlags() as TokenOptions)),
  );

  remote(
    tokens.command('revoke').description("End a subject's tokens so far").argument('<subject>', 'whose', nonEmpty),
    async ({ runfeed }, _options, subject) => {
      await runfeed.manage.tokens.revoke({ subject });
      note(`Revoked the tokens of ${subject}.`);
    },
  );
}
