// "OpenAI-compatible" servers put the same things in different fields. This reads all their spellings into one shape.
import { z } from 'zod';
import { anyObject, isRecord, listOf, optional, optionalText, position, textOrJson } from './fields.js';
import { fieldsBeyond } from './other-items.js';

export interface CallPiece {
  index?: number;
  id?: string;
  name?: string;
  arguments?: string;
}

/** What one chunk adds to one choice. */
export interface ChatDelta {
  role?: string;
  text: string;
  refusal: string;
  reasoning: string;
  signatures: string[];
  encrypted: string[];
  annotations: unknown[];
  calls: CallPiece[];
  legacyCall?: CallPiece;
  /** The tools that the server ran by itself. A later report with the same index replaces an earlier one. */
  serverCalls: z.output<typeof serverCall>[];
  /** The fields, parts and calls that the record has no kind for, each with its name or type. */
  others: [string, unknown][];
}

/** Some servers send a call's arguments as an object, where OpenAI sends its JSON text. */
const callArguments = optional(z.union([z.string(), anyObject.transform(textOrJson)]));
const functionDelta = z.object({ name: optionalText, arguments: callArguments });

const signed = optional(z.object({ thought_signature: optionalText }));
const geminiExtra = optional(z.object({ google: signed, vertex: signed })).transform(
  (extra) => (extra?.google ?? extra?.vertex)?.thought_signature,
);

const callDelta = z.looseObject({
  type: optionalText,
  index: optional(position),
  id: optionalText,
  function: optional(functionDelta),
  custom: optional(z.object({ name: optionalText, input: optionalText })),
  extra_content: geminiExtra,
});

const serverCall = z.object({
  index: position,
  type: z.string(),
  name: optionalText,
  arguments: callArguments,
  output: optionalText,
  search_results: z.unknown().optional(),
});

const parts = optional(listOf(anyObject));
const textOrParts = optional(z.union([z.string(), listOf(anyObject)]));

const deltaSchema = z.object({
  role: optionalText,
  content: textOrParts,
  refusal: optionalText,
  annotations: parts,
  tool_calls: optional(listOf(callDelta)),
  function_call: optional(functionDelta),
  audio: optional(z.looseObject({ transcript: optionalText, data: optionalText })),
  // DeepSeek, vLLM and llama.cpp use the first, and OpenRouter, Groq and Ollama the second.
  reasoning_content: optionalText,
  reasoning: optionalText,
  // OpenRouter and LiteLLM.
  reasoning_details: parts,
  thinking_blocks: parts,
  // Copilot.
  reasoning_text: optionalText,
  reasoning_opaque: optionalText,
  cot_summary: optionalText,
  thinking: optionalText,
  signature: optionalText,
  // Gemini.
  extra_content: geminiExtra,
  // Groq.
  executed_tools: optional(listOf(serverCall)),
  // Snowflake, which repeats `content` as `text` and as `content_list`.
  type: optionalText,
  text: optionalText,
  content_list: parts,
  tool_use_id: optionalText,
  name: optionalText,
  input: callArguments,
});

/** These fields hold no content. */
const ATTRIBUTES = ['channel', 'cot_id', 'obfuscation', 'padding', 'token_ids', 'parsed'];
const newDeltaFields = fieldsBeyond([...Object.keys(deltaSchema.shape), ...ATTRIBUTES, 'provider_specific_fields']);
const newCallFields = fieldsBeyond(Object.keys(callDelta.shape));
const newAudioFields = fieldsBeyond(['id', 'transcript']);

const thought = optional(z.union([z.string(), listOf(z.object({ text: z.string(), signature: optionalText }))]));

const partSchema = z.object({
  type: z.string(),
  text: optionalText,
  refusal: optionalText,
  thinking: thought,
  summary: thought,
  signature: optionalText,
  data: optionalText,
});

const newPartFields = fieldsBeyond([...Object.keys(partSchema.shape), 'id', 'format']);

