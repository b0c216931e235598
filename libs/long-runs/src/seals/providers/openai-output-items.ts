import { z } from 'zod';
import { exactJson } from '#protocol';
import type { Content } from './dialect.js';
import {
  anyObject,
  citationsOf,
  inOrder,
  listOf,
  optional,
  optionalText,
  textOrJson,
  typed,
  typesOf,
} from './fields.js';
import { fieldsBeyond, otherItem, Remainder } from './other-items.js';

export interface Part {
  /** One of a new type is all remainder. */
  kind: 'text' | 'refusal' | 'other';
  text: string;
  annotations: Map<number, unknown>;
  remainder: Remainder;
}

/** One entry of a response's `output` in the Responses API, whole or still growing. */
export interface OutputItem {
  /** One of a new type is all remainder. */
  kind: 'message' | 'reasoning' | 'call' | 'result' | 'other';
  id?: string;
  content: Map<number, Part>;
  summary: Map<number, Part>;
  call_id: string;
  name: string;
  arguments: string;
  role?: string;
  encrypted?: string;
  compaction?: true;
  result?: { text: string; is_error?: boolean };
  remainder: Remainder;
  /** What a built-in tool streamed of its work. The finished item holds the outcome, so this goes when that comes. */
  previews?: Remainder;
  /** Streamed text that a later, whole form of it does not hold. */
  replaced: string[];
  /** Streamed parts of new types that the finished item does not have. */
  leftOut: Part[];
  /** Whether `arguments` is what the model wrote, and not the JSON of a built-in tool's fields. */
  isWritten: boolean;
  /** Whether its status says that it stopped, or has not ended yet. */
  isIncomplete?: boolean;
  /** Whether its type is known, and its fields are not what that type has. */
  isMalformed?: boolean;
}

export function newItem(kind: OutputItem['kind'], fields?: Partial<OutputItem>): OutputItem {
  const empty = { call_id: '', name: '', arguments: '', replaced: [], leftOut: [], isWritten: true };
  return { kind, content: new Map(), summary: new Map(), remainder: new Remainder(kind), ...empty, ...fields };
}

const numbered = <Value>(list: Value[] = []): Map<number, Value> => new Map(list.entries());

const knownPart = z.discriminatedUnion('type', [
  z.object({
    type: z.literal(['output_text', 'reasoning_text', 'summary_text', 'text']),
    text: z.string().default(''),
    annotations: optional(listOf(anyObject)),
  }),
  z.object({ type: z.literal('refusal'), refusal: z.string().default('') }),
]);

/** These say what an item or a part belongs to, or repeat it, and hold no content. */
const ATTRIBUTES = [
  'type',
  'id',
  'status',
  'phase',
  'agent',
  'caller',
  'created_by',
  'namespace',
  'server_label',
  'container_id',
  'execution',
  'format',
  'logprobs',
  'parsed',
  'parsed_arguments',
];

const remainderOf = (raw: z.output<typeof typed>, read: string[]): Remainder =>
  Remainder.ofFields(raw.type, fieldsBeyond([...ATTRIBUTES, ...read])(raw));

export const partSchema = typed.transform((raw): Part => {
  const part = knownPart.safeParse(raw).data;
  if (!part) return { kind: 'other', text: '', annotations: new Map(), remainder: new Remainder(raw.type, raw) };
  const remainder = remainderOf(raw, Object.keys(part));
  return part.type === 'refusal'
    ? { kind: 'refusal', text: part.refusal, annotations: new Map(), remainder }
    : { kind: 'text', text: part.text, annotations: numbered(part.annotations), remainder };
});

const parts = optional(listOf(partSchema)).transform(numbered);

const modelItem = z.discriminatedUnion('type', [
  z.object({ type: z.literal('message'), role: optionalText, content: parts }),
  z.object({ type: z.literal('reasoning'), summary: parts, content: parts, encrypted_content: optionalText }),
  z.object({ type: z.literal('compaction'), encrypted_content: z.string() }),
  z.object({ type: z.literal('function_call'), call_id: z.string(), name: z.string(), arguments: optionalText }),
  z.object({ type: z.literal('custom_tool_call'), call_id: z.string(), name: z.string(), input: optionalText }),
]);

