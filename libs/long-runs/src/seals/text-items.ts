// Deltas usually repeat what the native frames hold. Whatever they say beyond that belongs in the record too.
import type { Queryable } from '#postgres';
import { DEFAULT_TEXT_CHANNEL, type CanonicalEnvelope, type CanonicalItem } from '#protocol';
import { decodePieces } from '../text/run-texts.js';
import { TextOrder } from '../text/text-order.js';
import { cutEnds, holdsInOrder, withoutSpace } from './repeated-text.js';
import type { Translation } from './translate.js';

const REASONING_CHANNELS = ['reasoning', 'thinking'];

/** What is left of one channel's text. A gap lies between any two stretches. */
export interface FoundText {
  channel: string;
  stretches: string[];
  isPartial: boolean;
}

export interface SealedText {
  items: CanonicalItem[];
  /** Whether some text is lost that the native frames may not hold. */
  isPartial: boolean;
}

/** Takes the text that Redis holds, and gives its channels. */
export function textOfRedis(stored: string): FoundText[] {
  const found = new Map<string, FoundText>();
  for (const { channel, text, partial } of new TextOrder().take(decodePieces(stored), true)) {
    const held = found.get(channel) ?? { channel, stretches: [], isPartial: false };
    found.set(channel, held);
    held.stretches.push(text);
    held.isPartial ||= partial;
  }
  return [...found.values()];
}

/** A run may be sealed again long after Redis has dropped its text, so a later revision takes it from the last. */
export async function readSealedText(db: Queryable, runId: string): Promise<FoundText[]> {
  const rows = await db.query<{ envelope: string }>(
    'select envelope from runfeed.canonical_events where run_id = $1 order by seq',
    [runId],
  );
  const parts = new Map<number, { channel?: string; text: string; partial?: true }>();
  for (const { envelope } of rows) {
    const { index, data } = JSON.parse(envelope) as CanonicalEnvelope;
    const before = parts.get(index);
    parts.set(index, { ...before, ...data, text: `${before?.text ?? ''}${data.text ?? ''}` });
  }
  return [...parts.values()].flatMap(({ channel, text, partial }) =>
    channel === undefined ? [] : { channel, stretches: [text], isPartial: partial === true },
  );
}

/** One thing that a model wrote, without white space. */
interface Written {
  kind: 'message' | 'refusal' | 'reasoning' | 'tool_call';
  text: string;
}

function textsOf({ kind, data }: CanonicalItem): Written[] {
  if (kind === 'reasoning') return [{ kind, text: data.text }];
  if (kind === 'tool_call') return [{ kind, text: data.arguments }];
  if (kind !== 'message' || data.role === 'user') return [];
  return [
    { kind, text: data.text },
    { kind: 'refusal', text: data.refusal ?? '' },
  ];
}

const writtenIn = (items: CanonicalItem[]): Written[] =>
  items.flatMap(textsOf).flatMap(({ kind, text }) => (text ? { kind, text: withoutSpace(text) } : []));

/** An application may stream each kind of what the model wrote on its own channel, or several on one. */
const STREAMED_KINDS: Written['kind'][][] = [
  ['message'],
  ['reasoning'],
  ['tool_call'],
  ['message', 'refusal'],
  ['message', 'reasoning'],
  ['message', 'refusal', 'reasoning', 'tool_call'],
];

const echoesOf = (written: Written[]): string[] =>
  STREAMED_KINDS.map((kinds) => written.flatMap(({ kind, text }) => (kinds.includes(kind) ? text : [])).join(''));

const repeats = (stretches: string[], echoes: string[]): boolean =>
  echoes.some((echo) => holdsInOrder(echo, stretches));

/** Returns a channel's text without what the model wrote at its start and at its end, or '' if that is all of it. */
function beyond({ stretches, isPartial }: FoundText, written: Written[], echoes: string[]): string {
  const whole = stretches.join('');
  if (isPartial) return repeats(stretches.map(withoutSpace), echoes) ? '' : whole;
  const bare = withoutSpace(whole);
  if (echoes.some((echo) => echo.startsWith(bare))) return '';
  let [start, end, used] = [0, bare.length, 0];
  for (const [place, { text }] of written.entries()) {
    if (text && bare.startsWith(text, start)) [start, used] = [start + text.length, place + 1];
  }
  const unused = written.slice(used);
  if (repeats([bare.slice(start)], echoesOf(unused))) return '';
  for (const { text } of unused.toReversed()) {
    if (text.length <= end - start && bare.endsWith(text, end)) end -= text.length;
  }
  return start === end ? '' : cutEnds(whole, start, bare.length - end);
}

/** Makes one item of each channel, with reasoning first. */
function itemsOfText(found: FoundText[]): CanonicalItem[] {
  const items = found.map(({ channel, stretches, isPartial }): CanonicalItem => {
    const data = { channel, text: stretches.join(''), partial: isPartial || undefined };
    return REASONING_CHANNELS.includes(channel)
      ? { kind: 'reasoning', data }
      : { kind: 'message', data: { role: 'assistant', ...data } };
  });
  return items.sort((a, b) => Number(b.kind === 'reasoning') - Number(a.kind === 'reasoning'));
}

/** Leaves of each channel what the native frames do not hold. */
function withoutRepeats(found: FoundText[], { items, streamed = [] }: Translation): FoundText[] {
  const fromFrames = items.filter(({ data }) => 'provider' in data);
  if (found.length === 0 || fromFrames.length === 0) return found;
  const written = writtenIn(fromFrames);
  const echoes = [...echoesOf(written), ...streamed.map(withoutSpace)];
  return found.flatMap((text) => {
    const rest = beyond(text, written, echoes);
    return rest ? { ...text, stretches: [rest] } : [];
  });
}

/**
 * Lost text cannot be compared with the native frames. It is taken for their copy only if it was on one of the channels
 * for a model's words, and the frames end with a whole answer, so that no other provider had cause to give one.
 * The channel '' stands for text that its writer could not send.
 */
function needsChannel(channel: string, { items, lacksEnd }: Translation): boolean {
  const fromFrames = items.filter(({ kind, data }) => 'provider' in data && kind !== 'other');
  const [answer, usage] = fromFrames.slice(-2);
  if (lacksEnd || answer?.kind !== 'message' || usage?.kind !== 'usage' || answer.data.role === 'user') return true;
  if (REASONING_CHANNELS.includes(channel)) return !fromFrames.some(({ kind }) => kind === 'reasoning');
  return channel !== DEFAULT_TEXT_CHANNEL && channel !== '';
}

/** `channels` are those that have had text, and `found` is what is left of them. */
export function sealText(channels: string[], found: FoundText[], translation: Translation): SealedText {
  const kept = withoutRepeats(found, translation);
  const damaged = channels.filter((name) => !found.some(({ channel, isPartial }) => channel === name && !isPartial));
  const isPartial = kept.some((text) => text.isPartial) || damaged.some((name) => needsChannel(name, translation));
  return { items: itemsOfText(kept), isPartial };
}

/** The text of the latest seal. It is compared with the native frames again only if more of them have come. */
export interface EarlierText {
  found: FoundText[];
  wasPartial: boolean;
  hasNewFrames: boolean;
}

export function sealTextAgain(channels: string[], earlier: EarlierText, translation: Translation): SealedText {
  const kept = earlier.hasNewFrames ? withoutRepeats(earlier.found, translation) : earlier.found;
  const isNeeded = kept.some((text) => text.isPartial) || channels.some((name) => needsChannel(name, translation));
  return { items: itemsOfText(kept), isPartial: earlier.wasPartial && isNeeded };
}
