// Every attribute that is read, apart from a sender's own labels and measures. None holds a header, a statement or a
// prompt. The path is only compared with the span's name, and is never stored.
import { isOwnKey, type Attributes, type Value } from '../span.js';

/** Each has its current name first, and then its older names and those of the AI SDK. */
const NAMES = {
  isRun: ['runfeed.run'],
  keyName: ['runfeed.key_name'],

  service: ['service.name'],
  version: ['service.version'],
  environment: ['deployment.environment.name', 'deployment.environment'],

  errorType: ['error.type'],
  exceptionType: ['exception.type'],
  exceptionMessage: ['exception.message'],
  exceptionEscaped: ['exception.escaped'],

  httpMethod: ['http.request.method', 'http.method'],
  httpRoute: ['http.route', 'url.template'],
  httpPath: ['url.path', 'http.target'],
  expressLayer: ['express.type'],
  httpStatus: ['http.response.status_code', 'http.status_code'],

  rpcSystem: ['rpc.system.name', 'rpc.system'],
  rpcService: ['rpc.service'],
  rpcMethod: ['rpc.method'],
  rpcStatus: [
    'rpc.response.status_code',
    'rpc.grpc.status_code',
    'rpc.connect_rpc.error_code',
    'rpc.jsonrpc.error_code',
  ],

  messagingSystem: ['messaging.system'],
  messagingOperation: ['messaging.operation.name', 'messaging.operation.type', 'messaging.operation'],
  destinationTemplate: ['messaging.destination.template'],
  destination: ['messaging.destination.name', 'messaging.source.name', 'messaging.destination'],
  isTemporary: ['messaging.destination.temporary', 'messaging.temp_destination'],
  isAnonymous: ['messaging.destination.anonymous'],

  aiOperation: ['gen_ai.operation.name'],
  aiSdkOperation: ['ai.operationId'],
  agent: ['gen_ai.agent.name', 'gen_ai.workflow.name', 'ai.telemetry.functionId'],
  model: ['gen_ai.request.model', 'ai.model.id', 'gen_ai.response.model'],
  provider: ['gen_ai.provider.name', 'gen_ai.system', 'ai.model.provider'],
  finishReasons: ['gen_ai.response.finish_reasons', 'ai.response.finishReason'],
  input_tokens: [
    'gen_ai.usage.input_tokens',
    'gen_ai.usage.prompt_tokens',
    'ai.usage.inputTokens',
    'ai.usage.promptTokens',
    'ai.usage.tokens',
  ],
  output_tokens: [
    'gen_ai.usage.output_tokens',
    'gen_ai.usage.completion_tokens',
    'ai.usage.outputTokens',
    'ai.usage.completionTokens',
  ],
  cache_read_tokens: ['gen_ai.usage.cache_read.input_tokens', 'ai.usage.cachedInputTokens'],
  cache_write_tokens: ['gen_ai.usage.cache_creation.input_tokens', 'ai.usage.inputTokenDetails.cacheWriteTokens'],
  reasoning_tokens: ['gen_ai.usage.reasoning.output_tokens', 'ai.usage.reasoningTokens'],
};

export type Attribute = keyof typeof NAMES;

const KNOWN = new Set(Object.values(NAMES).flat());

export const isRead = (key: string): boolean => KNOWN.has(key) || isOwnKey(key);

export function valueOf(attributes: Attributes | undefined, attribute: Attribute): Value | undefined {
  for (const name of NAMES[attribute]) {
    const value = attributes?.get(name);
    if (value !== undefined) return value;
  }
  return undefined;
}

/** Gives a string, a number or a flag as text. */
export const asText = (value: Value | undefined): string | undefined =>
  value === undefined || typeof value === 'object' ? undefined : String(value);

/** A resource's value is read again for each run, so a long text is not parsed. */
const MAX_DIGITS = 40;

/** Resource attributes from the environment are always strings, so a number may be given as its text. */
export function asNumber(value: Value | undefined): number | undefined {
  const number = typeof value === 'string' && value.length <= MAX_DIGITS && value.trim() !== '' ? Number(value) : value;
  return typeof number === 'number' && Math.abs(number) <= Number.MAX_SAFE_INTEGER ? number : undefined;
}

/** An empty text counts as none. */
export const textOf = (attributes: Attributes | undefined, attribute: Attribute): string | undefined =>
  asText(valueOf(attributes, attribute)) || undefined;

/** Some SDKs send a flag as the text "True" or "False". */
export function flagOf(attributes: Attributes | undefined, attribute: Attribute): boolean | undefined {
  const text = textOf(attributes, attribute)?.toLowerCase();
  return text === 'true' || text === 'false' ? text === 'true' : undefined;
}