const MODEL_TYPES = typesOf(modelItem);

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
function readBuiltIn(raw: z.output<typeof typed>): OutputItem | undefined {
  const item = builtInItem.safeParse(raw).data;
  if (!item) return undefined;
  const call_id = item.call_id ?? item.id ?? '';
  const resultField = RESULT_FIELDS.find((field) => raw[field] != null);
  const is_error = item.status === 'failed' || raw.error != null || undefined;
  const result = { text: resultField ? textOrJson(raw[resultField]) : '', is_error };
  const read = ['call_id', ...(resultField ? [resultField] : [])];
  if (item.type.endsWith('_output'))
    return newItem('result', { call_id, result, remainder: remainderOf(raw, [...read, 'name']) });

  const isMcp = item.type === 'mcp_call';
  const writtenField = item.type === 'code_interpreter_call' ? 'code' : 'arguments';
  const isWritten = isMcp || writtenField === 'code' || (item.type.endsWith('_call') && raw.arguments != null);
  const rest = Object.fromEntries(Object.entries(raw).filter(([field]) => !NOT_ARGUMENTS.has(field)));
  const inCall = isWritten ? [writtenField, ...(isMcp ? ['name'] : [])] : ['name', ...Object.keys(rest)];
  return newItem('call', {
    call_id,
    name: isMcp ? (item.name ?? '') : item.type.replace(/_call$/, ''),
    arguments: isWritten ? textOrJson(raw[writtenField] ?? '') : exactJson({ name: item.name, ...rest }),
    isWritten,
    result: resultField || is_error ? result : undefined,
    remainder: remainderOf(raw, [...read, ...inCall]),
  });
}

function readModelItem(item: z.output<typeof modelItem>): OutputItem {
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

export const itemSchema = typed.transform((raw): OutputItem => {
  const id = typeof raw.id === 'string' && raw.id ? raw.id : undefined;
  const known = modelItem.safeParse(raw).data;
  if (known) return { ...readModelItem(known), id, remainder: remainderOf(raw, Object.keys(known)) };
  const builtIn = readBuiltIn(raw);
  if (builtIn) return { ...builtIn, id, isIncomplete: (raw.status ?? 'completed') !== 'completed' };
  const remainder = new Remainder(raw.type, raw);
  return newItem('other', { id, name: raw.type, remainder, isMalformed: MODEL_TYPES.has(raw.type) });
});

export const partsOf = ({ summary, content }: OutputItem): Part[] => [...inOrder(summary), ...inOrder(content)];

function translatedOf(item: OutputItem): Content[] {
  const { role = 'assistant', call_id, name, result, encrypted, compaction } = item;
  const results: Content[] = result ? [{ kind: 'tool_result', data: { call_id, ...result } }] : [];
  switch (item.kind) {
    case 'message':
      // Each part becomes its own item, because an annotation's offsets count from the start of its part.
      return inOrder(item.content).flatMap(({ kind, text, annotations }): Content[] => {
        const citations = citationsOf(inOrder(annotations));
        const data = kind === 'refusal' ? { role, text: '', refusal: text, citations } : { role, text, citations };
        return kind === 'other' && !citations ? [] : [{ kind: 'message', data }];
      });
    case 'reasoning': {
      const paragraphs = partsOf(item).map(({ text }) => text);
      return [{ kind: 'reasoning', data: { text: paragraphs.filter(Boolean).join('\n\n'), encrypted, compaction } }];
    }
    case 'call':
      return [{ kind: 'tool_call', data: { call_id, name, arguments: item.arguments } }, ...results];
    case 'result':
      return results;
    case 'other':
      return [];
  }
}

export function contentOf(item: OutputItem): Content[] {
  const [replaced, ...alsoReplaced] = item.replaced;
  const remainders = [...partsOf(item), ...item.leftOut, item].map(({ remainder }) => remainder);
  return [
    ...translatedOf(item),
    ...remainders.flatMap((remainder) => remainder.content()),
    ...(item.previews?.content() ?? []),
    ...(replaced === undefined ? [] : [otherItem('replaced', replaced, alsoReplaced)]),
  ];
}
