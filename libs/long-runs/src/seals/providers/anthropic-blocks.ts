import { z } from 'zod';
import { exactJson } from '#protocol';
import { covers } from '../repeated-text.js';
import type { Content } from './dialect.js';
import {
  anyObject,
  citationsOf,
  isRecord,
  listOf,
  optional,
  optionalText,
  textOrJson,
  typed,
  typesOf,
} from './fields.js';
import { fieldsBeyond, otherItem, Remainder } from './other-items.js';

const callBlock = z.object({
  type: z.literal(['tool_use', 'server_tool_use', 'mcp_tool_use']),
  id: z.string(),
  name: z.string(),
  input: optional(anyObject),
});

const contentBlock = z.discriminatedUnion('type', [
  z.object({ type: z.literal('text'), text: z.string().default(''), citations: optional(listOf(anyObject)) }),
  z.object({ type: z.literal('thinking'), thinking: z.string().default(''), signature: optionalText }),
  z.object({ type: z.literal('redacted_thinking'), data: z.string() }),
  z.object({
    type: z.literal('compaction'),
    content: optionalText,
    encrypted_content: optionalText,
    signature: optionalText,
  }),
  callBlock,
]);

const resultBlock = z.object({
  type: z.string().endsWith('_tool_result'),
  tool_use_id: z.string(),
  content: z.unknown(),
  is_error: optional(z.boolean()),
});

const knownDelta = z.discriminatedUnion('type', [
  z.object({ type: z.literal('text_delta'), text: z.string() }),
  z.object({ type: z.literal('citations_delta'), citation: anyObject }),
  z.object({ type: z.literal('thinking_delta'), thinking: z.string() }),
  z.object({ type: z.literal('signature_delta'), signature: z.string() }),
  z.object({ type: z.literal('input_json_delta'), partial_json: z.string() }),
  z.object({ type: z.literal('compaction_delta'), content: optionalText, encrypted_content: optionalText }),
]);
type KnownDelta = z.output<typeof knownDelta>;

const [BLOCK_TYPES, DELTA_TYPES] = [typesOf(contentBlock), typesOf(knownDelta)];

/** A delta of a new type is passed on as it is. One of a known type must be well formed. */
export const blockDelta = typed
  .transform((raw) => ({ raw, known: knownDelta.safeParse(raw).data }))
  .refine(({ raw, known }) => known !== undefined || !DELTA_TYPES.has(raw.type));
type Delta = z.output<typeof blockDelta>;

const TEXT_FIELDS = new Map([
  ['text_delta', 'text'],
  ['thinking_delta', 'thinking'],
  ['input_json_delta', 'partial_json'],
]);

/** These say where a call came from or goes to, and hold no content. */
const ATTRIBUTES = ['caller', 'server_name', 'toolset_name'];

type Body =
  | { kind: 'message'; text: string; citations: unknown[] }
  | { kind: 'reasoning'; text: string; signature?: string; encrypted?: string; compaction?: true }
  | { kind: 'tool_call'; call_id: string; name: string; streamed: string; input?: object }
  | { kind: 'tool_result'; call_id: string; text: string; is_error?: boolean };

function resultBody({ tool_use_id, content, is_error }: z.output<typeof resultBlock>): Body {
  const holdsError = isRecord(content) && typeof content.type === 'string' && content.type.endsWith('_error');
  const text = textOrJson(content);
  return { kind: 'tool_result', call_id: tool_use_id, text, is_error: is_error || holdsError || undefined };
}

function contentBody(block: z.output<typeof contentBlock>): Body {
  switch (block.type) {
    case 'text':
      return { kind: 'message', text: block.text, citations: block.citations ?? [] };
    case 'thinking':
      return { kind: 'reasoning', text: block.thinking, signature: block.signature };
    case 'redacted_thinking':
      return { kind: 'reasoning', text: '', encrypted: block.data };
    case 'compaction': {
      const { content: text = '', encrypted_content: encrypted, signature } = block;
      return { kind: 'reasoning', text, encrypted, signature, compaction: true };
    }
    default:
      return { kind: 'tool_call', call_id: block.id, name: block.name, streamed: '', input: block.input };
  }
}

