/** C0, DEL, C1, the bidi controls, and the separators of lines and paragraphs: all that can steer a terminal. */
const CONTROLS = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/**
 * Spells controls out as `\uXXXX`. Compact JSON holds them only inside strings, so it stays JSON of the same value.
 */
export function escapeControls(text: string): string {
  return text.replace(CONTROLS, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
