// Turns a run's frames into what `useChat` takes: chunks for an answer that it shows live, and messages for the others.
import { getToolName, isToolUIPart, readUIMessageStream, type UIMessage, type UIMessageChunk } from 'ai';
import { isLast, isNoteOnMissing, type Frame } from './frames.js';

export interface Turn {
  /** The user's message, or the answer that the run adds to. */
  request?: UIMessage;
  answer?: UIMessage;
  /** How the answer ended, if the frames reach that far. */
  ending?: Frame['type'];
}

export async function turnOf(frames: Frame[]): Promise<Turn> {
  const request = frames[0]?.type === 'request' ? frames[0].message : undefined;
  const end = frames.findIndex(isLast);
  const chunks = joinDeltas(end < 0 ? frames : frames.slice(0, end + 1));
  const stream = new ReadableStream<UIMessageChunk>({
    start(controller) {
      for (const chunk of chunks) controller.enqueue(chunk);
      controller.close();
    },
  });
  const message = request?.role === 'assistant' ? structuredClone(request) : undefined;
  let answer = message;
  for await (const latest of readUIMessageStream({ message, stream })) answer = latest;
  const isEmpty = answer?.parts.every(({ type }) => type === 'step-start');
  return { request, answer: isEmpty ? undefined : answer, ending: frames[end]?.type };
}

/** The SDK copies the whole message for each chunk that it reads, so a finished answer is given to it in few. */
function joinDeltas(frames: Frame[]): UIMessageChunk[] {
  const chunks: UIMessageChunk[] = [];
  for (const frame of frames) {
    if (frame.type === 'request' || frame.type === 'omitted') continue;
    const last = chunks.at(-1);
    if ('delta' in frame && last?.type === frame.type && last.id === frame.id) {
      chunks[chunks.length - 1] = { ...last, ...frame, delta: last.delta + frame.delta };
    } else chunks.push(frame);
  }
  return chunks;
}

/** Puts a turn into the list. A request that is there already was edited or regenerated, so what follows it goes. */
export function withTurn(messages: UIMessage[], { request, answer, ending }: Turn): UIMessage[] {
  if (answer && messages.some(({ id }) => id === answer.id)) {
    return ending ? messages.map((message) => (message.id === answer.id ? answer : message)) : messages;
  }
  const at = messages.findIndex(({ id }) => id === request?.id);
  const added = request?.role === 'assistant' ? [answer] : [request && withHeldFiles(request, messages[at]), answer];
  return [...(at < 0 ? messages : messages.slice(0, at)), ...added.filter((message) => message !== undefined)];
}

/** A tab that has an attachment keeps it, though the run has only a note in its place. */
function withHeldFiles(request: UIMessage, held: UIMessage | undefined): UIMessage {
  const files = held?.parts.length === request.parts.length ? held.parts : [];
  const parts = request.parts.map((part, at) =>
    isNoteOnMissing(part) && files[at]?.type === 'file' ? files[at] : part,
  );
  return { ...request, parts };
}

/** A resumed stream starts from an empty message, so the parts that a run adds to have to be streamed again. */
export function chunksOf(frame: Frame): UIMessageChunk[] {
  if (frame.type === 'omitted') return [];
  if (frame.type !== 'request') return [frame];
  const { id, role, metadata, parts } = frame.message;
  if (role !== 'assistant') return [];
  return [{ type: 'start', messageId: id, messageMetadata: metadata }, ...parts.flatMap(chunksOfPart)];
}

function chunksOfPart(part: UIMessage['parts'][number], index: number): UIMessageChunk[] {
  if (part.type === 'step-start') return [{ type: 'start-step' }];
  if (part.type === 'text' || part.type === 'reasoning') {
    const id = ('id' in part && part.id) || `earlier-${index}`;
    return [
      { type: `${part.type}-start`, id, providerMetadata: part.providerMetadata },
      { type: `${part.type}-delta`, id, delta: part.text },
      { type: `${part.type}-end`, id, ...('citations' in part && { citations: part.citations }) },
    ];
  }
  if (!isToolUIPart(part)) return [{ ...part }];
  const { toolCallId, title, providerExecuted, callProviderMetadata: providerMetadata } = part;
  const [toolName, dynamic] = [getToolName(part), part.type === 'dynamic-tool'];
  // A `tool-input-available` would make the chat call `onToolCall` a second time.
  const chunks: UIMessageChunk[] = [
    { type: 'tool-input-start', toolCallId, toolName, dynamic, title, providerExecuted, providerMetadata },
    { type: 'tool-input-delta', toolCallId, inputTextDelta: JSON.stringify(part.input) ?? '' },
  ];
  if (part.state === 'output-available')
    chunks.push({ type: 'tool-output-available', toolCallId, output: part.output });
  if (part.state === 'output-error') chunks.push({ type: 'tool-output-error', toolCallId, errorText: part.errorText });
  if (part.state === 'output-denied') chunks.push({ type: 'tool-output-denied', toolCallId });
  return chunks;
}
