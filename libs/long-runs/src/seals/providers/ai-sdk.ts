import { z } from 'zod';
import { parseJson } from '../parse-json.js';
import { Step, type Part, type ToolResult } from './ai-sdk-step.js';
import { ModelResponse, type Content, type Dialect, type ProviderResponses } from './dialect.js';
import { anyObject, isRecord, listOf, optional, optionalText, textOrJson, tokenCount, typesOf } from './fields.js';
import { otherItem } from './other-items.js';

export const AI_SDK = 'ai-sdk';

const call = { toolCallId: z.string() };
const anything = z.unknown().optional();

const frameSchema = z.discriminatedUnion('type', [
  z.object({
    type: z.literal('request'),
    message: z.object({ role: z.string(), parts: listOf(anyObject) }),
    answered: optional(listOf(z.string())),
  }),
  z.object({ type: z.literal('piece'), text: z.string(), last: optional(z.boolean()) }),
  z.object({ type: z.literal(['start', 'finish', 'message-metadata', 'omitted']) }),
  z.object({ type: z.literal(['start-step', 'reset-step']) }),
  z.object({ type: z.literal('steering-message'), parts: listOf(anyObject) }),
  z.object({ type: z.literal(['text-start', 'reasoning-start']), id: z.string() }),
  z.object({ type: z.literal(['text-delta', 'reasoning-delta']), id: z.string(), delta: z.string() }),
  z.object({ type: z.literal('text-end'), id: optionalText, citations: optional(listOf(z.unknown())) }),
  z.object({ type: z.literal('reasoning-end') }),
  z.looseObject({ type: z.literal(['source-url', 'source-document']) }),
  z.object({ type: z.literal('tool-input-start'), ...call, toolName: z.string() }),
  z.object({ type: z.literal('tool-input-delta'), ...call, inputTextDelta: z.string() }),
  z.object({ type: z.literal('tool-input-available'), ...call, toolName: z.string(), input: anything }),
  z.object({
    type: z.literal('tool-input-error'),
    ...call,
    toolName: z.string(),
    input: anything,
    errorText: optionalText,
  }),
  z.object({ type: z.literal('tool-output-available'), ...call, output: anything, preliminary: optional(z.boolean()) }),
  z.object({ type: z.literal('tool-output-error'), ...call, errorText: z.string() }),
  z.object({ type: z.literal('tool-output-denied'), ...call }),
  z.object({
    type: z.literal('finish-step'),
    finishReason: optionalText,
    response: optional(z.object({ id: optionalText, modelId: optionalText })),
    usage: optional(
      z.object({
        inputTokens: tokenCount,
        outputTokens: tokenCount,
        inputTokenDetails: optional(z.object({ cacheReadTokens: tokenCount, cacheWriteTokens: tokenCount })),
        outputTokenDetails: optional(z.object({ reasoningTokens: tokenCount })),
      }),
    ),
  }),
  z.object({ type: z.literal('abort') }),
  z.object({ type: z.literal('error'), errorText: z.string() }),
]);

const KNOWN_TYPES = typesOf(frameSchema);

/** The SDK joins the words of a type with hyphens. The other formats have dots or underscores there, except in `ping`. */
const otherChunk = z.object({
  type: z
    .string()
    .regex(/^(data-.*|[a-z-]+)$/s)
    .refine((type) => type !== 'ping' && !KNOWN_TYPES.has(type)),
  transient: anything,
});

/** Each of these is whole in one chunk, and so can be kept in its place. */
const WHOLE_PARTS = /^(file|reasoning-file|custom|tool-approval-request|tool-approval-response|data-.*)$/s;

/** What no call of the model gave, such as the user's message, or the result of a tool that an earlier run called. */
class Aside extends ModelResponse {
  override ended = true;

  constructor(private readonly given: Content[]) {
    super();
  }

  protected content(): Content[] {
    return this.given;
  }

  protected override closingItems(): Content[] {
    return [];
  }
}

/** The pieces of a frame that was too large to store whole. Until the last has come, the record lacks that frame. */
class Pieces extends Aside {
  override beganMidway = true;
  readonly texts: string[] = [];
}

const unfinishedPieces = new WeakMap<ProviderResponses, Pieces>();

/** Reads the frame once its last piece has come. */
function readPiece(text: string, isLast: boolean, responses: ProviderResponses): boolean {
  const { latest } = responses;
  const pieces = unfinishedPieces.get(responses) ?? responses.begin(new Pieces([]));
  // The frame belongs to the step that was open before it.
  responses.latest = latest;
  unfinishedPieces.set(responses, pieces);
  pieces.texts.push(text);
  if (!isLast) return true;
  unfinishedPieces.delete(responses);
  pieces.beganMidway = false;
  const frame = parseJson(pieces.texts.splice(0).join(''));
  return isRecord(frame) && frame.type !== 'piece' && readAiSdk(frame, responses);
}

/** A step goes on after an error, until its `finish-step`. */
const openStep = ({ latest }: ProviderResponses): Step | undefined =>
  latest instanceof Step && !latest.ended ? latest : undefined;

function add(items: Content[], responses: ProviderResponses): void {
  const step = openStep(responses);
  if (step) for (const item of items) step.parts.push(item);
  else responses.begin(new Aside(items));
}

const kindOf = (type: string): Part['kind'] => (type.startsWith('text') ? 'message' : 'reasoning');

