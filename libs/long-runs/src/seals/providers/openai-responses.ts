import { z } from 'zod';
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
} from './fields.js';
import { contentOf, finishItem, finishOutput, newItem, partSchema, readItem } from './openai-output-items.js';
import type { OutputItem, Part } from './openai-output-items.js';

type Reader = (frame: Record<string, unknown>, responses: ProviderResponses) => boolean;

class Response extends ModelResponse {
  output = new Map<number, OutputItem>();
  sequence = 0;
  wasCreated = false;
  private readonly indexById = new Map<unknown, number>();
  private lastIndex = 0;

  /** llama.cpp sends no `output_index`, and Copilot changes an item's id in every frame, so either may have to do. */
  placeOf(index: number | undefined, ids: unknown[], isNew: boolean): number {
    const known = ids.map((id) => this.indexById.get(id)).find((each) => each !== undefined);
    this.lastIndex = index ?? (isNew ? this.output.size : (known ?? this.lastIndex));
    if (isNew) for (const id of ids) if (id) this.indexById.set(id, this.lastIndex);
    return this.lastIndex;
  }

  protected content(): Content[] {
    return inOrder(this.output).flatMap(contentOf);
  }
}

const sequenced = z.object({ sequence_number: optional(z.int().min(0)) });

const lifecycleFrame = sequenced.extend({
  response: z.object({
    id: optionalText,
    model: optionalText,
    output: optional(listOf(anyObject)),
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

const itemFrame = sequenced.extend({ output_index: optional(position), item: anyObject });

const pieceFrame = sequenced.extend({
  output_index: optional(position),
  item_id: optionalText,
  name: optionalText,
  content_index: position.default(0),
  summary_index: position.default(0),
  annotation_index: optional(position),
});
type Piece = z.output<typeof pieceFrame>;

/** If the sequence numbers start again, frames between two responses were lost. Ids prove nothing, as they may change. */
function responseFor(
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
    if (!isEnd) return true;

    response.ended = true;
    response.report({ stop_reason: incomplete_details?.reason ?? stage });
    response.error = error ?? response.error;
    if (stage === 'failed') response.error ??= { message: 'The response failed.' };
    const items = output.flatMap((item) => readItem(item) ?? []);
    response.output = new Map(finishOutput(inOrder(response.output), items).entries());
    return items.length === output.length;
  };
}

function wholeItem(stage: 'added' | 'done'): Reader {
  return (raw, responses) => {
    const frame = itemFrame.safeParse(raw).data;
    const item = frame && readItem(frame.item);
    if (!item) return false;
    const { output_index, sequence_number } = frame;
    const isOther = ({ output }: Response): boolean => stage === 'added' && output.has(output_index ?? -1);
    const response = responseFor(responses, sequence_number, isOther);
    const index = response.placeOf(output_index, [frame.item.id, frame.item.call_id], stage === 'added');
    response.output.set(index, finishItem(response.output.get(index), item));
    return true;
  };
}

/** Returns a reader for native frames whose `field` changes an item of this kind. */
function piece<Value>(
  kind: OutputItem['kind'],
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
    if (item.kind !== kind) return false;
    change(item, value, frame);
    return true;
  };
}

function partOf(item: OutputItem, list: 'content' | 'summary', frame: Piece, isRefusal = false): Part {
  const index = frame[`${list}_index`];
  const part = item[list].get(index) ?? { text: '', isRefusal, annotations: new Map() };
  item[list].set(index, part);
  return part;
}

/** Returns the readers for the native `.delta` and `.done` frames of a part's text. */
function streamedText(name: string, kind: OutputItem['kind'], list: 'content' | 'summary'): [string, Reader][] {
  const isRefusal = name === 'refusal';
  const append = piece(kind, 'delta', z.string(), (item, text, frame) => {
    partOf(item, list, frame, isRefusal).text += text;
  });
  const replace = piece(kind, isRefusal ? 'refusal' : 'text', z.string(), (item, text, frame) => {
    partOf(item, list, frame, isRefusal).text = text;
  });
  return [
    [`response.${name}.delta`, append],
    [`response.${name}.done`, replace],
  ];
}

/** Returns the readers for the native `.delta` and `.done` frames of a call's arguments. */
function streamedArguments(name: string, field: string): [string, Reader][] {
  const append = piece('call', 'delta', z.string(), (item, text) => {
    item.arguments += text;
  });
  const replace = piece('call', field, z.string(), (item, text, frame) => {
    item.arguments = text;
    item.name ||= frame.name ?? '';
  });
  return [
    [`response.${name}.delta`, append],
    [`response.${name}.done`, replace],
  ];
}

const wholePart = (kind: OutputItem['kind'], list: 'content' | 'summary'): Reader =>
  piece(kind, 'part', partSchema, (item, part, frame) => item[list].set(frame[`${list}_index`], part));

const [messagePart, reasoningPart] = [wholePart('message', 'content'), wholePart('reasoning', 'content')];
const contentPart: Reader = (raw, responses) =>
  (isRecord(raw.part) && raw.part.type === 'reasoning_text' ? reasoningPart : messagePart)(raw, responses);

const annotation = piece('message', 'annotation', anyObject, (item, value, frame) => {
  const { annotations } = partOf(item, 'content', frame);
  annotations.set(frame.annotation_index ?? annotations.size, value);
});

/** An error's fields are either next to its `type` or in a nested `error` object. */
const failure: Reader = (raw, responses) => {
  const error = providerError.safeParse(raw.error ?? { message: raw.message, code: raw.code }).data;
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
  ['response.reasoning_summary_part.added', wholePart('reasoning', 'summary')],
  ['response.reasoning_summary_part.done', wholePart('reasoning', 'summary')],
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

/** Progress reports of built-in tools are ignored, because the finished item supersedes them. */
const TOOL_PROGRESS =
  /^response\.((\w+_call|mcp_list_tools)\.(in_progress|searching|interpreting|generating|partial_image|completed|failed)|(shell|apply_patch)_call_\w+\.(added|delta|done))$/;

/** Reads the native frames of OpenAI's Responses API. */
export const readOpenAiResponses: Dialect = (raw, responses) => {
  if (!isRecord(raw) || typeof raw.type !== 'string') return false;
  return READERS.get(raw.type)?.(raw, responses) ?? TOOL_PROGRESS.test(raw.type);
};