/** Adds one typed part, such as Mistral's content and OpenRouter's reasoning details are made of. */
function addPart(delta: ChatDelta, raw: Record<string, unknown>): void {
  const { type, text = '', refusal = '', thinking, summary, signature, data } = partSchema.safeParse(raw).data ?? {};
  if (type === 'reference') return void delta.annotations.push(raw);
  if (type === 'text' || type === 'output_text') delta.text += text;
  else if (type === 'refusal') delta.refusal += refusal;
  else if (type === 'reasoning.encrypted' || type === 'redacted_thinking') delta.encrypted.push(data ?? '');
  else if (type === 'thinking' || type === 'reasoning' || type === 'reasoning.text' || type === 'reasoning.summary') {
    const pieces = thinking ?? summary ?? text;
    for (const piece of typeof pieces === 'string' ? [{ text: pieces, signature: '' }] : pieces) {
      delta.reasoning += piece.text;
      delta.signatures.push(piece.signature ?? '');
    }
    delta.signatures.push(signature ?? '');
  } else return void delta.others.push([typeof raw.type === 'string' ? raw.type : 'content', raw]);
  for (const field of newPartFields(raw)) delta.others.push(field);
}

/** A call of a new type has neither `function` nor `custom`, and holds its content under a name of its own. */
function addCall(delta: ChatDelta, call: z.output<typeof callDelta>): void {
  const { type = 'tool_call', index, id, function: plain, custom, extra_content = '' } = call;
  const isNew = newCallFields(call).length > 0;
  delta.signatures.push(extra_content);
  if (isNew) delta.others.push([type, call]);
  if (isNew && !plain && !custom) return;
  delta.calls.push({ index, id, name: plain?.name ?? custom?.name, arguments: plain?.arguments ?? custom?.input });
}

/** A server that fills several fields for one purpose puts the same text in each. Any that differs is kept beside the first. */
function firstOf(delta: ChatDelta, fields: Record<string, string | undefined>): string {
  let first = '';
  for (const [name, text] of Object.entries(fields)) {
    first ||= text ?? '';
    if (text && text !== first) delta.others.push([name, text]);
  }
  return first;
}

export const chatDelta = anyObject.transform((raw, context): ChatDelta => {
  const given = deltaSchema.safeParse(raw).data;
  if (!given) {
    context.addIssue('Holds a malformed field.');
    return z.NEVER;
  }
  const { content, audio, content_list = [], reasoning_details = [], thinking_blocks = [] } = given;
  // LiteLLM repeats here what it has mapped to other fields, beside what it has not.
  const specific = isRecord(raw.provider_specific_fields) ? newDeltaFields(raw.provider_specific_fields) : [];
  const delta: ChatDelta = {
    role: given.role || undefined,
    text: '',
    refusal: given.refusal ?? '',
    reasoning: '',
    signatures: [given.signature ?? '', given.extra_content ?? ''],
    encrypted: [given.reasoning_opaque ?? ''],
    annotations: given.annotations ?? [],
    calls: [],
    legacyCall: given.function_call,
    serverCalls: given.executed_tools ?? [],
    others: [...newDeltaFields(raw), ...specific],
  };
  for (const call of given.tool_calls ?? []) addCall(delta, call);
  if (given.type === 'tool_use') delta.calls.push({ id: given.tool_use_id, name: given.name, arguments: given.input });
  else if (given.input) delta.others.push(['input', given.input]);
  if (audio && newAudioFields(audio).length > 0) delta.others.push(['audio', audio]);

  for (const part of Array.isArray(content) ? content : []) addPart(delta, part);
  const said = typeof content === 'string' ? content : delta.text;
  delta.text = '';
  for (const part of content_list) if (part.type !== 'tool_use' || given.type !== 'tool_use') addPart(delta, part);
  delta.text = firstOf(delta, { said, text: given.text, transcript: audio?.transcript, content_list: delta.text });

  const inParts = delta.reasoning;
  const [detailed, inBlocks] = [reasoning_details, thinking_blocks].map((list) => {
    delta.reasoning = '';
    for (const part of list) addPart(delta, part);
    return delta.reasoning;
  });
  const { reasoning_content, reasoning, reasoning_text, cot_summary, thinking } = given;
  const plain = { reasoning_content, reasoning, reasoning_text, cot_summary, thinking };
  delta.reasoning = firstOf(delta, {
    ...plain,
    content: inParts,
    reasoning_details: detailed,
    thinking_blocks: inBlocks,
  });
  return delta;
});

export const hasContent = (delta: ChatDelta | undefined): boolean =>
  Boolean(delta && (delta.text || delta.refusal || delta.reasoning || delta.calls.length > 0 || delta.legacyCall));
