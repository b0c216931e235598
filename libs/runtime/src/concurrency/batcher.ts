import { Problem } from '#protocol';

interface Call<Input, Output> {
  input: Input;
  result: Promise<Output>;
  resolve: (output: Output) => void;
  reject: (error: unknown) => void;
}

export interface BatcherOptions<Input, Output> {
  /** Answers each input, in order. */
  run: (inputs: Input[]) => Promise<Output[]>;
  /** Waiting calls with the same key share one answer. */
  keyOf: (input: Input) => string;
  weightOf?: (input: Input) => number;
  maxWeight: number;
  /** After a shared batch with room to spare, the next waits until this much later, so that a crowd shares few. */
  spacingMs?: number;
}

const MAX_WAITING = 50_000;

/**
 * Lets concurrent calls share a round trip. A call never joins a batch that is already under way, so its answer is
 * read after the call was made.
 */
export class Batcher<Input, Output> {
  private readonly waiting = new Map<string, Call<Input, Output>>();
  private busy = false;
  private nextStartAt = 0;

  constructor(private readonly options: BatcherOptions<Input, Output>) {}

  call(input: Input): Promise<Output> {
    const key = this.options.keyOf(input);
    const same = this.waiting.get(key);
    if (same) return same.result;
    if (this.waiting.size >= MAX_WAITING) {
      return Promise.reject(new Problem('unavailable', 'Too many reads are waiting. Try again shortly.'));
    }
    let settle!: Pick<Call<Input, Output>, 'resolve' | 'reject'>;
    const result = new Promise<Output>((resolve, reject) => (settle = { resolve, reject }));
    this.waiting.set(key, { input, result, ...settle });
    if (!this.busy) this.schedule();
    return result;
  }

  private schedule(): void {
    this.busy = true;
    const waitMs = this.nextStartAt - performance.now();
    if (waitMs >= 1) setTimeout(() => void this.runBatch(), waitMs);
    else setImmediate(() => void this.runBatch());
  }

  private async runBatch(): Promise<void> {
    const batch = this.take();
    const crowded = batch.length > 1 && this.waiting.size === 0;
    this.nextStartAt = crowded ? performance.now() + (this.options.spacingMs ?? 0) : 0;
    try {
      const outputs = await this.options.run(batch.map((call) => call.input));
      batch.forEach((call, index) => call.resolve(outputs[index] as Output));
    } catch (error) {
      for (const call of batch) call.reject(error);
    }
    this.busy = false;
    if (this.waiting.size > 0) this.schedule();
  }

  private take(): Call<Input, Output>[] {
    const batch: Call<Input, Output>[] = [];
    let weight = 0;
    for (const [key, call] of this.waiting) {
      weight += this.options.weightOf?.(call.input) ?? 1;
      if (batch.length > 0 && weight > this.options.maxWeight) break;
      batch.push(call);
      this.waiting.delete(key);
    }
    return batch;
  }
}
