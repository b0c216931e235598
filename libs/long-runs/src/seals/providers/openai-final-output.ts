// The Responses API sends all that it streams once more, whole. The whole form overrules, but never takes content away.
import { covers } from '../repeated-text.js';
import { contentOf, partsOf, type OutputItem, type Part } from './openai-output-items.js';

/** Returns the whole text, unless it is empty. The item keeps any streamed text that the whole lacks. */
export function overrule(item: OutputItem, streamed: string, whole: string): string {
  if (whole && !covers(whole, streamed)) item.replaced.push(streamed);
  return whole || streamed;
}

/** Some servers leave the annotations out of the finished part. */
export function finishPart(streamed: Part | undefined, whole: Part): Part {
  if (streamed?.kind !== whole.kind) return whole;
  return {
    ...whole,
    annotations: whole.annotations.size > 0 ? whole.annotations : streamed.annotations,
    remainder: streamed.remainder.update(whole.remainder),
  };
}

/** Only items of one sort can be forms of the same item. */
export const sortOf = ({ kind, name }: OutputItem): string => (kind === 'other' ? `other ${name}` : kind);

const textOf = (parts: Part[]): string => parts.map(({ text }) => text).join('');
const isOther = ({ kind }: Part): boolean => kind === 'other';

function finishParts(streamed: OutputItem, whole: OutputItem): Pick<OutputItem, 'content' | 'summary'> {
  const parts = partsOf(whole);
  const [text, hasOther] = [textOf(parts), parts.some(isOther)];
  if (!text && !hasOther) return streamed.content.size + streamed.summary.size > 0 ? streamed : whole;
  const streamedParts = partsOf(streamed);
  if (!covers(text, textOf(streamedParts))) streamed.replaced.push(textOf(streamedParts));
  if (!hasOther) for (const part of streamedParts.filter(isOther)) streamed.leftOut.push(part);
  for (const [index, part] of whole.content) whole.content.set(index, finishPart(streamed.content.get(index), part));
  return whole;
}

/** Both must be of one sort. Some servers leave an item's text out of its finished form. */
export function finishItem(streamed: OutputItem, whole: OutputItem): OutputItem {
  const { content, summary } = finishParts(streamed, whole);
  return {
    ...whole,
    content,
    summary,
    arguments: overrule(streamed, streamed.isWritten ? streamed.arguments : '', whole.arguments),
    encrypted: whole.encrypted ?? streamed.encrypted,
    result: whole.result?.text
      ? whole.result
      : streamed.result
        ? { ...whole.result, ...streamed.result }
        : whole.result,
    remainder: streamed.remainder.update(whole.remainder),
    previews: whole.isIncomplete ? streamed.previews : undefined,
    replaced: streamed.replaced,
    leftOut: streamed.leftOut,
  };
}

function groupBy(items: OutputItem[], keyOf: (item: OutputItem) => string | undefined): Map<string, OutputItem[]> {
  const groups = new Map<string, OutputItem[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (key === undefined) continue;
    const group = groups.get(key) ?? [];
    groups.set(key, group);
    group.push(item);
  }
  return groups;
}

/** Some servers change every id, so an item is known by its id, or else by its content, or else by its place within its sort. */
const PAIRING_KEYS = [
  (item: OutputItem) => item.id && `${sortOf(item)} ${item.id}`,
  (item: OutputItem) => JSON.stringify([sortOf(item), contentOf(item)]),
  sortOf,
];

/** Maps streamed items to their final forms. A key pairs items in order, and only if both sides have as many with it. */
function pairUp(streamed: OutputItem[], final: OutputItem[]): Map<OutputItem, OutputItem> {
  const pairs = new Map<OutputItem, OutputItem>();
  for (const keyOf of PAIRING_KEYS) {
    const taken = new Set(pairs.values());
    const wholes = groupBy(
      final.filter((item) => !taken.has(item)),
      keyOf,
    );
    for (const [key, items] of groupBy(
      streamed.filter((item) => !pairs.has(item)),
      keyOf,
    )) {
      const group = wholes.get(key);
      if (group?.length === items.length) items.forEach((item, place) => pairs.set(item, group[place] as OutputItem));
    }
  }
  return pairs;
}

/** Joins a response's final output with what was streamed. A streamed item that the server left out keeps its place. */
export function finishOutput(streamed: OutputItem[], final: OutputItem[]): OutputItem[] {
  const pairs = pairUp(streamed, final);
  const first: OutputItem[] = [];
  const groups = new Map(final.map((item) => [item, [item]]));
  let group = first;
  for (const item of streamed) {
    const whole = pairs.get(item);
    if (whole) groups.set(whole, (group = [finishItem(item, whole)]));
    else group.push(item);
  }
  return [first, ...groups.values()].flat();
}
