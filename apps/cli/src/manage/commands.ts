// Makes commands from the descriptions of calls. A resource's own file says only where its commands differ from those.
import type { Command } from 'commander';
import { z } from 'zod';
import type { CallOptions } from '#client';
import { CALLS, RESOURCES, type Call, type CallShapes, type Kind } from '#protocol';
import { pathSegment } from '../shared/options.js';
import { remote, UsageError, type Session } from '../shared/session.js';
import { note } from '../shared/terminal.js';
import { addFlags, innermost, type Body, type Overrides } from './flags.js';

export type Group = keyof CallShapes;

type ReplyOf<Shape> = Shape extends { reply: infer Reply } ? Reply : never;

/** What a command was given. `name` is its first argument. */
export interface Given<Options> {
  session: Session;
  options: Options;
  name: string;
}

interface Differences<Reply, Options> {
  /** The command's name, if it is not the call's. */
  name?: string;
  description?: string;
  /** The argument, if it is not the resource's name. */
  argument?: { syntax: string; about: string };
  flags?: Overrides;
  /** Completes the body that the flags have made. It may also set the call's options. */
  body?: (body: Body, given: Given<Options>, call: CallOptions) => Body | Promise<Body>;
  /** Makes a row of a list easier to read on a terminal. */
  readable?: (item: Reply extends (infer Item)[] ? Item : never) => object;
  /** In place of the resource's own. */
  columns?: string[];
  print?: (reply: Reply, given: Given<Options>) => Promise<void> | void;
}

type Method = (...args: unknown[]) => Promise<unknown>;

function shapeOf(schema: z.ZodType | undefined): Record<string, z.ZodType> {
  const object = schema && innermost(schema);
  return object instanceof z.ZodObject ? object.shape : {};
}

/** The commands of one group of calls, such as `runfeed keys`. */
export class Commands<Name extends Group> {
  readonly parent: Command;
  private readonly kind: Pick<Kind, 'noun' | 'about' | 'columns'>;

  /** A group that is not a resource says what it is in `kind`. */
  constructor(
    program: Command,
    private readonly group: Name,
    kind?: Pick<Kind, 'noun' | 'about' | 'columns'>,
  ) {
    this.kind = kind ?? (RESOURCES[group as keyof typeof RESOURCES] as Kind);
    this.parent = program.command(kebab(group)).description(this.kind.about);
  }

  /** Adds a subcommand that takes one resource, and has an action of its own. */
  onOne(name: string, description: string, syntax = '<name>'): Command {
    return this.parent.command(name).description(description).argument(syntax, `the ${this.kind.noun}`, pathSegment);
  }

  /** Adds the subcommand that makes a call. More flags may be added to it, and those named like its query go there. */
  add<CallName extends keyof CallShapes[Name] & string, Options = Record<string, boolean | undefined>>(
    callName: CallName,
    differences: Differences<ReplyOf<CallShapes[Name][CallName]>, Options> = {},
  ): Command {
    const call = (CALLS[this.group] as Record<string, Call>)[callName] as Call;
    const { name = callName === 'get' ? 'show' : kebab(callName), description = call.summary, argument } = differences;
    const command = this.parent
      .command(name)
      .description(call.role && call.role !== 'member' ? `${description} (${call.role})` : description);

    const [inPath, shape] = [/:(\w+)/.exec(call.path)?.[1], { ...shapeOf(call.body) }];
    const inBody = inPath ? undefined : ['name', 'id'].find((field) => field in shape);
    if (inBody) delete shape[inBody];
    if (argument) command.argument(argument.syntax, argument.about);
    else if (inPath ?? inBody) command.argument(`<${inPath ?? inBody}>`, `the ${this.kind.noun}`, pathSegment);
    const bodyOfFlags = addFlags(command, shape, differences.flags);

    remote<Options>(command, async (session, options, first) => {
      const [given, callOptions] = [{ session, options, name: first }, queryOf(call, command)];
      const flagged = { ...(inBody && { [inBody]: first }), ...bodyOfFlags() };
      const body = (await differences.body?.(flagged, given, callOptions)) ?? flagged;
      if (call.method === 'PATCH' && Object.values(body).every((value) => value === undefined))
        throw new UsageError('Say what to change. Add --help for the flags.');
      const method = (session.runfeed.manage[this.group] as Record<string, Method>)[callName] as Method;
      const reply = await method(...(inPath ? [first] : []), ...(call.body ? [body] : []), callOptions);
      await (differences.print ? differences.print(reply as never, given) : this.print(reply, given, differences));
    });
    return command;
  }

  private async print(
    reply: unknown,
    { session: { output }, name }: Given<unknown>,
    { readable, columns }: { readable?: (item: never) => object; columns?: string[] },
  ): Promise<void> {
    if (Array.isArray(reply)) {
      const rows = readable && !output.isJson ? (reply as never[]).map(readable) : reply;
      return output.table(rows as Body[], columns ?? [...this.kind.columns]);
    }
    if (typeof reply !== 'object' || reply === null) return note(`Deleted ${name}.`);
    return 'secret' in reply ? output.withSecret(reply) : output.fields(reply);
  }
}

const kebab = (name: string): string => name.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`);

/** The client already has the workspace. */
function queryOf({ query }: Call, command: Command): CallOptions {
  const given = Object.entries(command.opts()).filter(([name]) => name !== 'workspace' && name in shapeOf(query));
  return Object.fromEntries(given);
}
