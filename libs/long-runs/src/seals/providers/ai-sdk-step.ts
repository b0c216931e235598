import { ModelResponse, type Content } from './dialect.js';
import { citationsOf, textOrJson } from './fields.js';
import { otherItem } from './other-items.js';

export type Part = Extract<Content, { kind: 'message' | 'reasoning' | 'tool_call' }>;
export type ToolResult = Extract<Content, { kind: 'tool_result' }>;

/** One call of the model, with the results of the tools that it called. */
export class Step extends ModelResponse {
  readonly parts: Content[] = [];
  readonly errors: Content[] = [];
  readonly sources: unknown[] = [];
  readonly invalidCalls = new Set<string>();
  private readonly results: Content[] = [];
  private readonly partsById = new Map<string, Part>();
  private readonly citations = new Map<Content, unknown[]>();

  override get lacksEnd(): boolean {
    return !this.ended && this.errors.length === 0;
  }

  start(kind: Part['kind'], id: string, name = ''): Part {
    const part: Part =
      kind === 'tool_call'
        ? { kind, data: { call_id: id, name, arguments: '' } }
        : kind === 'message'
          ? { kind, data: { role: 'assistant', text: '' } }
          : { kind, data: { text: '' } };
    this.parts.push(part);
    this.partsById.set(`${kind} ${id}`, part);
    return part;
  }

  extend(kind: Part['kind'], id: string, text: string): void {
    const held = this.partsById.get(`${kind} ${id}`);
    if (!held) this.beganMidway = true;
    const { data } = held ?? this.start(kind, id);
    if ('text' in data) data.text += text;
    else data.arguments += text;
  }

  /** A model may give a call whole, without streaming its input. */
  completeCall(id: string, name: string, input: unknown): void {
    const { data } = this.partsById.get(`tool_call ${id}`) ?? this.start('tool_call', id);
    Object.assign(data, { name, arguments: textOrJson(input) });
  }

  cite(textId: string, citations: unknown[]): void {
    const text = this.partsById.get(`message ${textId}`);
    if (text) this.citations.set(text, citations);
    else for (const citation of citations) this.sources.push(citation);
  }

  addResult(result: ToolResult): void {
    // Version 6 of the SDK tells of an invalid call twice: as an error of its input, and as one of its output.
    if (this.invalidCalls.delete(result.data.call_id) && result.data.is_error) return;
    this.results.push(result);
  }

  /** Takes back what the step has said so far, as the app's user saw it taken back. */
  reset(): void {
    this.parts.length = this.results.length = this.sources.length = 0;
    this.partsById.clear();
    this.invalidCalls.clear();
  }

  /** The SDK does not say which text a source belongs to, so all go to the step's last. */
  protected content(): Content[] {
    const texts = this.parts.filter((part) => part.kind === 'message').filter(({ data }) => data.role === 'assistant');
    for (const text of texts) {
      const sources = text === texts.at(-1) ? this.sources : [];
      text.data.citations = citationsOf([...(this.citations.get(text) ?? []), ...sources]);
    }
    const uncited = texts.length > 0 ? [] : this.sources.map((source) => otherItem('source', source));
    return [...this.parts, ...uncited];
  }

  protected override closingItems(): Content[] {
    return [...super.closingItems(), ...this.errors, ...this.results];
  }
}
