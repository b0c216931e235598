import { exactJson } from '#protocol';
import { beginsOrEnds, covers, withoutSpace } from '../repeated-text.js';
import type { CallPiece, ChatDelta } from './chat-delta.js';
import type { Content } from './dialect.js';
import { citationsOf, inOrder, isRecord, textOrJson } from './fields.js';
import { holdsContent, otherItem, OtherItems } from './other-items.js';

class Call {
  id = '';
  name = '';
  arguments = '';
  /** Where the arguments stand as JSON. It is kept as they grow, since parsing them for each piece is quadratic. */
  private depth = 0;
  private inString = false;
  private isEscaped = false;

  extend({ id, name, arguments: text = '' }: CallPiece): void {
    this.id ||= id ?? '';
    this.name = name || this.name;
    this.arguments += text;
    for (const char of text) {
      if (this.isEscaped) this.isEscaped = false;
      else if (char === '"') this.inString = !this.inString;
      else if (this.inString) this.isEscaped = char === '\\';
      else if (char === '{') this.depth++;
      else if (char === '}') this.depth--;
    }
  }

  /**
   * Whether a piece with this call's index begins another call. Neither index nor id settles that: some servers give
   * every call the index 0 or no id, and others give each piece a new id, or repeat the name in each.
   */
  endsBefore({ id, name, arguments: text = '' }: CallPiece): boolean {
    const hasOtherId = Boolean(id && this.id && id !== this.id);
    const hasOtherName = Boolean(name && this.name && name !== this.name);
    if (this.depth > 0) return hasOtherId && (hasOtherName || (Boolean(name) && text === ''));
    if (this.arguments === '') return hasOtherId ? Boolean(name) : hasOtherName && !id;
    const isWholeJson = this.arguments.trimEnd().endsWith('}');
    return hasOtherName || (hasOtherId && Boolean(name)) || (isWholeJson && Boolean(name) && text.startsWith('{'));
  }

  /** Some servers send a call once more, whole, after its pieces. */
  isRepeatedBy({ id, name, arguments: text }: CallPiece): boolean {
    return Boolean(id && text) && id === this.id && name === this.name && text === this.arguments && this.depth === 0;
  }

  toItem(call_id = this.id): Content {
    return { kind: 'tool_call', data: { call_id, name: this.name, arguments: this.arguments } };
  }
}

/** One of a chat completion's answers, built up from its deltas. */
export class Choice {
  finishReason: string | undefined;
  /** The sources that some servers list beside the choices, again in each chunk, by their JSON. */
  private readonly sources = new Map<string, unknown>();
  /** The whole messages that came after or beside the deltas. */
  private readonly recaps: { raw: unknown; said: ChatDelta }[] = [];
  private readonly others = new OtherItems();
  private role = 'assistant';
  private text = '';
  private refusal = '';
  private reasoning = '';
  private readonly signatures = new Set<string>();
  private readonly encrypted = new Set<string>();
  private readonly annotations: unknown[] = [];
  private readonly callsByIndex = new Map<number, Call[]>();
  private readonly callsById = new Map<string, Call>();
  private lastIndex = 0;
  private legacyCall: Call | undefined;
  private readonly serverCalls = new Map<number, ChatDelta['serverCalls'][number]>();

  get hasNamelessCall(): boolean {
    return this.legacyCall?.name === '' || [...this.callsByIndex.values()].flat().some(({ name }) => name === '');
  }

  extend(delta: ChatDelta): void {
    this.role = delta.role ?? this.role;
    this.text += delta.text;
    this.refusal += delta.refusal;
    this.reasoning += delta.reasoning;
    for (const signature of delta.signatures) if (signature) this.signatures.add(signature);
    for (const encrypted of delta.encrypted) if (encrypted) this.encrypted.add(encrypted);
    for (const annotation of delta.annotations) this.annotations.push(annotation);
    for (const piece of delta.calls) this.extendCall(piece);
    for (const call of delta.serverCalls) this.serverCalls.set(call.index, call);
    if (delta.legacyCall) (this.legacyCall ??= new Call()).extend(delta.legacyCall);
    for (const [type, piece] of delta.others) this.others.append(type, piece);
  }

  addSources(sources: unknown[]): void {
    for (const source of sources) this.sources.set(exactJson(source), source);
  }

  addRecap(raw: unknown, said: ChatDelta): void {
    this.recaps.push({ raw, said });
  }

