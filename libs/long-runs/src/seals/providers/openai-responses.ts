import { z } from 'zod';
import type { Dialect, ProviderResponses } from './dialect.js';
import {
  anyObject,
  isRecord,
  listOf,
  optional,
  optionalText,
  position,
  providerError,
  textOrJson,
  tokenCount,
} from './fields.js';
import { finishPart, overrule } from './openai-final-output.js';
import { itemSchema, newItem, partSchema } from './openai-output-items.js';
import type { OutputItem, Part } from './openai-output-items.js';
import { Response, responseFor } from './openai-response-state.js';
import { fieldsBeyond, Remainder } from './other-items.js';

type Frame = Record<string, unknown>;
type Reader = (frame: Frame, responses: ProviderResponses) => boolean;

const sequenced = z.object({ sequence_number: optional(z.int().min(0)) });

const lifecycleFrame = sequenced.extend({
  response: z.object({
    id: optionalText,
    model: optionalText,
    output: optional(listOf(itemSchema)),
    error: optional(providerError),
    incomplete_details: optional(z.object({ reason: optionalText })),
    usage: optional(
      z.object({
        input_tokens: tokenCount,
        output_tokens: tokenCount,
        input_tokens_details: optional(z.object({ cached_tokens: tokenCount, cache_write_tokens: tokenCount })),
        output_tokens_details: optional(z.object({ reasoning_tokens: tokenCount })),
      }),
    ),
  }),
});

const itemFrame = sequenced.extend({ output_index: optional(position), item: itemSchema });

const pieceFrame = sequenced.extend({
  output_index: optional(position),
  item_id: optionalText,
  name: optionalText,
  content_index: position.default(0),
  summary_index: position.default(0),
  annotation_index: optional(position),
});
type Piece = z.output<typeof pieceFrame>;

function lifecycle(stage: 'created' | 'pending' | 'completed' | 'incomplete' | 'failed'): Reader {
  return (raw, responses) => {
    const frame = lifecycleFrame.safeParse(raw).data;
    if (!frame) return false;
    const { id, model, usage, error, incomplete_details, output = [] } = frame.response;
    const isEnd = stage !== 'created' && stage !== 'pending';
    const { latest } = responses;
    // A native `error` frame may be followed by the end of the response that it interrupted.
    const endsBroken = isEnd && latest instanceof Response && latest.error && !latest.ended;
    const isOther = ({ output, wasCreated, usage }: Response): boolean =>
      stage === 'created' && (output.size > 0 || (wasCreated && id !== usage.response_id));
    const response = endsBroken ? latest : responseFor(responses, frame.sequence_number, isOther);
    if (stage === 'created') Object.assign(response, { beganMidway: false, wasCreated: true });
    response.report({
      response_id: response.usage.response_id ?? id,
      model: model || undefined,
      input_tokens: usage?.input_tokens,
      output_tokens: usage?.output_tokens,
      cached_input_tokens: usage?.input_tokens_details?.cached_tokens,
      cache_write_tokens: usage?.input_tokens_details?.cache_write_tokens,
      reasoning_tokens: usage?.output_tokens_details?.reasoning_tokens,
    });
    const isWellFormed = !output.some(({ isMalformed }) => isMalformed);
    if (!isEnd) {
      if (output.length > 0) response.snapshot = output;
      return isWellFormed;
    }

    response.ended = true;
    response.report({ stop_reason: incomplete_details?.reason ?? stage });
    response.finish(output);
    const earlier = response.error;
    if (earlier && error && earlier.message !== error.message) responses.fail(error);
    else if (error) response.error = { ...error, details: error.details ?? earlier?.details };
    if (stage === 'failed') response.error ??= { message: 'The response failed.' };
    return isWellFormed;
  };
}

function wholeItem(stage: 'added' | 'done'): Reader {
  return (raw, responses) => {
    const frame = itemFrame.safeParse(raw).data;
    if (!frame) return false;
    const { item, output_index, sequence_number } = frame;
    const isOther = ({ output }: Response): boolean => stage === 'added' && output.has(output_index ?? -1);
    responseFor(responses, sequence_number, isOther).put(item, output_index, stage === 'done');
    return !item.isMalformed;
  };
}

