import { request as http, type IncomingMessage } from 'node:http';
import { request as https } from 'node:https';
import { Option, type Command } from 'commander';
import { label, wholeNumber } from '../shared/options.js';
import { remote, UsageError, type Session } from '../shared/session.js';
import { note } from '../shared/terminal.js';

/** Node's own `fetch` gives up after five minutes without data, and a query may take longer. */
const fetchWithoutTimeout: typeof fetch = async (input, init) => {
  const { url, method, headers } = new Request(input, init);
  const reply = await new Promise<IncomingMessage>((resolve, reject) => {
    const options = { method, headers: Object.fromEntries(headers), signal: init?.signal ?? undefined };
    (url.startsWith('https:') ? https : http)(url, options, resolve).on('error', reject).end();
  });
  return new Response(reply, {
    status: reply.statusCode,
    headers: { 'content-type': reply.headers['content-type'] ?? '' },
  });
};

/** `cut` matches the end of a result that stopped at the row limit. */
const FORMATS = {
  ndjson: { type: 'application/x-ndjson', cut: /\n\{"#truncated":\d+\}\n?$/ },
  json: { type: 'application/json', cut: /"truncated":true\}\n?$/ },
  csv: { type: 'text/csv', cut: /\n#truncated after \d+ rows\r?\n?$/ },
};
const ENDING_CHARACTERS = 100;
const BOM = '\uFEFF';

interface RunOptions {
  param?: Record<string, string>;
  version?: number;
  format?: keyof typeof FORMATS;
  bom?: boolean;
}

/** Decodes the body piece by piece. A CRLF is never split, because a lone CR would be escaped on a terminal. */
async function* piecesOf(body: AsyncIterable<Uint8Array>): AsyncGenerator<string> {
  const decoder = new TextDecoder('utf-8', { ignoreBOM: true });
  let held = '';
  try {
    for await (const bytes of body) {
      const text = held + decoder.decode(bytes, { stream: true });
      held = text.endsWith('\r') ? '\r' : '';
      yield held ? text.slice(0, -1) : text;
    }
  } catch {
    throw new Error('The result broke off, so the output is incomplete. `runfeed runs --status error` may say why.');
  }
  yield held + decoder.decode();
}

async function run({ runfeed, output }: Session, options: RunOptions, name: string) {
  const { param = {}, version, bom = false, format = bom ? 'csv' : 'ndjson' } = options;
  if (bom && format !== 'csv') throw new UsageError('Only --format csv can have --bom.');
  const flag = ['version', 'workspace'].find((reserved) => reserved in param);
  if (flag) throw new UsageError(`No parameter is named ${flag}. Use --${flag}.`);
  const { type, cut } = FORMATS[format];
  const path = `/q/${encodeURIComponent(name)}`;
  const { headers, body } = await runfeed.open('GET', path, { query: { ...param, version }, accept: type });
  if (!body || !headers.get('content-type')?.startsWith(type)) {
    await body?.cancel();
    throw new Error(`The answer is not ${type}. Check --url or RUNFEED_URL, and any proxy in between.`);
  }
  let ending = '';
  for await (const piece of piecesOf(body)) {
    // The mark is added here and not by the server, so that a query with a parameter named bom can have it too.
    if (bom && !ending && piece && !piece.startsWith(BOM)) await output.verbatim(BOM);
    ending = (ending + piece.slice(-ENDING_CHARACTERS)).slice(-ENDING_CHARACTERS);
    await output.verbatim(piece);
  }
  if (ending && !ending.endsWith('\n')) await output.verbatim('\n');
  if (cut.test(ending)) note("The result is truncated: there are more rows than the query's limit.");
}

export function addRunQuery(command: Command): void {
  command
    .option('-p, --param <name=value>', 'a parameter; repeat it for more', label)
    .option('--version <number>', 'the latest by default', wholeNumber(1))
    .addOption(new Option('--format <format>', 'of the output (default: ndjson)').choices(Object.keys(FORMATS)))
    .option('--bom', 'give CSV that starts with a byte order mark, for Excel');
  remote(command, run, fetchWithoutTimeout);
}