  /** Calls that have no id of their own get one that begins with `idPrefix`. */
  content(idPrefix: string): Content[] {
    const { role, refusal, legacyCall } = this;
    const recapped = this.recaps.at(-1)?.said.text ?? '';
    const text = recapped.length > this.text.length && covers(recapped, this.text) ? recapped : this.text;
    const items = [...this.reasoningItems(), ...this.serverCallItems(idPrefix)];
    const citations = citationsOf(this.citations());
    if (text || refusal || citations) {
      items.push({ kind: 'message', data: { role, text, refusal: refusal || undefined, citations } });
    }
    for (const call of inOrder(this.callsByIndex).flat()) items.push(call.toItem());
    if (legacyCall) items.push(legacyCall.toItem(idPrefix));
    const [recap, ...laterRecaps] = this.recapsBeyond(text);
    return [...items, ...this.others.content(), ...(recap ? [otherItem('message', recap, laterRecaps)] : [])];
  }

  /** A source may come both as an object and as its bare address. */
  private citations(): unknown[] {
    const all = [...this.annotations, ...this.sources.values()];
    const described = all.filter(isRecord).map((each) => (isRecord(each.url_citation) ? each.url_citation : each).url);
    const addresses = new Set(described);
    return all.filter((each) => !addresses.has(each));
  }

  /** Returns the whole messages that hold something which the deltas did not. */
  private recapsBeyond(text: string): unknown[] {
    if (this.recaps.length === 0) return [];
    const held = {
      text: withoutSpace(text),
      refusal: withoutSpace(this.refusal),
      reasoning: withoutSpace(this.reasoning),
    };
    const calls = [...this.callsByIndex.values(), this.legacyCall ?? []].flat();
    const heldCalls = new Set(calls.map((call) => withoutSpace(call.name + call.arguments)));
    const isHeld = (said: ChatDelta): boolean =>
      (['text', 'refusal', 'reasoning'] as const).every((field) =>
        beginsOrEnds(held[field], withoutSpace(said[field])),
      ) &&
      [...said.calls, ...(said.legacyCall ? [said.legacyCall] : [])].every((call) =>
        heldCalls.has(withoutSpace(`${call.name ?? ''}${call.arguments ?? ''}`)),
      ) &&
      said.signatures.every((signature) => !signature || this.signatures.has(signature)) &&
      said.encrypted.every((encrypted) => !encrypted || this.encrypted.has(encrypted)) &&
      said.annotations.length <= this.annotations.length &&
      said.serverCalls.length <= this.serverCalls.size &&
      said.others.length === 0;
    return this.recaps.flatMap(({ raw, said }) => (isHeld(said) ? [] : [raw]));
  }

  private extendCall(piece: CallPiece): void {
    const index = (this.lastIndex = piece.index ?? this.lastIndex);
    const calls = this.callsByIndex.get(index) ?? [];
    this.callsByIndex.set(index, calls);
    let call = this.callsById.get(`${index} ${piece.id}`) ?? calls.at(-1);
    if (call?.isRepeatedBy(piece)) return;
    if (!call || call.endsBefore(piece)) calls.push((call = new Call()));
    call.extend(piece);
    if (call.id) this.callsById.set(`${index} ${call.id}`, call);
  }

  /** An item has room for one signature and one encrypted part, so any further ones get items without text. */
  private reasoningItems(): Content[] {
    const [signatures, encrypted] = [[...this.signatures], [...this.encrypted]];
    const length = Math.max(this.reasoning ? 1 : 0, signatures.length, encrypted.length);
    return Array.from({ length }, (_, at) => ({
      kind: 'reasoning',
      data: { text: at === 0 ? this.reasoning : '', signature: signatures[at], encrypted: encrypted[at] },
    }));
  }

  private serverCallItems(idPrefix: string): Content[] {
    return inOrder(this.serverCalls).flatMap(({ index, type, name, arguments: text = '', output, search_results }) => {
      const call_id = `${idPrefix}-${index}`;
      const call: Content = { kind: 'tool_call', data: { call_id, name: name ?? type, arguments: text } };
      const result = output ?? search_results;
      if (result == null) return [call];
      const found =
        output !== undefined && holdsContent(search_results) ? [otherItem('search_results', search_results)] : [];
      return [call, { kind: 'tool_result', data: { call_id, text: textOrJson(result) } }, ...found];
    });
  }
}
