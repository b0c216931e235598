// On HTTP/1.1 a browser allows six connections to a host, for all of its tabs together, and a stream holds one. So only
// the tabs that were used last keep their streams open. Any other tab asks for its stream every second, and hangs up as
// soon as it has caught up. The client sees one unbroken stream either way.
import { FrameParser, type Frame } from '#client';

/** A tab has at most two streams, so this leaves two connections for everything else. */
const STREAMING_TABS = 2;
const PAUSE_MS = 1000;

/** A feed has caught up at the first of these, and a thread at the second. */
const CAUGHT_UP = new Set<Frame['event']>(['replay_complete', 'snapshot']);

const [page] = performance.getEntriesByType('navigation') as PerformanceNavigationTiming[];
const isScarce = !/^h[23]/.test(page?.nextHopProtocol ?? '');

const tab = Math.random();
const tabs = new BroadcastChannel('runfeed.streams');
const usedSince = new Set<number>();
let usedAt = 0;
/** It is aborted while this tab may not keep a stream open. */
let turn = new AbortController();

/** Tells the other tabs that this one was used last. Nothing is released later, so a tab that crashes blocks no other. */
function takeTurn(): void {
  usedAt = Date.now();
  usedSince.clear();
  if (turn.signal.aborted) turn = new AbortController();
  tabs.postMessage({ tab, usedAt });
}

if (isScarce) {
  tabs.addEventListener('message', ({ data }: MessageEvent<{ tab: number; usedAt: number }>) => {
    if (data.usedAt >= usedAt && usedSince.add(data.tab).size >= STREAMING_TABS) turn.abort();
  });
  addEventListener('focus', takeTurn);
  takeTurn();
}

const isStream = ({ headers }: Response): boolean => !!headers.get('content-type')?.startsWith('text/event-stream');

function textOf(frame: Frame): string {
  const lines = Object.entries(frame).flatMap(([name, value]) =>
    String(value)
      .split('\n')
      .map((line) => `${name}: ${line}\n`),
  );
  return `${lines.join('')}\n`;
}

/** Passes on one response's frames. Returns whether it hung up to give way, rather than met the response's end. */
async function* untilTurnEnds(response: Response, onFrame: (frame: Frame) => boolean): AsyncGenerator<string, boolean> {
  const reader = (response.body as NonNullable<Response['body']>).getReader();
  const parser = new FrameParser();
  const { signal } = turn;
  let hasCaughtUp = false;
  const hangUp = (): void => void reader.cancel().catch(() => {});
  const giveWay = (): void => (hasCaughtUp ? hangUp() : undefined);
  signal.addEventListener('abort', giveWay);
  try {
    while (!(hasCaughtUp && signal.aborted)) {
      const { done, value } = await reader.read();
      if (done) return hasCaughtUp && signal.aborted;
      const frames = parser.push(value);
      hasCaughtUp ||= frames.some(({ event }) => CAUGHT_UP.has(event));
      // A comment stands for a chunk with no whole frame, such as a heartbeat, so that the client sees the stream is alive.
      yield frames.filter(onFrame).map(textOf).join('') || ':\n';
    }
    return true;
  } finally {
    signal.removeEventListener('abort', giveWay);
    hangUp();
  }
}

/** Joins the repeated responses into one stream. A refusal or error ends it, and the client's own reconnect reports that. */
async function* inTurns(first: Response, url: URL, send: (url: URL) => Promise<Response>): AsyncGenerator<string> {
  let response = first;
  const onFrame = ({ id = '', event }: Frame): boolean => {
    if (/^\d+$/.test(id)) {
      url.searchParams.delete('after_seq');
      url.searchParams.set('last_event_id', id);
    }
    // A second welcome would make the page show "Catching up" every second.
    return response === first || event !== 'welcome';
  };
  while (isStream(response) && (yield* untilTurnEnds(response, onFrame))) {
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    response = await send(url);
  }
}

/** Sends a request, and lets a stream that it opens give way to other tabs. */
export async function takingTurns(url: URL, send: (url: URL) => Promise<Response>): Promise<Response> {
  const response = await send(url);
  if (!isScarce || !isStream(response)) return response;
  const frames = inTurns(response, url, send);
  const body = new ReadableStream<string>({
    async pull(controller) {
      const next = await frames.next();
      if (next.done) controller.close();
      else controller.enqueue(next.value);
    },
  });
  return new Response(body.pipeThrough(new TextEncoderStream()), response);
}
