import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { exactJson } from '#protocol';
import { Choice } from './chat-choice.js';
import { chatDelta, hasContent } from './chat-delta.js';
import { ModelResponse, type Content, type Dialect, type ProviderResponses } from './dialect.js';
import { byPosition, isRecord, listOf, optional, optionalText, position, providerError, tokenCount } from './fields.js';
import { fieldsBeyond, holdsContent, otherItem } from './other-items.js';

const usageSchema = optional(
  z.object({
    prompt_tokens: tokenCount,
    completion_tokens: tokenCount,
    prompt_tokens_details: optional(z.object({ cached_tokens: tokenCount, cache_write_tokens: tokenCount })),
    completion_tokens_details: optional(z.object({ reasoning_tokens: tokenCount })),
    // DeepSeek, Moonshot and SGLang, in that order, keep these details here.
    prompt_cache_hit_tokens: tokenCount,
    cached_tokens: tokenCount,
    reasoning_tokens: tokenCount,
  }),
);

const errorSchema = z
  .unknown()
  .optional()
  .transform((raw) => (raw ? providerError.safeParse(raw).data : undefined));

const choiceSchema = z.looseObject({
  index: optional(position).transform((index) => index ?? 0),
  delta: optional(chatDelta),
  finish_reason: optionalText,
  /** The whole answer, in a completion that was not streamed. Beside or after deltas it usually repeats them. */
  message: z.unknown().optional(),
  /** The older Completions API has this in place of a delta. */
  text: optionalText,
  usage: usageSchema,
  error: errorSchema,
});

const chunkSchema = z.object({
  id: optionalText,
  model: optionalText,
  choices: optional(listOf(choiceSchema)),
  usage: usageSchema,
  error: errorSchema,
  x_groq: optional(z.object({ usage: usageSchema, error: errorSchema })),
  // llama.cpp counts here, and leaves the cached tokens out of `prompt_n`.
  timings: optional(z.object({ prompt_n: tokenCount, cache_n: tokenCount, predicted_n: tokenCount })).catch(undefined),
  // Perplexity and xAI.
  search_results: optional(listOf(z.unknown())),
  citations: optional(listOf(z.unknown())),
});
type Chunk = z.output<typeof chunkSchema>;
type ChoiceNews = z.output<typeof choiceSchema>;

/** Azure gives its content filter's verdicts in these, even when all is well. The first chunk may hold nothing else. */
const FILTER_REPORTS = [
  'prompt_filter_results',
  'prompt_annotations',
  'content_filter_results',
  'content_filter_result',
];

