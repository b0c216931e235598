/** What the providers' own SDKs accumulate from a stream, restated as canonical items. They read from memory. */
import Anthropic from '@anthropic-ai/sdk';
import OpenAI from 'openai';
import { accumulateResponse } from 'openai/lib/responses/ResponseAccumulator';

function optionsServing(frames) {
  const body = frames.map((frame) => `${frame.type ? `event: ${frame.type}\n` : ''}data: ${JSON.stringify(frame)}\n\n`);
  const fetch = async () => new Response(body.join(''), { headers: { 'content-type': 'text/event-stream' } });
  return { apiKey: 'unused', baseURL: 'http://127.0.0.1', maxRetries: 0, logLevel: 'off', fetch };
}

const item = (kind, data) => ({ kind, data });
const listed = (list) => (list?.length ? JSON.stringify(list) : undefined);

/** The error that the provider sent. Any other is the SDK's complaint about the stream. */
async function providerErrorOf(stream) {
  try {
    await stream.done();
  } catch (thrown) {
    if (!thrown.error) throw thrown;
    return thrown.error.error ?? thrown.error;
  }
}

const errorItems = (error) =>
  error ? [item('error', { message: error.message, code: error.code ?? error.type })] : [];

function anthropicItem(block) {
  switch (block.type) {
    case 'text':
      return item('message', { role: 'assistant', text: block.text, citations: listed(block.citations) });
    case 'thinking':
      return item('reasoning', { text: block.thinking, signature: block.signature || undefined });
    case 'redacted_thinking':
      return item('reasoning', { text: '', encrypted: block.data });
    case 'web_search_tool_result': {
      const is_error = Array.isArray(block.content) ? undefined : true;
      return item('tool_result', { call_id: block.tool_use_id, text: JSON.stringify(block.content), is_error });
    }
    default:
      // The SDK keeps the text that it parses `input` from in this hidden property.
      return item('tool_call', {
        call_id: block.id,
        name: block.name,
        arguments: block.__json_buf || JSON.stringify(block.input),
      });
  }
}

export async function anthropicSdkItems(frames) {
  const stream = new Anthropic(optionsServing(frames)).messages.stream({
    model: 'claude-test',
    max_tokens: 1,
    messages: [],
  });
  let message;
  stream.on('streamEvent', (_, snapshot) => (message = snapshot));
  const error = await providerErrorOf(stream);
  const { usage } = message;
  return [
    ...message.content.map(anthropicItem),
    item('usage', {
      response_id: message.id,
      model: message.model,
      stop_reason: message.stop_reason ?? undefined,
      input_tokens:
        usage.input_tokens + (usage.cache_read_input_tokens ?? 0) + (usage.cache_creation_input_tokens ?? 0),
      output_tokens: usage.output_tokens,
      cached_input_tokens: usage.cache_read_input_tokens,
      cache_write_tokens: usage.cache_creation_input_tokens,
      reasoning_tokens: usage.output_tokens_details?.thinking_tokens,
    }),
    ...errorItems(error),
  ];
}

export async function chatSdkItems(frames) {
  const stream = new OpenAI(optionsServing(frames)).chat.completions.stream({ model: 'gpt-test', messages: [] });
  let completion;
  // Reasoning is no part of OpenAI's own chunks: its SDK passes the pieces on, and does not join them.
  const thoughts = [];
  stream.on('chunk', (chunk, snapshot) => {
    completion = snapshot;
    for (const { index, delta } of chunk.choices) {
      thoughts[index] = (thoughts[index] ?? '') + (delta.reasoning_content ?? delta.reasoning ?? '');
    }
  });
  const error = await providerErrorOf(stream);
  const { id, model, choices, usage } = completion;
  const itemsOf = ({ index, message: { role, content, refusal, tool_calls = [], function_call } }) =>
    [
      thoughts[index] && item('reasoning', { text: thoughts[index] }),
      (content || refusal) && item('message', { role, text: content ?? '', refusal }),
      ...tool_calls.map((call) => item('tool_call', { call_id: call.id, ...call.function })),
      function_call && item('tool_call', { call_id: `${id}-${index}`, ...function_call }),
    ]
      .filter(Boolean)
      .map(({ kind, data }) => item(kind, { ...data, choice: index || undefined }));
  return [
    ...choices.flatMap(itemsOf),
    item('usage', {
      response_id: id,
      model,
      stop_reason: choices[0]?.finish_reason ?? undefined,
      input_tokens: usage?.prompt_tokens,
      output_tokens: usage?.completion_tokens,
      cached_input_tokens: usage?.prompt_tokens_details.cached_tokens,
      reasoning_tokens: usage?.completion_tokens_details.reasoning_tokens,
    }),
    ...errorItems(error),
  ];
}

function outputItems(output) {
  const call_id = output.call_id ?? output.id;
  switch (output.type) {
    case 'message':
      return output.content.map(({ text = '', refusal, annotations }) =>
        item('message', { role: output.role, text, refusal, citations: listed(annotations) }),
      );
    case 'reasoning': {
      const texts = [...output.summary, ...(output.content ?? [])].map(({ text }) => text).filter(Boolean);
      return [item('reasoning', { text: texts.join('\n\n'), encrypted: output.encrypted_content ?? undefined })];
    }
    case 'web_search_call':
      return [item('tool_call', { call_id, name: 'web_search', arguments: JSON.stringify({ action: output.action }) })];
    default:
      return [
        item('tool_call', { call_id, name: output.name, arguments: output.arguments ?? output.input }),
        ...(output.output ? [item('tool_result', { call_id, text: output.output })] : []),
      ];
  }
}

export async function responsesSdkItems(frames) {
  const stream = new OpenAI(optionsServing(frames)).responses.stream({ model: 'gpt-test', input: '' });
  // The stream hides its snapshot when it fails, so its accumulator is also run beside it.
  let [snapshot, errorEvent] = [];
  stream.on('event', (event) => {
    snapshot = accumulateResponse(event, snapshot);
    if (event.type === 'error') errorEvent = event;
  });
  const thrown = await providerErrorOf(stream).catch((error) => errorEvent ?? Promise.reject(error));
  const error = thrown ?? errorEvent;
  const { id, model, status, incomplete_details, output, usage } = error ? snapshot : await stream.finalResponse();
  return [
    ...output.flatMap(outputItems),
    item('usage', {
      response_id: id,
      model,
      stop_reason: error ? undefined : (incomplete_details?.reason ?? status),
      input_tokens: usage?.input_tokens,
      output_tokens: usage?.output_tokens,
      cached_input_tokens: usage?.input_tokens_details.cached_tokens,
      reasoning_tokens: usage?.output_tokens_details.reasoning_tokens,
    }),
    ...errorItems(error),
  ];
}
