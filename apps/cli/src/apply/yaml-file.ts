// Parses the YAML file, and collects its mistakes with their lines.
import { isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, visit } from 'yaml';
import type { Document, YAMLError } from 'yaml';
import { note } from '../shared/terminal.js';
import { asShown } from './invisible.js';
import { LITERAL, placeholderFault } from './placeholders.js';

/** A scalar as the file has it. YAML reads `007` as 7, and this still has the zeros. */
export class Written {
  constructor(
    readonly text: string,
    readonly style: { isPlain: boolean; isLiteral: boolean; spansLines: boolean },
  ) {}
}

const TO_JS = { maxAliasCount: 10_000 };

export class YamlFile {
  readonly #mistakes = new Map<string, number>();
  readonly #lines = new LineCounter();
  readonly #text: string;
  readonly #document: Document;

  constructor(
    readonly name: string,
    /** The files that this one names are looked for here. */
    readonly folder: string,
    text: string,
  ) {
    this.#text = asShown(text.replace(/\r\n?/g, '\n'));
    this.#document = parseDocument(this.#text, {
      lineCounter: this.#lines,
      // A pretty error would quote the line, which may hold a secret that does not belong there.
      prettyErrors: false,
      merge: true,
      stringKeys: true,
      customTags: [{ tag: LITERAL, resolve: (source: string) => source }],
    });
  }

  /** Returns the file's value, and the same with a `Written` in place of each scalar. Throws if it is not valid YAML. */
  read(): { value: unknown; written: unknown } {
    const { errors, warnings } = this.#document;
    // The errors after the first are mostly its consequences.
    if (errors[0]) this.mistake(...this.#causeOf(errors[0]));
    else for (const { pos, message } of warnings) this.mistake(pos[0], message);
    visit(this.#document, {
      Alias: (_key, alias, ancestors) => {
        const [anchored, offset] = [alias.resolve(this.#document), alias.range?.[0] ?? 0];
        if (!anchored) this.mistake(offset, 'No anchor above has this name. Put text that begins with * in quotes.');
        else if (ancestors.includes(anchored)) this.mistake(offset, 'This alias is inside its own anchor.');
      },
    });
    this.stopAtMistakes();

    const copy = this.#document.clone();
    visit(copy, {
      Scalar: (key, scalar) => {
        if (key === 'key') return;
        const { source = '', type, tag, range } = scalar;
        const spansLines = this.#text.slice(range?.[0], range?.[1]).includes('\n');
        scalar.value = new Written(source, { isPlain: type === 'PLAIN', isLiteral: tag === LITERAL, spansLines });
      },
    });
    return { value: this.#document.toJS(TO_JS), written: copy.toJS(TO_JS) };
  }

  /** The parser reports where it lost its way, which may be the line before the cause. */
  #causeOf({ code, pos: [offset], message }: YAMLError): [offset: number, text: string] {
    if (code === 'MULTIPLE_DOCS') return [offset, 'A second document begins here. Write only one.'];
    const start = this.#lines.lineStarts[this.#lines.linePos(offset).line - 1] ?? 0;
    const [, line = '', gap = '', next = ''] =
      /^(.*)(\n(?:[ \t]*(?:#.*)?\n)*)?(.*)/.exec(this.#text.slice(start)) ?? [];
    for (const [at, text] of [[start, line] as const, [start + line.length + gap.length, next] as const]) {
      if (text.startsWith('```')) return [at, "Remove Markdown's code fence."];
      if (/^ *\t/.test(text)) return [at, 'This line is indented with a tab. YAML allows only spaces.'];
      const placeholder = !text.includes(LITERAL) && placeholderFault(text);
      // A tag at the start of a line, such as {{ if x }}, ends the value of the line before.
      if (placeholder && (at === start || /^\s*\{\{/.test(text))) return [at, placeholder];
    }
    return [offset, /^[\s-]*[\w.-]+:[^\s/]/.test(line) ? 'Put a space after the colon.' : message];
  }

  /** Gives the offset of the deepest part of `path` that the file has. */
  offsetOf(path: string[]): number {
    let [node, offset]: [unknown, number] = [this.#document.contents, 0];
    for (const step of path) {
      if (isAlias(node)) node = node.resolve(this.#document);
      const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.value === step) : undefined;
      const found: unknown = isSeq(node) ? node.items[Number(step)] : pair?.key;
      if (!isNode(found)) break;
      [node, offset] = [pair ? pair.value : found, found.range?.[0] ?? offset];
    }
    return offset;
  }

  describe(offset: number, text: string): string {
    return `${this.name}:${this.#lines.linePos(offset).line}: ${text}`;
  }

  mistake(offset: number, text: string): void {
    this.#mistakes.set(this.describe(offset, text), offset);
  }

  /** Prints the mistakes so far in the order of the file, and throws if there are any. */
  stopAtMistakes(): void {
    const { size } = this.#mistakes;
    if (size === 0) return;
    for (const [text] of [...this.#mistakes].sort((a, b) => a[1] - b[1])) note(text);
    throw new Error(`Found ${size} ${size === 1 ? 'mistake' : 'mistakes'}. Nothing was changed.`);
  }
}
