import { onTestFinished } from 'vitest';

/** Opens a stream below `/events`, and gives it once its snapshot has come, with ways to read what it has been sent. */
export async function follow(client, path, query = {}) {
  const stream = await client.stream(query, { path });
  onTestFinished(() => stream.drop());
  const data = (name) => stream.named(name).map((frame) => frame.data);
  const snapshot = await stream.until('the snapshot', () => data('snapshot')[0]);
  const held = (run) => snapshot.runs.find(({ id }) => id === run.id);
  const ofRun = (name, run) => data(name).filter(({ run_id }) => run_id === run.id);
  return Object.assign(stream, {
    snapshot,
    data,
    held,
    /** What a client that only ever appends would show. */
    text: (run, channel = 'text') =>
      [...(held(run)?.texts ?? []), ...ofRun('delta', run)]
        .flatMap((part) => (part.channel === channel ? part.text : []))
        .join(''),
    nativeSeqs: (run) => [...(held(run)?.native ?? []), ...ofRun('native', run)].map(({ seq }) => seq),
    sees: (name, run) => stream.until(`${name} of ${run.id}`, () => ofRun(name, run)[0]),
  });
}
