const MAX_ROWS = 200;
const MAX_CHARACTERS = 4_000_000;

export interface FirstRows {
  rows: Record<string, unknown>[];
  /** What ended them: the result itself, the query's row limit, or this reader. */
  end: 'whole' | 'truncated' | 'unread';
}

/** Reads the start of an NDJSON result. Leaving early closes the connection, which stops the query. */
export async function firstRows(body: ReadableStream<BufferSource>): Promise<FirstRows> {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  const rows: FirstRows['rows'] = [];
  let partial = '';
  try {
    for (let characters = 0; characters < MAX_CHARACTERS;) {
      const { done, value } = await reader.read();
      if (done) return { rows, end: 'whole' };
      characters += value.length;
      const lines = (partial + value).split('\n');
      partial = lines.pop() ?? '';
      for (const line of lines) {
        if (/^\{"#truncated":\d+\}$/.test(line)) return { rows, end: 'truncated' };
        if (rows.length === MAX_ROWS) return { rows, end: 'unread' };
        rows.push(JSON.parse(line) as Record<string, unknown>);
      }
    }
    return { rows, end: 'unread' };
  } catch {
    throw new Error('The result broke off. Its run, under Failures, may say why.');
  } finally {
    await reader.cancel().catch(() => undefined);
  }
}
