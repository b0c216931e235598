import { ModelResponse, type Content, type ProviderResponses } from './dialect.js';
import { inOrder } from './fields.js';
import { finishItem, finishOutput, sortOf } from './openai-final-output.js';
import { contentOf, type OutputItem } from './openai-output-items.js';

/** One response of the Responses API, with the place of each of its items. */
export class Response extends ModelResponse {
  output = new Map<number, OutputItem>();
  /** The items that lost their index to another. */
  private readonly displaced: OutputItem[] = [];
  /** The output that came with a report of progress. It counts only if no other comes. */
  snapshot: OutputItem[] = [];
  sequence = 0;
  wasCreated = false;
  private readonly indexById = new Map<unknown, number>();
  private readonly finished = new Set<number>();
  private lastIndex = 0;
  private nextIndex = 0;

  /** llama.cpp sends no `output_index`, and Copilot changes an item's id in every frame, so either may have to do. */
  placeOf(index: number | undefined, ids: unknown[], isNew: boolean): number {
    const known = ids.map((id) => this.indexById.get(id)).find((each) => each !== undefined);
    this.lastIndex = index ?? (isNew ? this.nextIndex : (known ?? this.lastIndex));
    this.nextIndex = Math.max(this.nextIndex, this.lastIndex + 1);
    if (isNew) for (const id of ids) if (id) this.indexById.set(id, this.lastIndex);
    return this.lastIndex;
  }

  /** Takes an item as it begins or as it ends. Some servers send only its end. */
  put(item: OutputItem, given: number | undefined, isDone: boolean): void {
    const ids = [item.id, item.call_id || undefined];
    let index = this.placeOf(given, ids, !isDone);
    const isOther = (held: OutputItem | undefined): boolean =>
      held !== undefined && (sortOf(held) !== sortOf(item) || (this.finished.has(index) && held.id !== item.id));
    if (given === undefined && (this.finished.has(index) || isOther(this.output.get(index))))
      index = this.placeOf(undefined, ids, true);
    const streamed = this.output.get(index);
    if (streamed && isOther(streamed)) this.displaced.push(streamed);
    this.output.set(index, streamed && !isOther(streamed) ? finishItem(streamed, item) : item);
    if (isDone) this.finished.add(index);
  }

  finish(final: OutputItem[]): void {
    const streamed = [...this.displaced.splice(0), ...inOrder(this.output)];
    this.output = new Map(finishOutput(streamed, final).entries());
  }

  protected content(): Content[] {
    return [...this.displaced, ...(this.output.size > 0 ? inOrder(this.output) : this.snapshot)].flatMap(contentOf);
  }
}

/** If the sequence numbers start again, frames between two responses were lost. Ids prove nothing, as they may change. */
export function responseFor(
  responses: ProviderResponses,
  sequence: number | undefined,
  isOther?: (open: Response) => boolean,
): Response {
  const open = responses.open(Response);
  const continues = open && (responses.isWhole || (sequence ?? Infinity) >= open.sequence) && !isOther?.(open);
  const response = continues ? open : responses.beginMidway(new Response());
  response.sequence = sequence ?? response.sequence;
  return response;
}
