import { readText } from './read-text.js';

export interface Item {
  value: unknown;
  /** Where a person finds it in the input: "line 3". */
  place: string;
}

function parse(text: string): { value: unknown } | SyntaxError {
  try {
    return { value: JSON.parse(text) };
  } catch (error) {
    return error as SyntaxError;
  }
}

/** Reads a JSON object, an array or JSON Lines from a file, or from standard input for "-". */
export async function readItems(file: string): Promise<Item[]> {
  const text = await readText(file);
  const whole = parse(text);
  if (!(whole instanceof SyntaxError)) {
    return [whole.value].flat().map((value, index) => ({ value, place: `item ${index + 1}` }));
  }
  const items: Item[] = [];
  for (const [index, line] of text.split('\n').entries()) {
    if (line.trim() === '') continue;
    const parsed = parse(line);
    if (parsed instanceof SyntaxError) {
      const [what, cause] = items.length === 0 ? ['The input', whole] : [`Line ${index + 1}`, parsed];
      throw new Error(`${what} is not valid JSON (${cause.message}). Nothing was recorded.`);
    }
    items.push({ value: parsed.value, place: `line ${index + 1}` });
  }
  return items;
}
