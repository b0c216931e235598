import {
  DefaultChatTransport,
  type ChatTransport,
  type HttpChatTransportInitOptions,
  type UIMessage,
  type UIMessageChunk,
} from 'ai';
import type { Runfeed } from '../../runfeed.js';
import type { ThreadRun } from '../../types.js';
import { ChatThread } from './chat-thread.js';
import { Follower, type FollowedChat, type Resumption } from './follower.js';
import { isLast, TURN_CHUNK } from './frames.js';
import { chunksOf } from './messages.js';
import { isContent, Received } from './received.js';
import { TurnId } from './turn-id.js';

export type RunfeedChatOptions<Message extends UIMessage = UIMessage> = Omit<
  HttpChatTransportInitOptions<Message>,
  'prepareReconnectToStreamRequest'
> & {
  /** A client with the user's token, which needs `can: ['cancel']`. */
  runfeed: Runfeed;
  /** Called when a Stop cannot be delivered, or Runfeed refuses to let a chat be followed. `console.warn` by default. */
  onError?: (error: unknown) => void;
};

type Chunks = AsyncGenerator<UIMessageChunk, void>;

/** How long the chat waits for Runfeed to show a run, before it does without. */
const FIND_MS = 5000;

/** Posts to your route and reads its response, as the SDK's own transport does. Runfeed serves everything else. */
export class RunfeedChatTransport<Message extends UIMessage = UIMessage> implements ChatTransport<Message> {
  readonly resumeStreamIsReplay = true;
  readonly #runfeed: Runfeed;
  readonly #http: DefaultChatTransport<Message>;
  readonly #onError: (error: unknown) => void;
  readonly #followers = new Map<string, Follower>();
  /** The chats that have called `reconnectToStream` in this microtask. */
  readonly #resuming = new Set<string>();
  /** The chats whose follower has been closed in this task. */
  readonly #unmounting = new Set<string>();

