// Reads JSON values that follow one another, as JSON Lines and the output of jq do. `JSON.parse` takes only one value, and
// on Node 20 it does not always say where a mistake is.

export interface Item {
  value: unknown;
  /** Where it begins, for error messages, such as "line 3" or "line 1, item 2". Both count from 1. */
  place: string;
}

/** Besides JSON's own white space, this has the no-break spaces and byte order marks that copying and joining leave. */
const SPACE = /[\s\p{Cf}]*/uy;
/** Between values there may also be commas, the separator of `jq --seq`, and the Ctrl-Z with which Windows ends a file. */
// oxlint-disable-next-line no-control-regex
const SEPARATORS = /[\s\p{Cf},\x1e\x1a]*/uy;
// oxlint-disable-next-line no-control-regex
const OPEN_STRING = /"[^"\\\0-\x1f]*(?:\\(?:["\\/bfnrt]|u[\da-fA-F]{4})[^"\\\0-\x1f]*)*/y;
const SCALAR = /(?:-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null)(?![\w.-])/y;

/** No run is nested nearly so deep, and the stack has room for far more. */
const MAX_DEPTH = 100;

/** Each pattern is tried on the text at which reading stopped. */
const CAUSES: [RegExp, string][] = [
  [/^['“”‘’„]/, 'Use straight double quotes (").'],
  [/^(\/[/*]|#)/, 'JSON has no comments. Remove it.'],
  [/^```/, "Remove Markdown's code fence."],
  [/^(True|False|None|NaN|-?Infinity|undefined)\b/, 'JSON has only true, false, null and finite numbers.'],
  // oxlint-disable-next-line no-control-regex
  [/^\x1b/, 'This is a colour code. Turn colours off, as with jq -M.'],
];

class ItemReader {
  private readonly items: { value: unknown; line: number }[] = [];
  private at = 0;
  private line = 1;
  /** The line on which the item that is being read begins. */
  private itemLine?: number;

  constructor(private readonly text: string) {}

  all(): { value: unknown; line: number }[] {
    for (this.skip(SEPARATORS); this.at < this.text.length; this.skip(SEPARATORS)) {
      if (this.text[this.at] === '[') this.members(']', () => this.item());
      else this.item();
    }
    return this.items;
  }

  private item(): void {
    this.skip(SPACE);
    if (this.text[this.at] !== '{') this.fail('Each run must be a JSON object, in braces.');
    const line = (this.itemLine = this.line);
    this.items.push({ value: JSON.parse(this.value(0)), line });
    this.itemLine = undefined;
  }

  /** Returns the value's JSON without white space. */
  private value(depth: number): string {
    this.skip(SPACE);
    const char = this.text[this.at];
    if (depth > MAX_DEPTH) this.fail(`It is nested more than ${MAX_DEPTH} levels deep.`);
    if (char === '"') return this.string();
    if (char === '[') return `[${this.members(']', () => this.value(depth + 1)).join()}]`;
    if (char === '{') return `{${this.members('}', () => `${this.name()}:${this.value(depth + 1)}`).join()}}`;
    return this.match(SCALAR) || this.fail('A value must come here. Text needs double quotes.');
  }

  private members<Member>(close: string, read: () => Member): Member[] {
    const members: Member[] = [];
    this.at++;
    // A comma after the last member can mean only one thing, so it is allowed.
    while (!this.take(close)) {
      members.push(read());
      if (!this.take(',') && this.text[this.at] !== close) this.fail(`A comma or "${close}" is missing before this.`);
    }
    return members;
  }

  private name(): string {
    const name = this.text[this.at] === '"' ? this.string() : this.fail('A name in double quotes must come here.');
    return this.take(':') ? name : this.fail('A colon is missing before this.');
  }

  private string(): string {
    const start = this.match(OPEN_STRING);
    const char = this.text[this.at];
    if (char === '\\') this.fail('Write a backslash in text as \\\\.');
    if (char !== '"') this.fail('A closing quote is missing. Write a line break in text as \\n, and a tab as \\t.');
    this.at++;
    return `${start}"`;
  }

  private match(pattern: RegExp): string {
    pattern.lastIndex = this.at;
    const found = pattern.exec(this.text)?.[0] ?? '';
    this.at += found.length;
    return found;
  }

  private skip(pattern: RegExp): void {
    const code = this.text.charCodeAt(this.at);
    // Most tokens have no space before them, and this test is far quicker than the pattern.
    if (pattern === SPACE && code > 0x20 && code < 0x7f) return;
    for (const char of this.match(pattern)) if (char === '\n') this.line++;
  }

  private take(char: string): boolean {
    this.skip(SPACE);
    const isNext = this.text[this.at] === char;
    if (isNext) this.at++;
    return isNext;
  }

  private fail(expected: string): never {
    const { text, at, line, itemLine = line } = this;
    if (at === text.length) {
      const what = this.itemLine ? `the object that begins on line ${itemLine}` : 'an array';
      throw new Error(`The input is not valid JSON: it ends inside ${what}. Nothing was recorded.`);
    }
    const cause = CAUSES.find(([pattern]) => pattern.test(text.slice(at, at + 20)))?.[1] ?? expected;
    const column = at - text.slice(0, at).lastIndexOf('\n');
    const within = itemLine === line ? '' : `, in the object that begins on line ${itemLine}`;
    throw new Error(`Not valid JSON at line ${line}, column ${column}${within}. ${cause} Nothing was recorded.`);
  }
}

/** Reads objects, and arrays of objects, one after another and in any layout. */
export function readItems(text: string): Item[] {
  const items = new ItemReader(text.replace(/\r\n?/g, '\n')).all();
  let number = 0;
  return items.map(({ value, line }, index) => {
    number = items[index - 1]?.line === line ? number + 1 : 1;
    const isAlone = number === 1 && items[index + 1]?.line !== line;
    return { value, place: isAlone ? `line ${line}` : `line ${line}, item ${number}` };
  });
}
