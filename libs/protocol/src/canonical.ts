/** Where an item came from: a provider's frames, or the step with this index. */
type Origin = { provider: string } | { step: number };

/** Every value is flat, and nested content is JSON text, so that any item can be split by cutting its strings. */
export interface CanonicalData {
  message: { role: string; text: string; refusal?: string; citations?: string };
  reasoning: { text: string; signature?: string; encrypted?: string };
  /** `arguments` is the text that the model wrote, which after an error may not be whole JSON. */
  tool_call: { call_id: string; name: string; arguments: string };
  /** `name` is that of the step that answered a provider's call. `status` marks the data of a step that never ended. */
  tool_result: { call_id: string; text: string; is_error?: boolean; name?: string; status?: 'running' };
  /** Ends each response. `input_tokens` includes the cached ones, and `output_tokens` those of reasoning. */
  usage: {
    response_id?: string;
    model?: string;
    stop_reason?: string;
    input_tokens?: number;
    output_tokens?: number;
    cached_input_tokens?: number;
    reasoning_tokens?: number;
  };
  error: { message: string; code?: string };
}

/** One thing that happened in a run, in no provider's dialect. `choice` is set for a response's second and later ones. */
export type CanonicalItem = {
  [Kind in keyof CanonicalData]: { kind: Kind; data: CanonicalData[Kind] & Origin & { choice?: number } };
}[keyof CanonicalData];