  constructor({ runfeed, onError, prepareSendMessagesRequest: prepare, ...http }: RunfeedChatOptions<Message>) {
    this.#runfeed = runfeed;
    this.#onError = onError ?? ((error) => console.warn('Runfeed:', error));
    this.#http = new DefaultChatTransport({
      ...http,
      prepareSendMessagesRequest:
        prepare &&
        (async (request) => {
          const prepared = await prepare(request);
          return { ...prepared, body: prepared.body && { ...prepared.body, turn: request.body?.turn as string } };
        }),
    });
  }

  /** Gives a chat its earlier turns and those of other tabs, until the returned function is called. */
  follow(chat: FollowedChat<Message>): () => void {
    const follower = new Follower(new ChatThread(this.#runfeed, chat.id), chat as unknown as FollowedChat);
    this.#followers.set(chat.id, follower);
    follower.follow().catch(this.#onError);
    return () => {
      follower.close();
      this.#unmounting.add(chat.id);
      setTimeout(() => this.#unmounting.delete(chat.id));
      if (this.#followers.get(chat.id) === follower) this.#followers.delete(chat.id);
    };
  }

  async sendMessages(
    options: Parameters<ChatTransport<Message>['sendMessages']>[0],
  ): Promise<ReadableStream<UIMessageChunk>> {
    const { chatId, messages, body, abortSignal } = options;
    const [turn, thread] = [new TurnId(), this.#threadOf(chatId)];
    const onEnd = this.#followers.get(chatId)?.noteSending(turn, messages);
    const request = new AbortController();
    const copies = this.#http
      .sendMessages({ ...options, body: { ...body, turn: turn.value }, abortSignal: request.signal })
      .then((response) => response.tee());
    void turn.listen(copies.then(([copy]) => copy));
    this.#onAbort(chatId, abortSignal, (isStop) => {
      if (!isStop) return request.abort();
      const stopping = thread.stop((signal) => thread.runOf(turn, signal)).catch(this.#onError);
      // The request stays open for as long as its response may yet say which run to stop.
      void Promise.race([turn.settled, stopping]).then(() => request.abort());
    });
    try {
      const [, response] = await unlessAborted(copies, abortSignal);
      const read = (signal: AbortSignal): Chunks => answer(response, thread, turn, signal);
      return streamOf(read, abortSignal, () => onEnd?.(true));
    } catch (error) {
      onEnd?.(abortSignal?.aborted === true);
      throw error;
    }
  }

  async reconnectToStream({
    chatId,
    abortSignal,
  }: Parameters<ChatTransport<Message>['reconnectToStream']>[0]): Promise<ReadableStream<UIMessageChunk> | null> {
    this.#resuming.add(chatId);
    queueMicrotask(() => this.#resuming.delete(chatId));
    const thread = this.#threadOf(chatId);
    const resumption = this.#followers.get(chatId)?.resuming ?? (await findRunning(thread));
    if (!resumption || abortSignal?.aborted) return null;
    // The chat also aborts this signal just before it resumes again, and that is no Stop.
    this.#onAbort(chatId, abortSignal, (isStop) => {
      if (isStop && !this.#resuming.has(chatId)) thread.stop(() => resumption.run).catch(this.#onError);
    });
    return streamOf((signal) => replay(thread, resumption, signal), abortSignal);
  }

  /**
   * Only the chat's `stop()` aborts the signal, but on version 7 `useChat` also calls that when it unmounts. That is no Stop of
   * the user's, so the answer must go on. It shows in that React closes the follower at the same time.
   */
  #onAbort(chatId: string, signal: AbortSignal | undefined, act: (isStop: boolean) => void): void {
    const check = (): void => queueMicrotask(() => act(!this.#unmounting.has(chatId)));
    if (signal?.aborted) check();
    else signal?.addEventListener('abort', check);
  }

  #threadOf(chatId: string): ChatThread {
    return this.#followers.get(chatId)?.thread ?? new ChatThread(this.#runfeed, chatId);
  }
}

/** A page must load without an error while Runfeed is away, so that counts as nothing to resume. */
async function findRunning(thread: ChatThread): Promise<Resumption | undefined> {
  const runs = await thread.until((all) => all, AbortSignal.timeout(FIND_MS)).catch((): ThreadRun[] => []);
  const run = runs.at(-1);
  return run?.status === 'running' ? { run, isWatched: false } : undefined;
}

function unlessAborted<Value>(work: Promise<Value>, signal: AbortSignal | undefined): Promise<Value> {
  return new Promise((resolve, reject) => {
    if (signal?.aborted) reject(stopped());
    signal?.addEventListener('abort', () => reject(stopped()));
    work.then(resolve, reject);
  });
}

/** Reads the HTTP response, and if that breaks off, the rest of the answer from its run. */
async function* answer(
  response: ReadableStream<UIMessageChunk>,
  thread: ChatThread,
  turn: TurnId,
  signal: AbortSignal,
): Chunks {
  const [reader, received] = [response.getReader(), new Received()];
  signal.addEventListener('abort', () => void reader.cancel().catch(() => {}));
  // A route may merge several streams, so a `finish` is the end only if no content follows it.
  let hasEnded = false;
  let cause: unknown;
  for (;;) {
    const read = await reader.read().catch((error: unknown) => void (cause = error));
    if (read?.done && hasEnded) return;
    if (!read || read.done) break;
    const chunk = read.value;
    if (chunk.type === TURN_CHUNK) continue;
    received.add(chunk);
    hasEnded = isLast(chunk) || (hasEnded && !isContent(chunk));
    yield chunk;
    if (chunk.type === 'abort') throw stopped();
  }
  signal.throwIfAborted();
  // After a TypeError the chat would keep its half of the answer, and add a resumed stream's whole answer to it.
  const broken = new Error('The connection broke in the middle of the answer.', { cause });
  const run = await thread.runOf(turn, AbortSignal.timeout(FIND_MS)).catch(() => undefined);
  if (!run && hasEnded) return;
  if (!run) throw broken;
  for await (const frame of thread.frames(run.id, signal)) {
    if (frame.type === 'request' || frame.type === 'omitted') continue;
    const match = received.match(frame);
    if (match === 'changed' || (match === 'past' && isLast(frame) && !hasEnded)) throw broken;
    if (match === 'past') continue;
    yield frame;
    if (frame.type === 'abort') throw stopped();
  }
}

/** In a watching tab the chat must neither run a tool nor send its result, or each open tab would do so. */
async function* replay(thread: ChatThread, { run, isWatched }: Resumption, signal: AbortSignal): Chunks {
  let endsInCall = false;
  for await (const frame of thread.frames(run.id, signal)) {
    if (frame.type === 'start-step') endsInCall = false;
    if (frame.type.startsWith('tool-')) endsInCall = true;
    // The chat does not call `onToolCall` for a tool that the provider runs.
    if (isWatched && frame.type === 'tool-input-available') yield { ...frame, providerExecuted: true };
    else yield* chunksOf(frame);
    if (frame.type === 'abort') throw stopped();
  }
  if (isWatched && endsInCall) throw stopped();
}

/** The chat takes this as it takes `stop()`: it shows no error, and does not ask `sendAutomaticallyWhen`. */
const stopped = (): Error => new DOMException('The answer was stopped.', 'AbortError');

/** The signal that `read` is given aborts when the stream is over, for whatever reason. */
function streamOf(
  read: (signal: AbortSignal) => Chunks,
  stop: AbortSignal | undefined,
  onEnd?: () => void,
): ReadableStream<UIMessageChunk> {
  const ending = new AbortController();
  const chunks = read(ending.signal);
  const end = (): void => {
    if (ending.signal.aborted) return;
    ending.abort();
    chunks.return().catch(() => {});
    onEnd?.();
  };
  stop?.addEventListener('abort', end);
  return new ReadableStream(
    {
      async pull(controller) {
        try {
          const { done, value } = await chunks.next();
          if (!done) return controller.enqueue(value);
          controller.close();
        } catch (error) {
          controller.error(error);
        }
        end();
      },
      cancel: end,
    },
    // An error discards the chunks that a stream has queued, so this one queues none.
    { highWaterMark: 0 },
  );
}
