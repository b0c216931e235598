// The conventions for generative AI, and the AI SDK's own telemetry.
import type { Span } from '../span.js';
import { textOf, valueOf } from './attributes.js';

export const TOKEN_MEASURES = [
  'input_tokens',
  'output_tokens',
  'cache_read_tokens',
  'cache_write_tokens',
  'reasoning_tokens',
] as const;

export const reportsTokens = ({ attributes }: Span): boolean =>
  valueOf(attributes, 'input_tokens') !== undefined || valueOf(attributes, 'output_tokens') !== undefined;

/** These are parts of an agent's work, and call no model themselves. */
const STEPS = /^(execute_tool|agent_step|create_agent|retrieval|ai\.toolCall)$/;

/**
 * A `model` span is one call of a model. An `agent` span lies around such calls in the same process, and its usage is the
 * sum of theirs. Each span says by itself which it is, since the two may come in different exports.
 */
export function aiKindOf(span: Span): 'model' | 'agent' | undefined {
  const { attributes, kind } = span;
  const [operation, sdkOperation] = [textOf(attributes, 'aiOperation'), textOf(attributes, 'aiSdkOperation')];
  if (STEPS.test(operation ?? sdkOperation ?? '')) return reportsTokens(span) ? 'model' : undefined;
  if (sdkOperation) return /\.do[A-Z]\w*$/.test(sdkOperation) ? 'model' : 'agent';
  // The client of a remote agent has the only span that tells of its tokens.
  if (operation === 'invoke_agent' || operation === 'invoke_workflow') return kind === 'CLIENT' ? 'model' : 'agent';
  return operation || textOf(attributes, 'model') || reportsTokens(span) ? 'model' : undefined;
}

export function aiNameOf({ attributes }: Span): string | undefined {
  const [operation, sdkOperation] = [textOf(attributes, 'aiOperation'), textOf(attributes, 'aiSdkOperation')];
  const [agent, model] = [textOf(attributes, 'agent'), textOf(attributes, 'model')];
  const verb = operation ?? sdkOperation;
  const target = !operation || operation.startsWith('invoke_') ? (agent ?? model) : model;
  return verb && target && `${verb} ${target}`;
}

export function hasFinishedWithError({ attributes }: Span): boolean {
  const reasons = valueOf(attributes, 'finishReasons');
  return (Array.isArray(reasons) ? reasons : [reasons]).includes('error');
}
