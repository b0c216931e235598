import { z } from 'zod';
import { exactJson } from '#protocol';
import { ModelResponse, type Content, type Dialect, type ProviderResponses } from './dialect.js';
import {
  anyObject,
  citationsOf,
  inOrder,
  isRecord,
  listOf,
  optional,
  optionalText,
  position,
  providerError,
  textOrJson,
  tokenCount,
  withoutUndefined,
} from './fields.js';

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

const contentBlock = z.discriminatedUnion('type', [
  z.object({ type: z.literal('text'), text: z.string(), citations: optional(listOf(anyObject)) }),
  z.object({ type: z.literal('thinking'), thinking: z.string(), signature: optionalText }),
  z.object({ type: z.literal('redacted_thinking'), data: z.string() }),
  z.object({ type: z.literal('compaction'), content: optionalText, encrypted_content: optionalText }),
  z.object({
    type: z.literal(['tool_use', 'server_tool_use', 'mcp_tool_use']),
    id: z.string(),
    name: z.string(),
    input: optional(anyObject),
  }),
]);

const resultBlock = z.object({
  type: z.string().endsWith('_tool_result'),
  tool_use_id: z.string(),
  content: z.unknown(),
  is_error: optional(z.boolean()),
});

const deltaSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('text_delta'), text: z.string() }),
  z.object({ type: z.literal('citations_delta'), citation: anyObject }),
  z.object({ type: z.literal('thinking_delta'), thinking: z.string() }),
  z.object({ type: z.literal('signature_delta'), signature: z.string() }),
  z.object({ type: z.literal('input_json_delta'), partial_json: z.string() }),
  z.object({ type: z.literal('compaction_delta'), content: optionalText, encrypted_content: optionalText }),
]);
type Delta = z.output<typeof deltaSchema>;

const frameSchema = z.discriminatedUnion('type', [
  z.object({
    type: z.literal('message_start'),
    message: z.object({
      id: optionalText,
      model: optionalText,
      stop_reason: optionalText,
      content: optional(listOf(anyObject)),
      usage: optional(usageSchema),
    }),
  }),
  z.object({ type: z.literal('content_block_start'), index: position, content_block: anyObject }),
  z.object({ type: z.literal('content_block_delta'), index: position, delta: deltaSchema }),
  z.object({ type: z.literal('content_block_stop'), index: position }),
  z.object({
    type: z.literal('message_delta'),
    delta: z.object({ stop_reason: optionalText }),
    usage: optional(usageSchema),
  }),
  z.object({ type: z.literal(['message_stop', 'ping']) }),
  z.object({ type: z.literal('error'), error: providerError }),
]);

type Block =
  | { kind: 'message'; text: string; citations: unknown[] }
  | { kind: 'reasoning'; text: string; signature?: string; encrypted?: string; compaction?: true }
  | { kind: 'tool_call'; call_id: string; name: string; streamed: string; input?: object }
  | { kind: 'tool_result'; call_id: string; text: string; is_error?: boolean };

function readResult(raw: unknown): Block | undefined {
  const result = resultBlock.safeParse(raw).data;
  if (!result) return undefined;
  const { content } = result;
  const holdsError = isRecord(content) && typeof content.type === 'string' && content.type.endsWith('_error');
  const is_error = result.is_error || holdsError || undefined;
  return { kind: 'tool_result', call_id: result.tool_use_id, text: textOrJson(content), is_error };
}

function readBlock(raw: unknown): Block | undefined {
  const block = contentBlock.safeParse(raw).data;
  if (!block) return readResult(raw);
  switch (block.type) {
    case 'text':
      return { kind: 'message', text: block.text, citations: block.citations ?? [] };
    case 'thinking':
      return { kind: 'reasoning', text: block.thinking, signature: block.signature };
    case 'redacted_thinking':
      return { kind: 'reasoning', text: '', encrypted: block.data };
    case 'compaction':
      return { kind: 'reasoning', text: block.content ?? '', encrypted: block.encrypted_content, compaction: true };
    default:
      return { kind: 'tool_call', call_id: block.id, name: block.name, streamed: '', input: block.input };
  }
}

function blockImpliedBy({ type }: Delta): Block {
  if (type === 'text_delta' || type === 'citations_delta') return { kind: 'message', text: '', citations: [] };
  if (type === 'input_json_delta') return { kind: 'tool_call', call_id: '', name: '', streamed: '' };
  return { kind: 'reasoning', text: '', compaction: type === 'compaction_delta' || undefined };
}

