import { z } from 'zod';
import { exactJson } from '#protocol';
import { Block, blockDelta } from './anthropic-blocks.js';
import { ModelResponse, type Content, type Dialect, type ProviderResponses } from './dialect.js';
import {
  anyObject,
  inOrder,
  isRecord,
  listOf,
  optional,
  optionalText,
  position,
  providerError,
  tokenCount,
  typed,
  typesOf,
  withoutUndefined,
} from './fields.js';
import { fieldsBeyond } from './other-items.js';

const countsSchema = z.object({
  input_tokens: tokenCount,
  output_tokens: tokenCount,
  cache_creation_input_tokens: tokenCount,
  cache_read_input_tokens: tokenCount,
  output_tokens_details: optional(z.object({ thinking_tokens: tokenCount })),
});

const usageSchema = countsSchema.extend({ iterations: optional(listOf(anyObject)) });
const iterationSchema = countsSchema.extend({ type: optionalText, model: optionalText });

const fallbackBlock = z.object({ type: z.literal('fallback'), to: z.object({ model: z.string() }) });

const refusalDetails = z.object({ type: z.literal('refusal'), explanation: z.string().min(1) });

const messageSchema = z.looseObject({
  id: optionalText,
  model: optionalText,
  stop_reason: optionalText,
  content: optional(listOf(typed)),
  usage: optional(usageSchema),
});

/** Beside what is read, these are about the request and its setting, and hold nothing of the answer. */
const newMessageFields = fieldsBeyond([
  ...Object.keys(messageSchema.shape),
  'type',
  'role',
  'stop_sequence',
  'container',
  'context_management',
  'diagnostics',
  'input_transformations',
]);

const frameSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('message_start'), message: messageSchema }),
  // An answer that was not streamed.
  messageSchema.extend({
    type: z.literal('message'),
    role: z.literal('assistant'),
    model: z.string(),
    content: listOf(typed),
  }),
  z.object({ type: z.literal('content_block_start'), index: position, content_block: typed }),
  z.object({ type: z.literal('content_block_delta'), index: position, delta: blockDelta }),
  z.object({ type: z.literal('content_block_stop'), index: position, incomplete: optional(z.boolean()) }),
  z.object({
    type: z.literal('message_delta'),
    delta: z.looseObject({ stop_reason: optionalText }),
    usage: optional(usageSchema),
  }),
  z.object({ type: z.literal(['message_stop', 'ping', 'vertex_event']) }),
  z.object({ type: z.literal('error'), error: providerError }),
]);

const FRAME_TYPES = typesOf(frameSchema);

class Message extends ModelResponse {
  /** The blocks by their index. One that a fallback model cut short leaves its index to the next. */
  private readonly blocks = new Map<number, Block[]>();
  readonly started = new Map<number, Block>();
  readonly stopped = new Set<number>();
  private refusal: string | undefined;
  private readonly counts: Partial<z.output<typeof countsSchema>> = {};
  private iterations: Record<string, unknown>[] = [];

  add(index: number, block: Block): Block {
    const atIndex = this.blocks.get(index) ?? [];
    this.blocks.set(index, atIndex);
    atIndex.push(block);
    this.started.set(index, block);
    return block;
  }

  /** Returns whether the block is well formed. */
  start(index: number, raw: z.output<typeof typed>): boolean {
    this.answerWith(fallbackBlock.safeParse(raw).data?.to.model);
    return !this.add(index, Block.of(raw)).isMalformed;
  }

  /** Takes the fields of the message itself, which come at its start and near its end. */
  describe(fields: { stop_reason?: string; stop_details?: unknown }): void {
    this.report({ stop_reason: fields.stop_reason });
    this.refusal = refusalDetails.safeParse(fields.stop_details).data?.explanation ?? this.refusal;
    for (const [name, value] of newMessageFields(fields)) this.others.addOnce(name, value);
  }

  count(usage: z.output<typeof usageSchema> | undefined): void {
    if (!usage) return;
    const { iterations = this.iterations, ...counts } = usage;
    Object.assign(this.counts, withoutUndefined(counts));
    this.iterations = iterations;
  }