/** Adds a frame to a remainder, without the fields that differ in every frame and would keep its text from being joined. */
function keepFrame(
  remainder: Remainder,
  { sequence_number: _sequence, obfuscation: _padding, item_id: _id, ...frame }: Frame,
): void {
  remainder.add(frame, textOrJson(frame.type).includes('audio') ? undefined : 'delta');
}

/** Returns a reader for native frames whose `field` changes an item of this kind, or of one of these. */
function piece<Value>(
  [kind, ...otherKinds]: [OutputItem['kind'], ...OutputItem['kind'][]],
  field: string,
  schema: z.ZodType<Value>,
  change: (item: OutputItem, value: Value, frame: Piece) => void,
): Reader {
  return (raw, responses) => {
    const frame = pieceFrame.safeParse(raw).data;
    const value = schema.safeParse(raw[field]).data;
    if (!frame || value === undefined) return false;
    const response = responseFor(responses, frame.sequence_number);
    const index = response.placeOf(frame.output_index, [frame.item_id], false);
    let item = response.output.get(index);
    if (!item) {
      // Some servers do not announce text. A call cannot do without its start, which holds its name.
      if (!responses.isWhole || kind === 'call') response.beganMidway = true;
      response.output.set(index, (item = newItem(kind, { call_id: frame.item_id ?? '' })));
    }
    const fits = item.kind === kind || otherKinds.includes(item.kind);
    if (fits) change(item, value, frame);
    else keepFrame(item.remainder, raw);
    return fits || item.kind === 'other';
  };
}

/** Text and a refusal never share a part, even if a server gives them one index. */
function partOf(item: OutputItem, list: 'content' | 'summary', frame: Piece, kind?: Part['kind']): Part {
  let index = frame[`${list}_index`];
  const held = item[list].get(index);
  if (kind && held && held.kind !== kind) index += kind === 'text' ? 0.25 : 0.5;
  const part = item[list].get(index) ?? {
    kind: kind ?? 'text',
    text: '',
    annotations: new Map(),
    remainder: new Remainder('output_text'),
  };
  item[list].set(index, part);
  return part;
}

/** Returns the readers for the native `.delta` and `.done` frames of a part's text. */
function streamedText(name: string, kind: OutputItem['kind'], list: 'content' | 'summary'): [string, Reader][] {
  const partKind = name === 'refusal' ? 'refusal' : 'text';
  const append = piece([kind], 'delta', z.string(), (item, text, frame) => {
    partOf(item, list, frame, partKind).text += text;
  });
  const replace = piece([kind], partKind, z.string(), (item, text, frame) => {
    const part = partOf(item, list, frame, partKind);
    part.text = overrule(item, part.text, text);
  });
  return [
    [`response.${name}.delta`, append],
    [`response.${name}.done`, replace],
  ];
}

/** Returns the readers for the native `.delta` and `.done` frames of a call's arguments. */
function streamedArguments(name: string, field: string): [string, Reader][] {
  const append = piece(['call'], 'delta', z.string(), (item, text) => {
    item.arguments += text;
  });
  const replace = piece(['call'], field, z.string(), (item, text, frame) => {
    item.arguments = overrule(item, item.isWritten ? item.arguments : '', text);
    item.name ||= frame.name ?? '';
  });
  return [
    [`response.${name}.delta`, append],
    [`response.${name}.done`, replace],
  ];
}

const wholePart = (kinds: Parameters<typeof piece>[0], list: 'content' | 'summary'): Reader =>
  piece(kinds, 'part', partSchema, (item, whole, frame) => {
    const part = partOf(item, list, frame, whole.kind);
    Object.assign(part, finishPart(part, whole), { text: overrule(item, part.text, whole.text) });
  });

const messagePart = wholePart(['message', 'reasoning'], 'content');
const reasoningPart = wholePart(['reasoning'], 'content');
const contentPart: Reader = (raw, responses) =>
  (isRecord(raw.part) && raw.part.type === 'reasoning_text' ? reasoningPart : messagePart)(raw, responses);

