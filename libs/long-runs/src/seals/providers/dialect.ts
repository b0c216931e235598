import type { CanonicalData, CanonicalItem } from '#protocol';
import { withoutUndefined } from './fields.js';
import { OtherItems } from './other-items.js';

/** A canonical item without its `provider` field. */
export type Content = {
  [Kind in keyof CanonicalData]: { kind: Kind; data: CanonicalData[Kind] & { choice?: number } };
}[keyof CanonicalData];

/**
 * Adds a native frame to the provider's responses, and returns whether all its content has its right place there. It never
 * throws, and it is also given the frames of other formats, which it must leave alone.
 */
export type Dialect = (frame: unknown, responses: ProviderResponses) => boolean;

/** One response of a model, built up from its native frames. */
export abstract class ModelResponse {
  readonly usage: CanonicalData['usage'] = {};
  /** What came beside the response's content, and so has no place within it. */
  readonly others = new OtherItems();
  error: CanonicalData['error'] | undefined;
  beganMidway = false;
  ended = false;

  protected abstract content(): Content[];

  /** Whether later native frames may belong to this response. */
  get isOpen(): boolean {
    return !this.ended && !this.error;
  }

  get lacksStart(): boolean {
    return this.beganMidway;
  }

  get lacksEnd(): boolean {
    return this.isOpen;
  }

  /** `[DONE]` may follow any response, but it ends one only in a dialect that has no other end marker. */
  onDoneMarker(): void {}

  /** Counts are cumulative, so a later one replaces an earlier one. */
  report(usage: CanonicalData['usage']): void {
    Object.assign(this.usage, withoutUndefined(usage));
  }

  protected closingItems(): Content[] {
    const usage: Content = { kind: 'usage', data: this.usage };
    return this.error ? [usage, { kind: 'error', data: this.error }] : [usage];
  }

  items(provider: string): CanonicalItem[] {
    return [...this.content(), ...this.others.content(), ...this.closingItems()].map(
      ({ kind, data }) => ({ kind, data: { provider, ...withoutUndefined(data) } }) as CanonicalItem,
    );
  }
}

/** An error or other content that came outside any response, and so has no usage. */
class Outside extends ModelResponse {
  override ended = true;

  protected content(): Content[] {
    return [];
  }

  protected override closingItems(): Content[] {
    return super.closingItems().filter(({ kind }) => kind === 'error');
  }
}

/** One provider's responses, which come one after another. Those of different providers may interleave. */
export class ProviderResponses {
  latest: ModelResponse | undefined;

  /** `isWhole` says that no native frame is lost, so that an odd order or a missing start is just the server's way. */
  constructor(
    readonly isWhole: boolean,
    private readonly onBegin: (response: ModelResponse) => void,
  ) {}

  open<Response extends ModelResponse>(type: new () => Response): Response | undefined {
    return this.latest instanceof type && this.latest.isOpen ? this.latest : undefined;
  }

  begin<Response extends ModelResponse>(response: Response): Response {
    this.onBegin(response);
    this.latest = response;
    return response;
  }

  beginMidway<Response extends ModelResponse>(response: Response): Response {
    response.beganMidway = true;
    return this.begin(response);
  }

  /** Keeps a value that fits no kind of item, with the latest response. */
  keep(type: string, value: unknown): void {
    this.others.add(type, value);
  }

  /** Keeps these fields of a frame, which a server may repeat in the next. */
  keepFields(fields: [string, unknown][]): void {
    for (const [name, value] of fields) this.others.addOnce(name, value);
  }

  fail(error: CanonicalData['error']): void {
    const response = this.latest?.isOpen ? this.latest : this.begin(new Outside());
    response.error = error;
  }

  private get others(): OtherItems {
    return (this.latest ?? this.begin(new Outside())).others;
  }
}

/** A run's responses, in the order in which they began. */
export class Transcript {
  readonly responses: { provider: string; response: ModelResponse }[] = [];
  private readonly byProvider = new Map<string, ProviderResponses>();

  constructor(private readonly isWhole: boolean) {}

  responsesOf(provider: string): ProviderResponses {
    const responses =
      this.byProvider.get(provider) ??
      new ProviderResponses(this.isWhole, (response) => this.responses.push({ provider, response }));
    this.byProvider.set(provider, responses);
    return responses;
  }
}
