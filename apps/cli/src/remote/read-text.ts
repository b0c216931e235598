import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';

const MARKED_ENCODINGS: Record<string, string> = { fffe: 'utf-16le', feff: 'utf-16be' };

/** Reads a file, or standard input for "-", less its byte order mark. Windows PowerShell redirects as UTF-16. */
export async function readText(file: string): Promise<string> {
  const bytes = await (file === '-' ? buffer(process.stdin) : readFile(file));
  try {
    const text = new TextDecoder(MARKED_ENCODINGS[bytes.toString('hex', 0, 2)], { fatal: true }).decode(bytes);
    // UTF-16 with no mark passes for UTF-8 that is full of these.
    if (!text.includes('\0')) return text;
  } catch {
    // The decoder's own error does not say what to do.
  }
  throw new Error('The input is not UTF-8. Convert it, with iconv for one.');
}
