import { z } from 'zod';
import { ModelResponse, type Content, type Dialect, type ProviderResponses } from './dialect.js';
import { anyObject, citationsOf, listOf, optional, optionalText, textOrJson, tokenCount } from './fields.js';

export const AI_SDK = 'ai-sdk';

const call = { toolCallId: z.string() };
const anything = z.unknown().optional();

const frameSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('request'), message: z.object({ role: z.string(), parts: listOf(anyObject) }) }),
  z.object({ type: z.literal(['start', 'finish', 'message-metadata', 'tool-approval-request']) }),
  z.object({ type: z.literal('start-step') }),
  z.object({ type: z.literal(['text-start', 'reasoning-start']), id: z.string() }),
  z.object({ type: z.literal(['text-delta', 'reasoning-delta']), id: z.string(), delta: z.string() }),
  z.object({ type: z.literal(['text-end', 'reasoning-end']) }),
  z.looseObject({ type: z.literal(['source-url', 'source-document']) }),
  z.object({ type: z.literal('tool-input-start'), ...call, toolName: z.string() }),
  z.object({ type: z.literal('tool-input-delta'), ...call, inputTextDelta: z.string() }),
  z.object({ type: z.literal('tool-input-available'), ...call, toolName: z.string(), input: anything }),
  z.object({ type: z.literal('tool-input-error'), ...call, toolName: z.string(), input: anything }),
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

const dataPart = z.object({ type: z.string().startsWith('data-') });

type Part = Extract<Content, { kind: 'message' | 'reasoning' | 'tool_call' }>;

/** One call of the model, with the results of the tools that it called. */
class Step extends ModelResponse {
  readonly results: Content[] = [];
  readonly sources: unknown[] = [];
  private readonly parts: Part[] = [];
  private readonly partsById = new Map<string, Part>();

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

  /** The SDK does not say which text a source belongs to, so all go to the step's last. */
  protected content(): Content[] {
    const cited = this.parts.findLast((part) => part.kind === 'message');
    if (cited) cited.data.citations = citationsOf(this.sources);
    return this.parts;
  }

  protected override closingItems(): Content[] {
    return [...super.closingItems(), ...this.results];
  }
}

/** What no call of the model gave: the user's message, or the result of a tool that an earlier run asked to approve. */
class Aside extends ModelResponse {
  override ended = true;

  constructor(private readonly item: Content) {
    super();
  }

  protected content(): Content[] {
    return [this.item];
  }

  protected override closingItems(): Content[] {
    return [];
  }
}

/** A step goes on after an error, until its `finish-step`. */
const openStep = ({ latest }: ProviderResponses): Step | undefined =>
  latest instanceof Step && !latest.ended ? latest : undefined;

const kindOf = (type: string): Part['kind'] => (type.startsWith('text') ? 'message' : 'reasoning');

/** Reads the AI SDK's UI message stream, and the `request` and token counts that `runfeed/ai` adds to it. */
export const readAiSdk: Dialect = (raw, responses) => {
  const frame = frameSchema.safeParse(raw).data;
  if (!frame) return dataPart.safeParse(raw).success;
  const step = (): Step => openStep(responses) ?? responses.beginMidway(new Step());
  const addResult = (call_id: string, text: string, is_error?: true): void => {
    const result: Content = { kind: 'tool_result', data: { call_id, text, is_error } };
    if (!openStep(responses)?.results.push(result)) responses.begin(new Aside(result));
  };
  switch (frame.type) {
    case 'request': {
      const { role, parts } = frame.message;
      const texts = parts.flatMap(({ type, text }) => (type === 'text' && typeof text === 'string' ? text : []));
      // An answer that this run adds to is in the record of the run that began it.
      if (role !== 'assistant') responses.begin(new Aside({ kind: 'message', data: { role, text: texts.join('\n') } }));
      break;
    }
    case 'start-step':
      responses.begin(new Step());
      break;
    case 'text-start':
    case 'reasoning-start':
      step().start(kindOf(frame.type), frame.id);
      break;
    case 'text-delta':
    case 'reasoning-delta':
      step().extend(kindOf(frame.type), frame.id, frame.delta);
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
    case 'tool-input-error':
      step().completeCall(frame.toolCallId, frame.toolName, frame.input);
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
    case 'error':
      responses.fail({ message: frame.errorText });
      break;
    default:
  }
  return true;
};
