import type { UIMessage } from 'ai';
import { hasStatus } from '../../errors.js';
import type { ThreadRun } from '../../types.js';
import { answerIdOf, turnIdOf, type ChatThread } from './chat-thread.js';
import { turnOf, withTurn, type Turn } from './messages.js';
import type { TurnId } from './turn-id.js';

/** The part of what `useChat` returns that a follower drives. */
export interface FollowedChat<Message extends UIMessage = UIMessage> {
  id: string;
  setMessages: (change: (messages: Message[]) => Message[]) => void;
  resumeStream: () => Promise<void>;
}

export interface Resumption {
  run: ThreadRun;
  /** Whether another tab began the answer while this one was open, and so is there to act on its tool calls. */
  isWatched: boolean;
}

const FETCHES_AT_ONCE = 4;
/** How long a turn waits for the first frame of an earlier one. */
const EARLIER_TURN_MS = 3000;

/** A run's first frame, which has the user's message, comes a moment after its start. */
const hasRequest = (run: ThreadRun): boolean => run.native.length > 0 || run.truncated || run.status !== 'running';

/** Keeps one `useChat` in step with its thread: it adds each turn that it did not send itself. */
export class Follower {
  readonly thread: ChatThread;
  /** The run that the chat's call of `reconnectToStream` is for, while this follower makes that call. */
  resuming?: Resumption;
  readonly #chat: FollowedChat;
  readonly #closing = new AbortController();
  readonly #ownTurns = new Set<TurnId>();
  /** The runs that the chat has been given. */
  #shown = new Set<string>();
  readonly #sending = new Set<Promise<void>>();
  #sentCount = 0;
  /** The first message that the chat sent. If Runfeed was away until then, the earlier turns go before it. */
  #firstSentId?: string;

  constructor(thread: ChatThread, chat: FollowedChat) {
    this.thread = thread;
    this.#chat = chat;
  }

  close(): void {
    this.#closing.abort();
  }

  /** Leaves the chat alone until the returned function is called. A turn that got no response is not the chat's own. */
  noteSending(turnId: TurnId, messages: UIMessage[]): (hadResponse: boolean) => void {
    this.#ownTurns.add(turnId);
    this.#sentCount++;
    this.#firstSentId ??= messages.at(-1)?.id;
    let release: () => void;
    const sending = new Promise<void>((resolve) => (release = resolve));
    this.#sending.add(sending);
    return (hadResponse) => {
      // The chat sets its status, and may send again by itself, in the microtasks after its stream ends.
      setTimeout(() => {
        if (!hadResponse) this.#ownTurns.delete(turnId);
        this.#sending.delete(sending);
        release();
      });
    };
  }

  /** Goes on until it is closed, or throws if Runfeed refuses it. */
  async follow(): Promise<void> {
    const { signal } = this.#closing;
    const unsubscribe = this.thread.store.subscribe(() => {});
    try {
      await this.thread.until((runs) => runs, signal);
      for (let isLoading = true; ;) {
        await Promise.all(this.#sending);
        const started = await this.thread.until((all) => {
          const wakes = isLoading || this.#sending.size > 0 || all.some((run) => hasRequest(run) && this.#isNew(run));
          return wakes ? all : undefined;
        }, signal);
        const runs = await this.#withRequests(started);
        if (this.#sending.size === 0 && (await this.#catchUp(runs, isLoading))) isLoading = false;
      }
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      unsubscribe();
    }
  }

  /** Each run's frames travel by themselves, so those of a turn that follows at once can overtake them. */
  async #withRequests(started: ThreadRun[]): Promise<ThreadRun[]> {
    const inOrder = (runs: ThreadRun[]): ThreadRun[] | undefined =>
      runs.slice(0, runs.findLastIndex(hasRequest) + 1).every(hasRequest) ? runs : undefined;
    const runs =
      inOrder(started) ?? (await this.thread.until(inOrder, AbortSignal.timeout(EARLIER_TURN_MS)).catch(() => started));
    return runs.filter(hasRequest);
  }

  #isOwn(run: ThreadRun): boolean {
    return [...this.#ownTurns].some(({ value }) => value === turnIdOf(run));
  }

  #isNew(run: ThreadRun): boolean {
    return !this.#shown.has(run.id) && !this.#isOwn(run);
  }

