import { z } from 'zod';
import { Choice } from './chat-choice.js';
import { chatDelta, hasContent } from './chat-delta.js';
import { ModelResponse, type Content, type Dialect } from './dialect.js';
import { byPosition, isRecord, listOf, optional, optionalText, position, providerError, tokenCount } from './fields.js';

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

const errorSchema = optional(z.union([providerError, z.string().transform((message) => ({ message }))]));

const choiceSchema = z.object({
  index: optional(position).transform((index) => index ?? 0),
  delta: optional(chatDelta),
  finish_reason: optionalText,
  /** The whole answer, in a completion that was not streamed. Beside a delta it only repeats the deltas. */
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
    const { id, model, search_results, citations } = chunk;
    let keptAll = true;
    for (const { index, delta: streamed, message, text, finish_reason } of choices) {
      const whole = message ?? (text === undefined ? undefined : { role: 'assistant', content: text });
      const isRecap = message != null && this.answered.has(index);
      const delta = streamed ?? (whole === undefined || isRecap ? undefined : chatDelta.safeParse(whole).data);
      if (delta ? delta.dropsContent : whole !== undefined && !isRecap) keptAll = false;
      // Some servers never name a role, so its absence tells of a lost start only if frames may be lost.
      if (!this.choices.has(index) && !delta?.role && !isWhole) this.beganMidway = true;
      const choice = this.choices.get(index) ?? new Choice();
      this.choices.set(index, choice);
      if (delta) choice.extend(delta);
      if (hasContent(delta)) this.answered.add(index);
      choice.finishReason = finish_reason || choice.finishReason;
    }
    const first = this.choices.get(0);
    if (first) first.sources = search_results ?? citations ?? first.sources;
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

  protected content(): Content[] {
    return byPosition(this.choices).flatMap(([index, choice]) => {
      const items = choice.content(`${this.usage.response_id ?? 'function'}-${index}`);
      if (index > 0) for (const { data } of items) data.choice = index;
      return items;
    });
  }
}

/** Reads the native frames of OpenAI's Chat Completions API, and of servers that imitate it. */
export const readOpenAiChat: Dialect = (raw, responses) => {
  // Unlike the native frames of the Responses API, these have no `type`.
  const chunk = isRecord(raw) && raw.type === undefined ? chunkSchema.safeParse(raw).data : undefined;
  if (!chunk) return false;
  const counts = countsOf(chunk);
  // A content filter's reports have choices with neither content nor a finish reason.
  const choices =
    chunk.choices?.filter((each) => each.delta ?? each.message ?? (each.text || each.finish_reason)) ?? [];
  let keptAll = true;
  if (choices.length > 0 || counts) {
    const open = responses.open(Completion);
    const isWholeAnswer =
      choices.some(({ delta, message }) => !delta && message) && chunk.id !== open?.usage.response_id;
    const continues = open && !isWholeAnswer && open.owns(chunk.id, choices, counts !== undefined);
    keptAll = (continues ? open : responses.begin(new Completion())).extend(chunk, choices, counts, responses.isWhole);
  }
  const error = chunk.error ?? chunk.x_groq?.error ?? chunk.choices?.find((choice) => choice.error)?.error;
  if (error) responses.fail(error);
  return keptAll && Boolean(chunk.choices ?? chunk.usage ?? counts ?? error);
};
