import { z } from 'zod';
import { exactJson } from '#protocol';
import type { Content } from './dialect.js';
import { anyObject, citationsOf, inOrder, listOf, optional, optionalText, textOrJson } from './fields.js';

export interface Part {
  text: string;
  isRefusal: boolean;
  annotations: Map<number, unknown>;
}

/** One entry of a response's `output` in the Responses API, whole or still growing. */
export interface OutputItem {
  kind: 'message' | 'reasoning' | 'call' | 'result';
  content: Map<number, Part>;
  summary: Map<number, Part>;
  call_id: string;
  name: string;
  arguments: string;
  role?: string;
  encrypted?: string;
  compaction?: true;
  result?: { text: string; is_error?: boolean };
}

export function newItem(kind: OutputItem['kind'], fields?: Partial<OutputItem>): OutputItem {
  return { kind, content: new Map(), summary: new Map(), call_id: '', name: '', arguments: '', ...fields };
}

const numbered = <Value>(list: Value[] = []): Map<number, Value> => new Map(list.entries());

export const partSchema = z
  .discriminatedUnion('type', [
    z.object({
      type: z.literal(['output_text', 'reasoning_text', 'summary_text', 'text']),
      text: z.string(),
      annotations: optional(listOf(anyObject)),
    }),
    z.object({ type: z.literal('refusal'), refusal: z.string() }),
  ])
  .transform((part): Part =>
    part.type === 'refusal'
      ? { text: part.refusal, isRefusal: true, annotations: new Map() }
      : { text: part.text, isRefusal: false, annotations: numbered(part.annotations) },
  );

const parts = optional(listOf(partSchema)).transform(numbered);

const modelItem = z.discriminatedUnion('type', [
  z.object({ type: z.literal('message'), role: optionalText, content: parts }),
  z.object({ type: z.literal('reasoning'), summary: parts, content: parts, encrypted_content: optionalText }),
  z.object({ type: z.literal('compaction'), encrypted_content: z.string() }),
  z.object({ type: z.literal('function_call'), call_id: z.string(), name: z.string(), arguments: optionalText }),
  z.object({ type: z.literal('custom_tool_call'), call_id: z.string(), name: z.string(), input: optionalText }),
]);

const builtInItem = z.object({
  type: z.string().regex(/(?<!^function|^custom_tool)_call$|_output$|^mcp_list_tools$|^mcp_approval_request$/),
  id: optionalText,
  call_id: optionalText,
  name: optionalText,
  status: optionalText,
});

/** The fields in which the built-in tools hold what they produced. */
const RESULT_FIELDS = ['error', 'output', 'outputs', 'result', 'results', 'tools'];
const NOT_ARGUMENTS = new Set([...Object.keys(builtInItem.shape), ...RESULT_FIELDS]);

/** OpenAI often adds built-in tools, so they are all read by the shape that they have in common. */
function readBuiltIn(raw: Record<string, unknown>): OutputItem | undefined {
  const item = builtInItem.safeParse(raw).data;
  if (!item) return undefined;
  const call_id = item.call_id ?? item.id ?? '';
  const produced = RESULT_FIELDS.map((field) => raw[field]).find((value) => value != null);
  const is_error = item.status === 'failed' || raw.error != null || undefined;
  const result = { text: produced === undefined ? '' : textOrJson(produced), is_error };
  if (item.type.endsWith('_output')) return newItem('result', { call_id, result });

  const written = item.type === 'code_interpreter_call' ? (raw.code ?? '') : raw.arguments;
  const rest = Object.fromEntries(Object.entries(raw).filter(([field]) => !NOT_ARGUMENTS.has(field)));
  const isWritten = item.type.endsWith('_call') && written != null;
  return newItem('call', {
    call_id,
    name: item.type === 'mcp_call' ? (item.name ?? '') : item.type.replace(/_call$/, ''),
    arguments: isWritten ? textOrJson(written) : exactJson({ name: item.name, ...rest }),
    result: produced !== undefined || is_error ? result : undefined,
  });
}

export function readItem(raw: Record<string, unknown>): OutputItem | undefined {
  const item = modelItem.safeParse(raw).data;
  if (!item) return readBuiltIn(raw);
  switch (item.type) {
    case 'message':
      return newItem('message', { role: item.role, content: item.content });
    case 'reasoning':
      return newItem('reasoning', { summary: item.summary, content: item.content, encrypted: item.encrypted_content });
    case 'compaction':
      return newItem('reasoning', { encrypted: item.encrypted_content, compaction: true });
    case 'function_call':
      return newItem('call', { call_id: item.call_id, name: item.name, arguments: item.arguments ?? '' });
    case 'custom_tool_call':
      return newItem('call', { call_id: item.call_id, name: item.name, arguments: item.input ?? '' });
  }
}

/** The finished item overrules what was streamed, but some servers leave its text out. */
export function finishItem(streamed: OutputItem | undefined, whole: OutputItem): OutputItem {
  if (streamed?.kind !== whole.kind) return whole;
  const hasText = whole.content.size + whole.summary.size > 0;
  return {
    ...whole,
    ...(!hasText && { content: streamed.content, summary: streamed.summary }),
    arguments: whole.arguments || streamed.arguments,
    encrypted: whole.encrypted ?? streamed.encrypted,
  };
}

/**
 * Joins a response's final output with what was streamed. Some servers leave items out of it, which shifts the others,
 * so items are paired by their order within their kind, and a streamed one that has no pair keeps its place.
 */
export function finishOutput(streamed: OutputItem[], final: OutputItem[]): OutputItem[] {
  const unpaired = new Map<OutputItem['kind'], number[]>();
  for (const [place, { kind }] of [...final.entries()].reverse()) {
    unpaired
      .set(kind, unpaired.get(kind) ?? [])
      .get(kind)
      ?.push(place);
  }
  const groups = [[], ...final.map((item) => [item])];
  let group = groups[0];
  for (const item of streamed) {
    const place = unpaired.get(item.kind)?.pop();
    const pair = place === undefined ? undefined : groups[place + 1];
    if (pair?.[0]) (group = pair)[0] = finishItem(item, pair[0]);
    else group?.push(item);
  }
  return groups.flat();
}

export function contentOf(item: OutputItem): Content[] {
  const { role = 'assistant', call_id, name, result, encrypted, compaction } = item;
  const results: Content[] = result ? [{ kind: 'tool_result', data: { call_id, ...result } }] : [];
  switch (item.kind) {
    case 'message':
      // Each part becomes its own item, because an annotation's offsets count from the start of its part.
      return inOrder(item.content).map(({ text, isRefusal, annotations }) => ({
        kind: 'message',
        data: isRefusal
          ? { role, text: '', refusal: text }
          : { role, text, citations: citationsOf(inOrder(annotations)) },
      }));
    case 'reasoning': {
      const paragraphs = [...inOrder(item.summary), ...inOrder(item.content)].map(({ text }) => text);
      return [{ kind: 'reasoning', data: { text: paragraphs.filter(Boolean).join('\n\n'), encrypted, compaction } }];
    }
    case 'call':
      return [{ kind: 'tool_call', data: { call_id, name, arguments: item.arguments } }, ...results];
    case 'result':
      return results;
  }
}