const resultOf = (call_id: string, text: string, is_error?: true): ToolResult => ({
  kind: 'tool_result',
  data: { call_id, text, is_error },
});

type MessagePart = Record<string, unknown>;

const isText = (part: MessagePart): part is { text: string } => part.type === 'text' && typeof part.text === 'string';

/** A message's text is one item, and each of its attachments and other parts follows it whole. */
function itemsOfMessage(role: string, parts: MessagePart[]): Content[] {
  const text = parts.flatMap((part) => (isText(part) ? part.text : [])).join('\n');
  const others = parts.filter((part) => !isText(part)).map((part) => otherItem(textOrJson(part.type ?? 'part'), part));
  return [{ kind: 'message', data: { role, text } }, ...others];
}

/** An answer that a run adds to is in the record of the run that began it, except for what the browser's tools gave since. */
function browserResults(parts: MessagePart[], answered: Set<unknown>): Content[] {
  const lastStep = parts.slice(parts.findLastIndex(({ type }) => type === 'step-start') + 1);
  return lastStep.flatMap(({ toolCallId: id, state, output, errorText }) => {
    if (typeof id !== 'string' || !answered.has(id)) return [];
    if (state === 'output-error') return resultOf(id, textOrJson(errorText ?? ''), true);
    return state === 'output-available' ? resultOf(id, textOrJson(output ?? null)) : [];
  });
}

/** Keeps a chunk that the record has no kind for. A transient one is by definition no part of the answer. */
function keepOther(raw: unknown, responses: ProviderResponses): boolean {
  const chunk = otherChunk.safeParse(raw).data;
  if (!chunk || chunk.transient === true) return chunk !== undefined;
  if (WHOLE_PARTS.test(chunk.type)) add([otherItem(chunk.type, raw)], responses);
  else responses.keep(chunk.type, raw);
  return true;
}

/** Reads the AI SDK's UI message stream, and what `@runfeed/client/ai` adds to it: the request, pieces and token counts. */
export const readAiSdk: Dialect = (raw, responses) => {
  const frame = frameSchema.safeParse(raw).data;
  if (!frame) return keepOther(raw, responses);
  const step = (): Step => openStep(responses) ?? responses.beginMidway(new Step());
  const addResult = (...given: Parameters<typeof resultOf>): void => {
    const open = openStep(responses);
    if (open) open.addResult(resultOf(...given));
    else responses.begin(new Aside([resultOf(...given)]));
  };
  switch (frame.type) {
    case 'request': {
      const { role, parts } = frame.message;
      add(
        role === 'assistant' ? browserResults(parts, new Set(frame.answered)) : itemsOfMessage(role, parts),
        responses,
      );
      break;
    }
    case 'piece':
      return readPiece(frame.text, frame.last === true, responses);
    case 'steering-message':
      add(itemsOfMessage('user', frame.parts), responses);
      break;
    case 'start-step':
      responses.begin(new Step());
      break;
    case 'reset-step':
      openStep(responses)?.reset();
      break;
    case 'text-start':
    case 'reasoning-start':
      step().start(kindOf(frame.type), frame.id);
      break;
    case 'text-delta':
    case 'reasoning-delta':
      step().extend(kindOf(frame.type), frame.id, frame.delta);
      break;
    case 'text-end':
      if (frame.citations?.length) step().cite(frame.id ?? '', frame.citations);
      break;
    case 'source-url':
    case 'source-document':
      step().sources.push(frame);
      break;
    case 'tool-input-start':
      step().start('tool_call', frame.toolCallId, frame.toolName);
      break;
    case 'tool-input-delta':
      step().extend('tool_call', frame.toolCallId, frame.inputTextDelta);
      break;
    case 'tool-input-available':
      step().completeCall(frame.toolCallId, frame.toolName, frame.input);
      break;
    case 'tool-input-error':
      step().completeCall(frame.toolCallId, frame.toolName, frame.input);
      addResult(frame.toolCallId, frame.errorText ?? '', true);
      step().invalidCalls.add(frame.toolCallId);
      break;
    case 'tool-output-available':
      if (!frame.preliminary) addResult(frame.toolCallId, textOrJson(frame.output));
      break;
    case 'tool-output-error':
      addResult(frame.toolCallId, frame.errorText, true);
      break;
    case 'tool-output-denied':
      addResult(frame.toolCallId, 'The call was not approved.', true);
      break;
    case 'finish-step': {
      const [finished, { usage, response }] = [step(), frame];
      finished.ended = true;
      finished.report({
        response_id: response?.id,
        model: response?.modelId,
        stop_reason: frame.finishReason,
        input_tokens: usage?.inputTokens,
        output_tokens: usage?.outputTokens,
        cached_input_tokens: usage?.inputTokenDetails?.cacheReadTokens,
        cache_write_tokens: usage?.inputTokenDetails?.cacheWriteTokens,
        reasoning_tokens: usage?.outputTokenDetails?.reasoningTokens,
      });
      break;
    }
    case 'abort': {
      const aborted = openStep(responses);
      aborted?.report({ stop_reason: 'abort' });
      if (aborted) aborted.ended = true;
      break;
    }
    case 'error': {
      const error: Content = { kind: 'error', data: { message: frame.errorText } };
      if (!openStep(responses)?.errors.push(error)) responses.begin(new Aside([error]));
      break;
    }
    default:
  }
  // The client says so if it could record a frame only in part, or not at all.
  return frame.type !== 'omitted' && !(isRecord(raw) && raw.incomplete === true);
};
