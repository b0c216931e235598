// JSON.parse rounds 64-bit integers, and Node 20 gives no access to a number's source text. So such a number is held as
// `{ [MARK]: text }` between parsing and writing. The console loads this file by itself, so it imports nothing.

/** The mark is random, so no input can hold it. */
const MARK = crypto.getRandomValues(new Uint32Array(4)).join('-');

const STRING = String.raw`"[^"\\]*(?:\\.[^"\\]*)*"`;
const STRING_OR_NUMBER = new RegExp(String.raw`${STRING}|-?\d[\d.eE+-]*`, 'g');
const STRING_OR_LAYOUT = new RegExp(String.raw`${STRING}|\{\s*\}|\[\s*\]|[{}[\],:]|\s+`, 'g');
const MARKED = new RegExp(String.raw`\{\s*"${MARK}":\s*(${STRING})\s*\}`, 'g');

const wouldChange = (number: string): boolean => String(Number(number)) !== number;

/** Rewrites valid JSON so that each chosen number is parsed as a `verbatim` value. */
export function markNumbers(json: string, isChosen = wouldChange): string {
  return json.replace(STRING_OR_NUMBER, (token) =>
    token.startsWith('"') || !isChosen(token) ? token : `{"${MARK}":"${token}"}`,
  );
}

/** Works like `JSON.parse`, but a number that would not be written back the same comes as a `verbatim` value. */
export function parseExact(json: string): unknown {
  // The text is checked as it was written, since marking would make a malformed number valid.
  JSON.parse(json);
  return JSON.parse(markNumbers(json));
}

/** Returns a value that `exactJson` writes as exactly this text. Throws if the text is not JSON. */
export function verbatim(json: string): unknown {
  JSON.parse(json);
  return { [MARK]: json };
}

/** Puts the text of each `verbatim` value into what `JSON.stringify` wrote. */
export const withVerbatim = (json: string): string =>
  json.replace(MARKED, (_marked, text: string) => JSON.parse(text) as string);

export const exactJson = (value: unknown): string => withVerbatim(JSON.stringify(value ?? null));

/** Indents JSON without reading its numbers. Other text is returned as it is. */
export function indentJson(text: string): string {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const newLine = (change: number): string => `\n${'  '.repeat((depth += change))}`;
  return text.replace(STRING_OR_LAYOUT, (token) => {
    if (token === '{' || token === '[') return token + newLine(1);
    if (token === '}' || token === ']') return newLine(-1) + token;
    if (token === ',') return token + newLine(0);
    return token === ':' ? ': ' : token.trim();
  });
}