function extend(block: Block, delta: Delta): boolean {
  if (block.kind === 'message' && delta.type === 'text_delta') block.text += delta.text;
  else if (block.kind === 'message' && delta.type === 'citations_delta') block.citations.push(delta.citation);
  else if (block.kind === 'reasoning' && delta.type === 'thinking_delta') block.text += delta.thinking;
  else if (block.kind === 'reasoning' && delta.type === 'signature_delta') block.signature = delta.signature;
  else if (block.kind === 'tool_call' && delta.type === 'input_json_delta') block.streamed += delta.partial_json;
  else if (block.kind === 'reasoning' && delta.type === 'compaction_delta') {
    // Unlike the other deltas, this one holds the block's whole value.
    block.text = delta.content ?? block.text;
    block.encrypted = delta.encrypted_content ?? block.encrypted;
  } else return false;
  return true;
}

function contentOf(block: Block): Content {
  const { kind } = block;
  switch (kind) {
    case 'message':
      return { kind, data: { role: 'assistant', text: block.text, citations: citationsOf(block.citations) } };
    case 'reasoning': {
      const { text, signature, encrypted, compaction } = block;
      return { kind, data: { text, signature: signature || undefined, encrypted, compaction } };
    }
    case 'tool_call': {
      const text = block.streamed || (block.input ? exactJson(block.input) : '');
      return { kind, data: { call_id: block.call_id, name: block.name, arguments: text } };
    }
    case 'tool_result':
      return { kind, data: { call_id: block.call_id, text: block.text, is_error: block.is_error } };
  }
}

class Message extends ModelResponse {
  readonly blocks = new Map<number, Block>();
  /** The indexes of the blocks that have started, including blocks of unknown types. */
  readonly started = new Set<number>();
  readonly stopped = new Set<number>();
  private readonly counts: Partial<z.output<typeof countsSchema>> = {};
  private iterations: Record<string, unknown>[] = [];

  /** Returns whether the block is of a known type. */
  start(index: number, raw: unknown): boolean {
    const [block, fallback] = [readBlock(raw), fallbackBlock.safeParse(raw).data];
    this.started.add(index);
    if (block) this.blocks.set(index, block);
    if (fallback) this.answerWith(fallback.to.model);
    return Boolean(block ?? fallback);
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
    return inOrder(this.blocks).map(contentOf);
  }
}

const openMessage = (responses: ProviderResponses): Message =>
  responses.open(Message) ?? responses.beginMidway(new Message());

/** A block that starts twice, or grows after it stopped, belongs to a later message whose start was lost. */
function messageFor(responses: ProviderResponses, index: number, past: 'started' | 'stopped'): Message {
  const message = openMessage(responses);
  return message[past].has(index) ? responses.beginMidway(new Message()) : message;
}

/** Reads the native frames of Anthropic's Messages API. */
export const readAnthropicMessages: Dialect = (raw, responses) => {
  const frame = frameSchema.safeParse(raw).data;
  if (!frame) return false;
  switch (frame.type) {
    case 'message_start': {
      const { id, model, stop_reason, usage, content = [] } = frame.message;
      const message = responses.begin(new Message());
      message.report({ response_id: id, model, stop_reason });
      message.count(usage);
      return content.map((block, index) => message.start(index, block)).every(Boolean);
    }
    case 'content_block_start': {
      const { index, content_block: raw } = frame;
      const isKnown = readBlock(raw) ?? fallbackBlock.safeParse(raw).data;
      const message = isKnown ? messageFor(responses, index, 'started') : responses.open(Message);
      return message?.start(index, raw) ?? false;
    }
    case 'content_block_delta': {
      const message = messageFor(responses, frame.index, 'stopped');
      const block = message.blocks.get(frame.index) ?? blockImpliedBy(frame.delta);
      if (!message.blocks.has(frame.index)) message.beganMidway = true;
      message.started.add(frame.index);
      message.blocks.set(frame.index, block);
      return extend(block, frame.delta);
    }
    case 'content_block_stop': {
      const message = openMessage(responses);
      if (message.started.has(frame.index)) message.stopped.add(frame.index);
      else message.beganMidway = true;
      return true;
    }
    case 'message_delta': {
      const message = openMessage(responses);
      message.report({ stop_reason: frame.delta.stop_reason });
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
      return true;
  }
};