const flaggedIn = (raw: Record<string, unknown>): [string, unknown][] =>
  FILTER_REPORTS.flatMap((name): [string, unknown][] =>
    raw[name] && /"(filtered|detected)":true|"error":\{/.test(exactJson(raw[name])) ? [[name, raw[name]]] : [],
  );

/** Beside what is read, these describe the request or pad the chunk, and hold nothing of the answer. */
const newChunkFields = fieldsBeyond([
  ...Object.keys(chunkSchema.shape),
  ...FILTER_REPORTS,
  'object',
  'created',
  'system_fingerprint',
  'service_tier',
  'obfuscation',
  'p',
  'provider',
  'request_id',
  'prompt_logprobs',
  'prompt_token_ids',
  'time_info',
  'amazon-bedrock-invocationMetrics',
]);
const newChoiceFields = fieldsBeyond([
  ...Object.keys(choiceSchema.shape),
  ...FILTER_REPORTS,
  'logprobs',
  'token_ids',
  'content_filter_offsets',
  'native_finish_reason',
  'stop_reason',
  'matched_stop',
]);

/** The record has only the first choice's finish reason, so it keeps a later one's if that says the answer is not whole. */
const CUT_SHORT = new Set<unknown>(['length', 'content_filter', 'error']);

function countsOf({ usage: plain, x_groq, choices = [], timings }: Chunk): ModelResponse['usage'] | undefined {
  const usage = [plain, x_groq?.usage, ...choices.map((choice) => choice.usage)].find(
    (each) => (each?.prompt_tokens ?? each?.completion_tokens) !== undefined,
  );
  if (usage) {
    return {
      input_tokens: usage.prompt_tokens,
      output_tokens: usage.completion_tokens,
      cached_input_tokens:
        usage.prompt_tokens_details?.cached_tokens ?? usage.prompt_cache_hit_tokens ?? usage.cached_tokens,
      cache_write_tokens: usage.prompt_tokens_details?.cache_write_tokens,
      reasoning_tokens: usage.completion_tokens_details?.reasoning_tokens ?? usage.reasoning_tokens,
    };
  }
  if (timings?.prompt_n === undefined) return undefined;
  const { prompt_n, cache_n, predicted_n } = timings;
  return { input_tokens: prompt_n + (cache_n ?? 0), output_tokens: predicted_n, cached_input_tokens: cache_n };
}

class Completion extends ModelResponse {
  private readonly choices = new Map<number, Choice>();
  /** The choices that have had content. */
  private readonly answered = new Set<number>();
  private lastId: string | undefined;
  /** Whether all chunks so far, at least two, had the same id. It is undefined until the second. */
  private keepsId: boolean | undefined;
  private lastChunkCounted = false;
  /** Whether this is an answer that was not streamed. */
  cameWhole = false;

  /** OpenAI's SDKs do not pass `[DONE]` on, so a completion also counts as ended once every choice has finished. */
  override get lacksEnd(): boolean {
    return this.isOpen && [...this.choices.values()].some(({ finishReason }) => !finishReason);
  }

  override get lacksStart(): boolean {
    const choices = [...this.choices.values()];
    return super.lacksStart || choices.length === 0 || choices.some((choice) => choice.hasNamelessCall);
  }

  override onDoneMarker(): void {
    this.ended = true;
  }

  /**
   * An id alone does not tell completions apart, as some servers use one for all, and others change it in mid-answer.
   * Another completion begins when a choice starts after its own end, or after the final counts. It also does when a steady id changes in a chunk that
   * names a role, or in one with content right after the token counts.
   */
  owns(id: string | undefined, choices: ChoiceNews[], hasCounts: boolean): boolean {
    const isCounted = this.choices.size > 0 && Boolean(this.usage.output_tokens);
    const isNewId = this.keepsId === true && Boolean(id) && id !== this.lastId;
    return !choices.some(({ index, delta, finish_reason }) => {
      const opens = Boolean(delta?.role) && (hasContent(delta) || !(finish_reason || hasCounts));
      const choice = this.choices.get(index);
      if (choice?.finishReason) return opens || hasContent(delta);
      if (!choice && isCounted && !this.lacksEnd) return true;
      return isNewId && (opens || (this.lastChunkCounted && hasContent(delta)));
    });
  }

  /** Returns whether it kept all that the chunk holds. */
  extend(chunk: Chunk, choices: ChoiceNews[], counts: ModelResponse['usage'] | undefined, isWhole: boolean): boolean {
    const { id, model } = chunk;
    let keptAll = true;
    for (const { index, delta: streamed, message, text, finish_reason } of choices) {
      const whole =
        message ?? ((streamed ? text : text !== undefined) ? { role: 'assistant', content: text } : undefined);
      const said = whole === undefined ? undefined : chatDelta.safeParse(whole).data;
      if (whole !== undefined && !said) keptAll = false;
      // Some servers never name a role, so its absence tells of a lost start only if frames may be lost.
      if (!this.choices.has(index) && !(streamed ?? said)?.role && !isWhole) this.beganMidway = true;
      const choice = this.choices.get(index) ?? new Choice();
      this.choices.set(index, choice);
      if (streamed) choice.extend(streamed);
      const isRecap = hasContent(streamed) || (message != null && this.answered.has(index));
      if (said && !isRecap) choice.extend(said);
      // Some servers put each piece in both fields.
      else if (said && !isDeepStrictEqual({ ...said, role: '' }, { ...streamed, role: '' }))
        choice.addRecap(whole, said);
      if (hasContent(streamed) || hasContent(said)) this.answered.add(index);
      choice.finishReason = finish_reason || choice.finishReason;
    }
    const first = this.choices.get(0);
    if (id && this.lastId) this.keepsId = this.keepsId !== false && id === this.lastId;
    this.lastId = id || this.lastId;
    this.lastChunkCounted = Boolean(counts?.output_tokens) && !this.usage.output_tokens;
    this.report({
      response_id: this.usage.response_id ?? (id || undefined),
      model: model || undefined,
      stop_reason: first?.finishReason,
      ...counts,
    });
    return keptAll;
  }

  /** Returns whether there is an answer that these sources can belong to. */
  cite(sources: unknown[]): boolean {
    this.choices.get(0)?.addSources(sources);
    return this.choices.has(0);
  }

  protected content(): Content[] {
    return byPosition(this.choices).flatMap(([index, choice]) => {
      const items = choice.content(`${this.usage.response_id ?? 'function'}-${index}`);
      if (index > 0 && CUT_SHORT.has(choice.finishReason)) items.push(otherItem('finish_reason', choice.finishReason));
      if (index > 0) for (const { data } of items) data.choice = index;
      return items;
    });
  }
}

/** Returns whether it kept all that the chunk's choices hold. */
function addAnswer(chunk: Chunk, counts: ModelResponse['usage'] | undefined, responses: ProviderResponses): boolean {
  // A content filter's reports have choices with neither content nor a finish reason.
  const choices =
    chunk.choices?.filter((each) => each.delta ?? each.message ?? (each.text || each.finish_reason)) ?? [];
  if (choices.length === 0 && !counts) return true;
  const open = responses.open(Completion);
  const isMessage = choices.some(({ delta, message }) => !delta && message);
  const isWholeAnswer = isMessage && (!open || open.cameWhole || chunk.id !== open.usage.response_id);
  const continues = open && !isWholeAnswer && open.owns(chunk.id, choices, counts !== undefined);
  const completion = continues ? open : responses.begin(new Completion());
  completion.cameWhole ||= isWholeAnswer && choices.every(({ finish_reason }) => finish_reason);
  return completion.extend(chunk, choices, counts, responses.isWhole);
}

/** Reads the native frames of OpenAI's Chat Completions API, and of servers that imitate it. */
export const readOpenAiChat: Dialect = (raw, responses) => {
  // Unlike the native frames of the Responses API, these have no `type`.
  if (!isRecord(raw) || raw.type !== undefined) return false;
  const chunk = chunkSchema.safeParse(raw).data;
  if (!chunk) return false;
  const { choices = [], search_results = [], citations = [] } = chunk;
  const [counts, newFields] = [countsOf(chunk), newChunkFields(raw)];
  const errors = [chunk.error, chunk.x_groq?.error, ...choices.map(({ error }) => error)].flatMap((each) => each ?? []);
  // Other formats have `usage` and `error` too, so a chunk with no `choices` is of this one only if it holds nothing new.
  const isReport =
    errors.length > 0 || counts || FILTER_REPORTS.some((name) => raw[name]) || (raw.usage && !holdsContent(raw.usage));
  const isChunk = chunk.choices !== undefined || (Boolean(isReport) && newFields.length === 0);
  const keptAll = isChunk && addAnswer(chunk, counts, responses);
  if (isChunk) {
    const sources = [...search_results, ...citations];
    const isCited = sources.length === 0 || responses.open(Completion)?.cite(sources);
    if (!isCited) responses.keepFields([['citations', sources]]);
    responses.keepFields([...newFields, ...choices.flatMap(newChoiceFields), ...[raw, ...choices].flatMap(flaggedIn)]);
  }
  for (const error of new Map(errors.map((each) => [exactJson(each), each])).values()) responses.fail(error);
  return keptAll;
};
