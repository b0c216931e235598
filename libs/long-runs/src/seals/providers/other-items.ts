// Providers keep adding kinds of content. What fits no kind of the record is kept as an item of the kind `other`.
import { exactJson, type CanonicalData } from '#protocol';

export interface OtherContent {
  kind: 'other';
  data: CanonicalData['other'];
}

type Fields = Record<string, unknown>;

/** Keeps an item whole. `type` is the provider's word for it, and `deltas` is what came for it afterwards. */
export function otherItem(type: string, value: unknown, deltas: unknown[] = []): OtherContent {
  return {
    kind: 'other',
    data: { type, json: exactJson(value), deltas: deltas.length > 0 ? exactJson(deltas) : undefined },
  };
}

const isBlank = (value: unknown): boolean =>
  value == null || value === '' || (typeof value === 'object' && Object.values(value).every(isBlank));

/** A lone number or flag is not content. A long number is held as an object, so only its JSON shows what it is. */
export const holdsContent = (value: unknown): boolean => !isBlank(value) && /^["[{]/.test(exactJson(value));

/** Returns a function that gives an object's fields which hold content, and are not among these names. */
export function fieldsBeyond(names: string[]): (raw: Fields) => [string, unknown][] {
  const known = new Set(names);
  return (raw) => Object.entries(raw).filter(([name, value]) => !known.has(name) && holdsContent(value));
}

/** What the record's own kinds cannot hold of one block or item: some fields and deltas, or all of it. */
export class Remainder {
  private readonly deltas: Fields[] = [];
  private lastKey: string | undefined;

  constructor(
    private type: string,
    private fields?: Fields,
  ) {}

  static ofFields(type: string, fields: [string, unknown][]): Remainder {
    return new Remainder(type, fields.length > 0 ? { type, ...Object.fromEntries(fields) } : undefined);
  }

  /** `textField` names a field whose text adds to that of the delta before, if the two are otherwise alike. */
  add(delta: Fields, textField?: string): void {
    const [last, text] = [this.deltas.at(-1), textField && delta[textField]];
    const key = textField && typeof text === 'string' ? exactJson({ ...delta, [textField]: '' }) : undefined;
    if (last && textField && key && key === this.lastKey)
      last[textField] = `${last[textField] as string}${text as string}`;
    else this.deltas.push({ ...delta });
    this.lastKey = key;
  }

  /** Takes the fields of a later form of the same item, and keeps the deltas. */
  update(later: Remainder): this {
    this.type = later.type;
    if (later.fields) this.fields = Object.assign(this.fields ?? {}, later.fields);
    return this;
  }

  content(): OtherContent[] {
    const { type, fields, deltas } = this;
    return fields || deltas.length > 0 ? [otherItem(type, fields ?? { type }, deltas)] : [];
  }
}

/** Gathers values into one item for each type, so that a field which comes in every frame does not flood the record. */
export class OtherItems {
  private readonly byType = new Map<string, unknown[]>();
  private readonly seen = new Set<string>();

  add(type: string, value: unknown): void {
    this.valuesOf(type).push(value);
  }

  /** Adds a piece of a streamed value. Pieces of text are joined. */
  append(type: string, piece: unknown): void {
    const values = this.valuesOf(type);
    const last = values.at(-1);
    if (typeof last === 'string' && typeof piece === 'string') values[values.length - 1] = last + piece;
    else values.push(piece);
  }

  /** Adds a value that a server may repeat in every frame. */
  addOnce(type: string, value: unknown): void {
    const key = exactJson([type, value]);
    if (!this.seen.has(key)) this.add(type, value);
    this.seen.add(key);
  }

  content(): OtherContent[] {
    return Array.from(this.byType, ([type, [first, ...later]]) => otherItem(type, first, later));
  }

  private valuesOf(type: string): unknown[] {
    const values = this.byType.get(type) ?? [];
    this.byType.set(type, values);
    return values;
  }
}
