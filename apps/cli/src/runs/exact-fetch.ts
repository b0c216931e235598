// The client reads with JSON.parse and writes with JSON.stringify, and either would round a 64-bit integer.
import { markNumbers, withVerbatim } from '#protocol';

/** Works line by line, because a page of events and the `data` of an SSE frame are each one line of JSON. */
function markLines(): TransformStream<string, string> {
  const markLine = (line: string) => (/^(data: ?)?\{/.test(line) ? markNumbers(line) : line);
  let partial = '';
  return new TransformStream({
    transform(chunk, output) {
      const lines = chunk.split('\n');
      lines[0] = partial + lines[0];
      partial = lines.pop() ?? '';
      if (lines.length > 0) output.enqueue(`${lines.map(markLine).join('\n')}\n`);
    },
    flush: (output) => output.enqueue(markLine(partial)),
  });
}

/** A `fetch` that preserves large numbers. Print what the client reads through it with `exactJson`. */
export const exactFetch: typeof fetch = async (url, init) => {
  const response = await fetch(url, typeof init?.body === 'string' ? { ...init, body: withVerbatim(init.body) } : init);
  if (!response.ok || !response.body) return response;
  const text = response.body.pipeThrough(new TextDecoderStream()).pipeThrough(markLines());
  return new Response(text.pipeThrough(new TextEncoderStream()), response);
};