function bodyImpliedBy({ type }: KnownDelta): Body {
  if (type === 'text_delta' || type === 'citations_delta') return { kind: 'message', text: '', citations: [] };
  if (type === 'input_json_delta') return { kind: 'tool_call', call_id: '', name: '', streamed: '' };
  return { kind: 'reasoning', text: '', compaction: type === 'compaction_delta' || undefined };
}

function apply(body: Body, delta: KnownDelta): boolean {
  if (body.kind === 'message' && delta.type === 'text_delta') body.text += delta.text;
  else if (body.kind === 'message' && delta.type === 'citations_delta') body.citations.push(delta.citation);
  else if (body.kind === 'reasoning' && delta.type === 'thinking_delta') body.text += delta.thinking;
  else if (body.kind === 'reasoning' && delta.type === 'signature_delta') body.signature = delta.signature;
  else if (body.kind === 'tool_call' && delta.type === 'input_json_delta') body.streamed += delta.partial_json;
  else if (body.kind === 'reasoning' && body.compaction && delta.type === 'compaction_delta') {
    // Unlike the other deltas, this one holds the block's whole value.
    body.text = delta.content ?? body.text;
    body.encrypted = delta.encrypted_content ?? body.encrypted;
  } else return false;
  return true;
}

function contentOf(body: Body): Content[] {
  const { kind } = body;
  switch (kind) {
    case 'message':
      return [{ kind, data: { role: 'assistant', text: body.text, citations: citationsOf(body.citations) } }];
    case 'reasoning': {
      const { text, signature, encrypted, compaction } = body;
      return [{ kind, data: { text, signature: signature || undefined, encrypted, compaction } }];
    }
    case 'tool_call': {
      const { call_id, name, streamed, input } = body;
      const given = input ? exactJson(input) : '';
      const call: Content = { kind, data: { call_id, name, arguments: streamed || given } };
      return !streamed || given === '{}' || covers(streamed, given) ? [call] : [call, otherItem('replaced', input)];
    }
    case 'tool_result':
      return [{ kind, data: { call_id: body.call_id, text: body.text, is_error: body.is_error } }];
  }
}

/** One content block of a message. One of a new type has no body, and is all remainder. */
export class Block {
  private constructor(
    private readonly body: Body | undefined,
    private readonly remainder: Remainder,
    /** Whether the block's type is known, and its fields are not what that type has. */
    readonly isMalformed = false,
  ) {}

  static of(raw: z.output<typeof typed>): Block {
    const known = contentBlock.safeParse(raw).data ?? resultBlock.safeParse(raw).data;
    if (!known) return new Block(undefined, new Remainder(raw.type, raw), BLOCK_TYPES.has(raw.type));
    const rest = fieldsBeyond([...Object.keys(known), ...ATTRIBUTES])(raw);
    return new Block(
      'tool_use_id' in known ? resultBody(known) : contentBody(known),
      Remainder.ofFields(raw.type, rest),
    );
  }

  /** Stands in for a block whose start was lost. */
  static impliedBy({ raw, known }: Delta): Block {
    return new Block(known && bodyImpliedBy(known), new Remainder(raw.type));
  }

  /** Applies or keeps a delta. It returns false if that leaves a translated block without it, and so perhaps wrong. */
  extend({ raw, known }: Delta): boolean {
    if (this.body && known && apply(this.body, known)) {
      const rest = Object.keys(raw).length > 2 ? fieldsBeyond(Object.keys(known))(raw) : [];
      if (rest.length > 0) this.remainder.add(Object.fromEntries(rest));
      return true;
    }
    this.remainder.add(raw, TEXT_FIELDS.get(raw.type));
    return !this.body;
  }

  content(): Content[] {
    return [...(this.body ? contentOf(this.body) : []), ...this.remainder.content()];
  }
}
