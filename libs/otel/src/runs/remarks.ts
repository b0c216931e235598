import { LIMITS, type TracesReply } from '#protocol';

export const MAX_LABELS = 64;
/** With these two limits, a run fits an event even if JSON needs six bytes for each of its characters. */
export const LABEL_CHARACTERS = 4096;
export const ERROR_CHARACTERS = 2000;

const { nameCharacters, measuresPerRun } = LIMITS;

/** The two reasons for which a span is rejected. */
const REJECTIONS = {
  unreadable: 'Rejected spans that cannot be decoded',
  ids: 'Rejected spans that lack a trace id of 16 bytes or a span id of 8 (hex in JSON, and not all zero)',
};

/** None quotes the request, since an exporter writes them to its log. */
const WARNINGS = {
  resource: 'A resource cannot be decoded, so its runs lack its attributes.',
  cut: `A name, code or label was cut to ${nameCharacters} characters, or an error to ${ERROR_CHARACTERS}.`,
  label: `A runfeed.label.* was left out. It needs a name of 1 to ${nameCharacters} characters, and a string, a number or a boolean.`,
  labels: `Labels were left out. A run takes ${MAX_LABELS}, with ${LABEL_CHARACTERS} characters in all.`,
  measure: 'A measure was left out. It needs a name of 1 to 64 letters, digits, "_", ".", ":" and "-", and a number.',
  measures: `Measures were left out. A run takes ${measuresPerRun}.`,
  keyName: `runfeed.key_name was left out. It must name one subject, in 1 to ${nameCharacters} characters.`,
  keyNameForbidden: "runfeed.key_name was left out, as only an admin's key may set it.",
  noTime: 'A start or an end is missing or wrong, so the run has no duration. Times are nanoseconds since 1970.',
  future: "A span ends in the future, so it was moved back to end now. Check the sender's clock.",
};

export type Warn = (warning: keyof typeof WARNINGS) => void;

/** What an exporter is told about its spans, through OTLP's partial success. */
export class Remarks {
  private readonly rejections = new Map<keyof typeof REJECTIONS, number>();
  private readonly warnings = new Set<keyof typeof WARNINGS>();

  reject(reason: keyof typeof REJECTIONS): void {
    this.rejections.set(reason, (this.rejections.get(reason) ?? 0) + 1);
  }

  readonly warn: Warn = (warning) => void this.warnings.add(warning);

  reply(): TracesReply {
    const rejections = [...this.rejections];
    const sentences = [
      ...rejections.map(([reason, count]) => `${REJECTIONS[reason]}: ${count}.`),
      ...[...this.warnings].map((warning) => WARNINGS[warning]),
    ];
    if (sentences.length === 0) return {};
    const rejected = rejections.reduce((sum, [, count]) => sum + count, 0);
    return { partialSuccess: { rejectedSpans: String(rejected), errorMessage: sentences.join(' ') } };
  }
}
