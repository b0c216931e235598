export interface Finding {
  level: 'ok' | 'warn' | 'FAIL';
  subject: string;
  detail: string;
  mend?: string;
}

/** How long any one answer is waited for. */
export const PATIENCE_MS = 5000;

export const ok = (subject: string, detail: string): Finding => ({ level: 'ok', subject, detail });
export const warn = (subject: string, detail: string, mend: string): Finding => ({
  level: 'warn',
  subject,
  detail,
  mend,
});
export const fail = (subject: string, detail: string, mend: string): Finding => ({
  level: 'FAIL',
  subject,
  detail,
  mend,
});

/** An error's code and nothing else, since a driver's message may quote a URL or a password. */
export function codeOf(error: unknown): string {
  if (!(error instanceof Error)) return 'no answer';
  const { code } = error as { code?: unknown };
  return typeof code === 'string' ? code : codeOf(error.cause);
}

export function format({ level, subject, detail, mend }: Finding): string {
  const line = `${level.padEnd(6)}${subject.padEnd(12)}${detail}`;
  return mend ? `${line}\n${' '.repeat(18)}Mend: ${mend}` : line;
}
