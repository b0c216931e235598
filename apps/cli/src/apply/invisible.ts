// Text that is copied from a web page or a chat has characters that look like a space, or like nothing. YAML reads them as
// letters, and then finds fault with another line.
import { isScalar, parseDocument, visit, type Scalar } from 'yaml';

const ODD_SPACE = /(?! )\p{Zs}/gu;
const INVISIBLE = /(?! )[\p{Zs}\p{Cf}]/gu;
const INDENTATION = /^[\p{Zs}\p{Cf}]+/gmu;

/** Between other letters and in emoji, a character with no width may change what is shown. */
const ZERO_WIDTH_IN_ASCII = /(?<![^\p{ASCII}\p{Zs}])\p{Cf}+(?![^\p{ASCII}\p{Zs}])/gu;

/** Returns a test of whether an offset lies inside one of the chosen scalars. */
function insideScalars(text: string, isChosen: (scalar: Scalar) => boolean): (offset: number) => boolean {
  const inside = new Uint8Array(text.length);
  // Each space is one code unit, so the offsets hold for `text` too.
  visit(parseDocument(text.replace(ODD_SPACE, ' ')), (_key, node) => {
    if (isScalar(node) && node.range && isChosen(node)) inside.fill(1, node.range[0], node.range[1]);
  });
  return (offset) => inside[offset] === 1;
}

/** Makes a YAML file mean what it shows. Quoted text, block text and the spaces inside a value stay as they are. */
export function asShown(given: string): string {
  if (given.search(INVISIBLE) === -1) return given;
  const indented = given.replace(INDENTATION, (run) => run.replace(/\p{Cf}/gu, '').replace(ODD_SPACE, ' '));
  const isQuoted = insideScalars(indented, ({ type }) => type !== 'PLAIN');
  const text = indented.replace(ZERO_WIDTH_IN_ASCII, (run, offset: number) => (isQuoted(offset) ? run : ''));
  const isInValue = insideScalars(text, () => true);
  return text.replace(ODD_SPACE, (space, offset: number) => (isInValue(offset) ? space : ' '));
}

/** Names an invisible character in a value that was refused, since it may be the cause. */
export function hintAtInvisible(value: unknown): string | undefined {
  const texts = [value].flat().filter((each) => typeof each === 'string');
  const code = texts.join().match(INVISIBLE)?.[0].codePointAt(0);
  if (code === undefined) return undefined;
  const name = code === 0xa0 ? 'a no-break space' : 'an invisible character';
  return `It holds ${name} (U+${code.toString(16).toUpperCase().padStart(4, '0')}), so type it anew.`;
}