const annotation = piece(['message'], 'annotation', anyObject, (item, value, frame) => {
  const { annotations } = partOf(item, 'content', frame);
  annotations.set(frame.annotation_index ?? annotations.size, value);
});

/** An error's fields are either next to its `type` or in a nested `error` object. */
const failure: Reader = ({ type: _type, sequence_number: _sequence, ...fields }, responses) => {
  const error = providerError.safeParse(fields.error ?? fields).data;
  if (error) responses.fail(error);
  return error !== undefined;
};

const READERS = new Map<string, Reader>([
  ['response.created', lifecycle('created')],
  ['response.queued', lifecycle('pending')],
  ['response.in_progress', lifecycle('pending')],
  ['response.completed', lifecycle('completed')],
  ['response.incomplete', lifecycle('incomplete')],
  ['response.failed', lifecycle('failed')],
  ['response.output_item.added', wholeItem('added')],
  ['response.output_item.done', wholeItem('done')],
  ['response.content_part.added', contentPart],
  ['response.content_part.done', contentPart],
  ['response.reasoning_summary_part.added', wholePart(['reasoning'], 'summary')],
  ['response.reasoning_summary_part.done', wholePart(['reasoning'], 'summary')],
  ['response.output_text.annotation.added', annotation],
  ...streamedText('output_text', 'message', 'content'),
  ...streamedText('refusal', 'message', 'content'),
  ...streamedText('reasoning_text', 'reasoning', 'content'),
  ...streamedText('reasoning', 'reasoning', 'content'),
  ...streamedText('reasoning_summary_text', 'reasoning', 'summary'),
  ...streamedArguments('function_call_arguments', 'arguments'),
  ...streamedArguments('custom_tool_call_input', 'input'),
  ...streamedArguments('mcp_call_arguments', 'arguments'),
  ...streamedArguments('code_interpreter_call_code', 'code'),
  ['error', failure],
  ['keepalive', () => true],
  ['ping', () => true],
]);

/** What these stream of a built-in tool's work comes again in its finished item. */
const PREVIEW = /^response\.(\w+_call\.partial_image|(shell|apply_patch)_call_\w+\.(added|delta|done))$/;
const AUDIO = /^response\.audio\.(transcript\.)?(delta|done)$/;
const PROGRESS = /\.(in_progress|searching|interpreting|generating|compacting|completed|failed)$/;

const payloadOf = fieldsBeyond(['type', 'item_id', 'response_id', 'agent', 'obfuscation']);

/**
 * Keeps a frame that has no reader, with the item that it names. It returns false if the frame is of a new type and may
 * have changed something that was translated.
 */
function keepUnread(raw: Frame, type: string, responses: ProviderResponses): boolean {
  const { output_index, item_id } = pieceFrame.safeParse(raw).data ?? {};
  const namesItem = output_index !== undefined || item_id !== undefined;
  const response = responses.open(Response);
  const item = namesItem ? response?.output.get(response.placeOf(output_index, [item_id], false)) : undefined;
  const isPreview = PREVIEW.test(type);
  if (payloadOf(raw).length === 0 && item?.kind !== 'other')
    return isPreview || AUDIO.test(type) || (namesItem && PROGRESS.test(type));
  if (!item) responses.keep(type, raw);
  else keepFrame(isPreview ? (item.previews ??= new Remainder(item.name || item.kind)) : item.remainder, raw);
  return isPreview || AUDIO.test(type) || item?.kind === 'other';
}

/** A response that was not streamed is what the last frame of a stream holds. */
function readWhole(response: Frame, responses: ProviderResponses): boolean {
  const read = READERS.get(`response.${textOrJson(response.status)}`);
  if (!read || !lifecycleFrame.safeParse({ response }).success) return false;
  responses.begin(new Response());
  return read({ response }, responses);
}

/** Reads the native frames of OpenAI's Responses API. */
export const readOpenAiResponses: Dialect = (raw, responses) => {
  if (!isRecord(raw)) return false;
  const { type } = raw;
  if (typeof type !== 'string') return raw.object === 'response' && readWhole(raw, responses);
  const read = READERS.get(type);
  return read ? read(raw, responses) : type.startsWith('response.') && keepUnread(raw, type, responses);
};
