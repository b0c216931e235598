import { draftRevision, translateRun } from '../../libs/long-runs/src/seals/revision.js';
import { sealText, textOfRedis } from '../../libs/long-runs/src/seals/text-items.js';

const RUN = { workspace_id: 'w', visible_to: [], run_id: crypto.randomUUID(), entry: { status: 'success' } };

/**
 * Seals a successful run that sent these `stored` frames, and gave their number with its finish. `deltas` are those that
 * Redis still holds, as `[channel, offset, text]`, and `lost` names the channels of which it holds nothing.
 */
export function sealInMemory(given, { steps = [], deltas = [], lost = [] } = {}) {
  const frames = given.map((frame, seq) => ({ ...frame, seq }));
  const input = {
    run: RUN,
    finalEvent: JSON.stringify(RUN),
    revision: 0,
    expectedFrames: frames.length,
    frames,
    steps: steps.map((step) => JSON.stringify(step)),
    watermark: { max_seq: frames.at(-1)?.seq ?? null, frames: frames.length, steps_hash: '' },
  };
  const translation = translateRun(input);
  const channels = [...new Set([...deltas.map(([channel]) => channel), ...lost])];
  const inRedis = deltas.map((delta) => `,${JSON.stringify(delta)}`).join('');
  const text = sealText(channels, textOfRedis(inRedis), translation);
  const items = [...translation.items, ...text.items];
  return {
    items,
    degraded: draftRevision(input, translation, text).degraded,
    of: (wanted) => items.flatMap(({ kind, data }) => (kind === wanted ? data : [])),
  };
}