  /** Returns false, having changed nothing, if the chat sent a message meanwhile. */
  async #catchUp(all: ThreadRun[], isLoading: boolean): Promise<boolean> {
    const sentCount = this.#sentCount;
    const isUndisturbed = (): boolean => sentCount === this.#sentCount && !this.#closing.signal.aborted;
    const runs = all.slice(isLoading ? this.#lastKnown(all) : 0).filter((run) => this.#isNew(run));
    const turns = await this.#turnsOf(runs);
    if (!isUndisturbed()) return false;
    this.#shown = new Set(all.filter((run) => !this.#isOwn(run)).map(({ id }) => id));

    const [run, turn] = [runs.at(-1), turns.at(-1)];
    if (!run || !turn) return true;
    const lateId = isLoading ? this.#firstSentId : undefined;
    const adds = turn.request?.role === 'assistant';
    // An answer that has failed is streamed too, since only that gives the chat its `error`.
    const isUnsettled = turn.ending ? turn.ending === 'error' : ['running', 'error'].includes(run.status);
    const isLive = run === all.at(-1) && !lateId && (!isLoading || isUnsettled);
    this.#chat.setMessages((messages) => {
      const at = messages.findIndex(({ id }) => id === lateId);
      const [early, late] = at < 0 ? [messages, []] : [messages.slice(0, at), messages.slice(at)];
      const merged = [...turns.reduce(withTurn, early), ...late];
      // The stream brings the answer from its start.
      return isLive && !adds && merged.at(-1)?.id === answerIdOf(run) ? merged.slice(0, -1) : merged;
    });
    if (!isLive) return true;

    this.resuming = { run, isWatched: !isLoading };
    const resumed = this.#chat.resumeStream();
    this.resuming = undefined;
    await resumed;
    if (adds || !isLoading) await this.#settle(run.id, isUndisturbed);
    return true;
  }

  /** Turns before the last one that the chat began with are left to whoever gave it its messages. */
  #lastKnown(runs: ThreadRun[]): number {
    let known = new Set<string | undefined>();
    this.#chat.setMessages((messages) => {
      const at = messages.findIndex(({ id }) => id === this.#firstSentId);
      known = new Set(messages.slice(0, at < 0 ? undefined : at).map(({ id }) => id));
      return messages;
    });
    return Math.max(
      runs.findLastIndex((run) => known.has(answerIdOf(run))),
      0,
    );
  }

  /** A stream cannot say that a call was approved, and a watched one marks the calls, so the tools are set afterwards. */
  async #settle(runId: string, isUndisturbed: () => boolean): Promise<void> {
    const { runs } = this.thread.store.getSnapshot();
    const [turn] = await this.#turnsOf(runs.filter(({ id }) => id === runId));
    const answer = turn?.answer;
    if (!answer?.parts.some((part) => 'toolCallId' in part) || !isUndisturbed()) return;
    this.#chat.setMessages((messages) => messages.map((message) => (message.id === answer.id ? answer : message)));
  }

  async #turnsOf(runs: ThreadRun[]): Promise<Turn[]> {
    const read = async (run: ThreadRun): Promise<Turn> => {
      try {
        return await turnOf(await this.thread.framesSoFar(run, this.#closing.signal));
      } catch (error) {
        if (hasStatus(error, 404)) return {};
        throw error;
      }
    };
    const turns: Turn[] = [];
    for (let at = 0; at < runs.length; at += FETCHES_AT_ONCE) {
      turns.push(...(await Promise.all(runs.slice(at, at + FETCHES_AT_ONCE).map(read))));
    }
    return turns;
  }
}
