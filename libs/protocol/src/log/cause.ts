// Turns an error's message into a cause, which is the same for messages that differ only in numbers, ids and times.
// Like the table of fields, which uses it, it imports nothing.

const MAX_CHARACTERS = 200;

/** A long message of several lines keeps this much of its end, where a traceback or a query's text gives the reason. */
const END_CHARACTERS = 80;

/** Only this much of a message's start and of its end is read, which bounds the work for each event. */
const READ = { start: 600, end: 400 };

/** Stands for every number, id and time. With one mark for each kind, an id that has only digits would make its own cause. */
const MARK = '<*>';

const DAY = '(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:[a-z]{0,3}day)?';
const MONTH = '(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:r?uary|ch|il|e|y|ust|t?(?:ember)?|ober)';

/** A pattern that can fail starts only where a word does, so the work is linear in the text's length. */
const VARYING = new RegExp(
  [
    // A UUID, and an e-mail address.
    String.raw`(?<![\dA-Za-z])[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12}\b`,
    String.raw`(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+`,
    // A random id of mixed case, which may hold "_" and "-". After a prefix such as "cus_", it may also lack a digit.
    String.raw`(?<![\w-])(?![a-z]{2,6}_[\dA-Za-z]+(?![\w-]))(?=[\w-]*\d)(?=[\w-]*[A-Z])(?=[\w-]*[a-z])[\w-]{20,}`,
    String.raw`(?<=\b[a-z]{2,6}_)(?=(?:[a-z]*[A-Z]){4})(?=[A-Z]*[a-z])[A-Za-z]{14,}\b`,
    // The words of a date or a time.
    String.raw`\b(?:${DAY},? (?=\d|${MONTH} +\d))|\b${MONTH}(?= +\d)|(?<=\d[ -])${MONTH}\b|(?<=\d )[AP]M\b`,
    String.raw`(?<=GMT[+-]\d{4} )\([A-Za-z ]{1,50}\)`,
    // Any word that has a digit, with its sign, and hex digits that happen to be all letters.
    String.raw`(?:(?<![\w>])-(?=\d))?(?<![\dA-Za-z])(?:[A-Za-z]*\d[\dA-Za-z]*|[a-f]{8,}\b)`,
  ].join('|'),
  'g',
);

/** These have digits, but are names. */
const NAME = /^(?:s3|ec2|k8s|(?:utf|sha|md|ipv|base|u?int|float|oauth|http|tlsv?)\d{1,3})$/i;

/** Marks in a row, as the parts of a date, an address, a decimal or a list leave them. */
const MARKS = /<\*>(?:[ ,.:/+-]{0,2}<\*>)+/g;

const STACK_FRAME = /\n[ \t]+at \S/;

/** Spells text as a column of PostgreSQL can hold it. */
export const storable = (text: string): string => text.replace(/[\0\p{Surrogate}]/gu, '\uFFFD');

/** The start of a message's first line, exactly as it is. */
export function firstLineOf(message: string): string | undefined {
  const [line] = /^[^\r\n]{1,200}/u.exec(message) ?? [];
  return line && storable(line);
}

const withMarks = (text: string): string[] =>
  Array.from(
    storable(text)
      .replace(/\s+/g, ' ')
      .trim()
      .replace(VARYING, (found) => (NAME.test(found) ? found : MARK))
      .replace(MARKS, MARK),
  );

/** A first line that has no word, or that only introduces what follows, cannot tell two failures apart. */
const standsAlone = (line: string): boolean => /\p{L}/u.test(line) && !/[:[{(]$/.test(line.trimEnd());

export function causeOfMessage(message: string): string | undefined {
  const [line = ''] = message.slice(0, READ.start).split(/[\r\n]/, 1);
  if (standsAlone(line)) return withMarks(line).slice(0, MAX_CHARACTERS).join('');
  const [text = ''] = message.split(STACK_FRAME, 1);
  const all = withMarks(text.slice(0, READ.start) + text.slice(Math.max(READ.start, text.length - READ.end)));
  if (all.length > MAX_CHARACTERS)
    all.splice(MAX_CHARACTERS - END_CHARACTERS - 1, all.length - MAX_CHARACTERS + 1, '…');
  return all.join('') || undefined;
}

/** Whether every message with this first line has it as its cause too. */
export const isOwnCause = (line: string): boolean =>
  line.length < MAX_CHARACTERS && standsAlone(line) && causeOfMessage(line) === line;
