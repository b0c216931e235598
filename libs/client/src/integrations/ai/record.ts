import {
  generateId,
  isToolUIPart,
  getToolName,
  type OutputInterface,
  type ToolSet,
  type UIMessage,
  type UIMessageChunk,
  type UIMessageStreamOptions,
} from 'ai';
import type { LIMITS } from '../../protocol.js';
import { cut, describeFailure, ERROR_CHARACTERS } from '../../failure-text.js';
import type { Runfeed } from '../../runfeed.js';
import type { RunFields } from '../../types.js';
import { LABELS, TURN_CHUNK } from './frames.js';
import { RecordedCall } from './recorded-call.js';
import type { CallOptions, CallResult, RuntimeContext, TextOutput } from './sdk-types.js';

/** The body that `RunfeedChatTransport` posts. A route may also put it together from what it has stored. */
export interface ChatRequest<Message extends UIMessage = UIMessage> {
  id: string;
  messages: Message[];
  /** The id that the browser gave its request. Without it, the response tells the browser of one. */
  turn?: string;
}

export type ChatRun<Message extends UIMessage = UIMessage> = RunFields & {
  chat: ChatRequest<Message>;
  /** The options of `toUIMessageStream`. They apply to the record as they do to the response. */
  ui?: Omit<UIMessageStreamOptions<Message>, 'originalMessages' | 'sendStart' | 'sendFinish'>;
};

const NAME_CHARACTERS: typeof LIMITS.nameCharacters = 200;

/** No browser reads this stream, so it tells each error in full. */
const WHOLE_STREAM = {
  sendSources: true,
  redactToolErrors: false,
  onError: (error: unknown) => describeFailure(error, ERROR_CHARACTERS),
};

/** Calls `streamText` and records the call as a run. The answer is read to its end even if nobody else reads it. */
export function recordStreamText<
  Tools extends ToolSet,
  Output extends OutputInterface = TextOutput,
  Context extends RuntimeContext = RuntimeContext,
>(runfeed: Runfeed, run: RunFields, options: CallOptions<Tools, Output, Context>): CallResult<Tools, Output, Context> {
  const call = new RecordedCall(runfeed, run, options as unknown as CallOptions);
  void call.read(WHOLE_STREAM, () => {});
  return call.result as unknown as CallResult<Tools, Output, Context>;
}

/** Works like `recordStreamText` for one turn of a chat, and returns the stream to answer the request with. */
export function recordChat<
  Tools extends ToolSet,
  Output extends OutputInterface = TextOutput,
  Message extends UIMessage = UIMessage,
  Context extends RuntimeContext = RuntimeContext,
>(
  runfeed: Runfeed,
  { chat, ui, ...run }: ChatRun<Message>,
  options: CallOptions<Tools, Output, Context>,
): ReadableStream<UIMessageChunk> {
  const message = Array.isArray(chat?.messages) ? chat.messages.at(-1) : undefined;
  if (!message || !Array.isArray(message.parts)) {
    throw new TypeError("`chat` must have the chat's `id` and its `messages`, with the new message last.");
  }
  const turn = chat.turn ?? generateId();
  // The browser chooses these, and must not be able to get an answer that Runfeed refuses to record.
  if (![run.thread_id ?? chat.id, message.id, turn].every(isName)) {
    throw new TypeError(
      `The ids of a chat, its messages and its turn must be text of 1 to ${NAME_CHARACTERS} characters.`,
    );
  }
  const answerId = message.role === 'assistant' ? message.id : (ui?.generateMessageId ?? generateId)();
  const labels = { ...run.labels, [LABELS.answer]: answerId, [LABELS.turn]: turn };
  const callOptions = options as unknown as CallOptions;
  const request = { type: 'request', message, answered: answeredByBrowser(message, callOptions.tools) } as const;
  const call = new RecordedCall(runfeed, { name: 'chat', thread_id: chat.id, ...run, labels }, callOptions);
  call.frames.write(request);

  let isOpen = true;
  return new ReadableStream({
    start(response) {
      // A whole body that has no turn comes from the SDK's own transport, which has no use for one.
      if (turn !== chat.turn && !('trigger' in chat))
        response.enqueue({ type: TURN_CHUNK, data: turn, transient: true });
      const send = (chunk: UIMessageChunk) => isOpen && response.enqueue(chunk);
      void call.read({ ...ui, originalMessages: chat.messages, generateMessageId: () => answerId }, send).then(() => {
        // If a callback of `ui` has broken the stream, the model is still answering, and nobody else can read that.
        call.abandon();
        if (isOpen) response.close();
      });
    },
    cancel() {
      isOpen = false;
    },
  });
}

const isName = (id: unknown): boolean => typeof id === 'string' && id !== '' && cut(id, NAME_CHARACTERS) === id;

/** The ids of the last step's calls of tools that run in the browser. No earlier run has seen their results. */
function answeredByBrowser({ parts }: UIMessage, tools: ToolSet = {}): string[] {
  return parts.slice(parts.findLastIndex((part) => part?.type === 'step-start') + 1).flatMap((part) => {
    if (typeof part?.type !== 'string' || !isToolUIPart(part) || part.providerExecuted) return [];
    const tool = tools[getToolName(part)];
    return tool && !tool.execute ? part.toolCallId : [];
  });
}
