// The flags for a webhook's headers. Commander quotes an argument that it refuses, so these are checked only in the action.
import type { Command } from 'commander';
import { fromFile, fromVariable } from '../shared/outside.js';
import { explain, UsageError } from '../shared/session.js';

export interface HeaderOptions {
  header?: string[];
  headerEnv?: string[];
  headerFile?: string[];
}

const collect = (text: string, earlier: string[] = []): string[] => [...earlier, text];

export function withHeaders(command: Command): Command {
  return command
    .option('--header <name=value>', 'a header whose value is no secret; all three may be repeated', collect)
    .option('--header-env <name=variable>', 'a header whose value is in this environment variable', collect)
    .option('--header-file <name=path>', 'a header whose value is in this file; - is standard input', collect);
}

function fromFileOrPipe(path: string): Promise<string> {
  if (path === '-' && process.stdin.isTTY) throw new Error('A terminal would show the value. Pipe it in.');
  return fromFile(path);
}

/** Gives `undefined` if no flag names a header. */
export async function headersOf(options: HeaderOptions): Promise<Record<string, string> | undefined> {
  const sources = [
    { flag: '--header', form: 'value', given: options.header, read: String },
    { flag: '--header-env', form: 'variable', given: options.headerEnv, read: fromVariable },
    { flag: '--header-file', form: 'path', given: options.headerFile, read: fromFileOrPipe },
  ];
  const headers = new Map<string, string>();
  for (const { flag, form, given = [], read } of sources) {
    for (const text of given) {
      // No header's name holds either sign, so curl's "name: value" works too.
      const [, name, source] = /^\s*([^\s:=]+)\s*[:=]\s*(\S.*)$/s.exec(text) ?? [];
      if (!name || !source) throw new UsageError(`Write ${flag} as name=${form}.`);
      if (headers.has(name)) throw new UsageError(`The header ${name} is given twice.`);
      try {
        headers.set(name, await read(source));
      } catch (error) {
        throw new UsageError(`${flag} ${name}: ${explain(error)}`);
      }
    }
  }
  return headers.size > 0 ? Object.fromEntries(headers) : undefined;
}