  /**
   * Anthropic's `input_tokens` leaves out what was read from the cache or written to it. Its totals also leave out the
   * iterations that compacted the conversation.
   */
  protected override closingItems(): Content[] {
    const iterations = this.iterations.flatMap((raw) => iterationSchema.safeParse(raw).data ?? []);
    const counted = [this.counts, ...iterations.filter(({ type }) => type === 'compaction')];
    const sum = (field: Exclude<keyof Message['counts'], 'output_tokens_details'>): number | undefined =>
      counted.reduce<number | undefined>(
        (total, { [field]: tokens }) => (tokens === undefined ? total : (total ?? 0) + tokens),
        undefined,
      );
    const [fresh, cached] = [sum('input_tokens'), sum('cache_read_input_tokens')];
    const written = sum('cache_creation_input_tokens');
    this.answerWith(iterations.findLast(({ type }) => type === 'fallback_message')?.model);
    this.report({
      input_tokens: fresh === undefined ? undefined : fresh + (cached ?? 0) + (written ?? 0),
      output_tokens: sum('output_tokens'),
      cached_input_tokens: cached,
      cache_write_tokens: written,
      reasoning_tokens: this.counts.output_tokens_details?.thinking_tokens,
      iterations: iterations.some(({ type }) => type !== 'message') ? exactJson(this.iterations) : undefined,
    });
    return super.closingItems();
  }

  private answerWith(model: string | undefined): void {
    const { fallback_from = this.usage.model } = this.usage;
    if (model && model !== this.usage.model) this.report({ model, fallback_from });
  }

  protected content(): Content[] {
    const items = inOrder(this.blocks).flatMap((blocks) => blocks.flatMap((block) => block.content()));
    const { refusal } = this;
    return refusal ? [...items, { kind: 'message', data: { role: 'assistant', text: '', refusal } }] : items;
  }
}

const openMessage = (responses: ProviderResponses): Message =>
  responses.open(Message) ?? responses.beginMidway(new Message());

/** A block that starts twice, or grows after it stopped, belongs to a later message whose start was lost. */
function messageFor(responses: ProviderResponses, index: number, past: 'started' | 'stopped'): Message {
  const message = openMessage(responses);
  return message[past].has(index) ? responses.beginMidway(new Message()) : message;
}

function beginMessage(responses: ProviderResponses, given: z.output<typeof messageSchema>, isWhole: boolean): boolean {
  const message = responses.begin(new Message());
  message.ended = isWhole;
  message.report({ response_id: given.id, model: given.model });
  message.describe(given);
  message.count(given.usage);
  return (given.content ?? []).map((block, index) => message.start(index, block)).every(Boolean);
}

/** Reads the native frames of Anthropic's Messages API. */
export const readAnthropicMessages: Dialect = (raw, responses) => {
  // A failed parse is slow, and the frames of other formats come here too.
  const frame = isRecord(raw) && FRAME_TYPES.has(raw.type) ? frameSchema.safeParse(raw).data : undefined;
  if (!frame) return false;
  switch (frame.type) {
    case 'message_start':
      return beginMessage(responses, frame.message, false);
    case 'message':
      return beginMessage(responses, frame, true);
    case 'content_block_start':
      return messageFor(responses, frame.index, 'started').start(frame.index, frame.content_block);
    case 'content_block_delta': {
      const message = messageFor(responses, frame.index, 'stopped');
      const block = message.started.get(frame.index);
      if (!block) message.beganMidway = true;
      return (block ?? message.add(frame.index, Block.impliedBy(frame.delta))).extend(frame.delta);
    }
    case 'content_block_stop': {
      const message = openMessage(responses);
      if (!message.started.has(frame.index)) message.beganMidway = true;
      else if (frame.incomplete) message.started.delete(frame.index);
      else message.stopped.add(frame.index);
      return true;
    }
    case 'message_delta': {
      const message = openMessage(responses);
      message.describe(frame.delta);
      message.count(frame.usage);
      return true;
    }
    case 'message_stop':
      if (!responses.latest?.error) openMessage(responses).ended = true;
      return true;
    case 'error':
      responses.fail(frame.error);
      return true;
    case 'ping':
    case 'vertex_event':
      return true;
  }
};
