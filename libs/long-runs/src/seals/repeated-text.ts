// The same text often comes twice: streamed and then whole, or as frames and as deltas. Servers and applications add and
// trim white space on the way, so it is left out of every comparison. Each one takes linear time, whatever the text.

/** Text is taken in slices, since all the words of a long one, each as a string of its own, would fill the heap. */
const SLICE_CHARACTERS = 32 * 1024;

export function withoutSpace(text: string): string {
  const [wellFormed, slices] = [text.toWellFormed(), [] as string[]];
  for (let at = 0; at < text.length; at += SLICE_CHARACTERS) {
    slices.push(
      wellFormed
        .slice(at, at + SLICE_CHARACTERS)
        .split(/\s+/)
        .join(''),
    );
  }
  return slices.join('');
}

/** Whether nothing is lost if `whole` takes the place of `part`. Both must be without white space. */
export const beginsOrEnds = (whole: string, part: string): boolean => whole.startsWith(part) || whole.endsWith(part);

export const covers = (whole: string, part: string): boolean =>
  whole === part || beginsOrEnds(withoutSpace(whole), withoutSpace(part));

/** Returns where the first `part` at or after `from` ends, or -1. This is Knuth-Morris-Pratt, as `indexOf` can be quadratic. */
function endOfMatch(text: string, part: string, from: number): number {
  const fallback = new Int32Array(part.length);
  const advance = (matched: number, code: number): number => {
    while (matched > 0 && part.charCodeAt(matched) !== code) matched = fallback[matched - 1] ?? 0;
    return part.charCodeAt(matched) === code ? matched + 1 : 0;
  };
  for (let at = 1; at < part.length; at++) fallback[at] = advance(fallback[at - 1] ?? 0, part.charCodeAt(at));
  let [at, matched] = [from, 0];
  while (matched < part.length && at < text.length) matched = advance(matched, text.charCodeAt(at++));
  return matched === part.length ? at : -1;
}

/** Whether `text` holds all of these parts, in their order. */
export function holdsInOrder(text: string, parts: string[]): boolean {
  let from = 0;
  return parts.every((part) => (from = endOfMatch(text, part, from)) >= 0);
}

/** Returns `text` without so many characters at its start and at its end. White space does not count. */
export function cutEnds(text: string, atStart: number, atEnd: number): string {
  let [start, end] = [0, text.length];
  for (let left = atStart; left > 0; start++) if (text[start]?.trim() !== '') left--;
  for (let left = atEnd; left > 0; end--) if (text[end - 1]?.trim() !== '') left--;
  return text.slice(start, end);
}
