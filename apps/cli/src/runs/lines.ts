import type { Envelope, Run, RunEnvelope, RunProgress, SealEnvelope } from '#client';
import { exactJson } from '#protocol';
import type { Cell, Colour, Output } from '../shared/terminal.js';

const STATUS_COLOURS: Record<string, Colour> = { success: 'green', error: 'red', cancelled: 'yellow', running: 'cyan' };

type Outcome = RunEnvelope['entry'] & Omit<RunEnvelope, 'entry' | 'run_id' | 'ts'>;

function duration(ms: number | undefined): string {
  if (ms === undefined) return '';
  return ms < 1000 ? `${Number(ms.toFixed(ms < 10 ? 1 : 0))} ms` : `${(ms / 1000).toFixed(1)} s`;
}

/** Formats a time in the local time zone, with the date unless it is today. */
function clock(instant: string): string {
  const time = new Date(instant);
  const local = new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString();
  const hours = local.slice(11, 19);
  return time.toDateString() === new Date().toDateString() ? hours : `${local.slice(0, 10)} ${hours}`;
}

const amountOf = ({ done, total }: RunProgress): string => (total === undefined ? `${done}` : `${done} of ${total}`);

function controlCells({ status, attempt = 1, parent_run_id, progress, ...run }: Outcome): Cell[] {
  const isCancelling = status === 'running' && run.cancel_requested_at !== undefined;
  return [
    attempt > 1 ? `attempt ${attempt}` : '',
    progress ? [amountOf(progress), progress.message].filter(Boolean).join(': ') : '',
    { text: [isCancelling && 'cancelling', run.cancel_reason].filter(Boolean).join(': '), colour: 'yellow' },
    { text: parent_run_id ? `${attempt > 1 ? 'retry' : 'child'} of ${parent_run_id}` : '', colour: 'dim' },
  ];
}

function outcomeCells(run: Outcome): Cell[] {
  const rows = run.rows === undefined ? '' : `${run.rows} ${run.rows === 1 ? 'row ' : 'rows'}`;
  return [
    { text: run.status, colour: STATUS_COLOURS[run.status], width: 9 },
    { text: run.source, colour: 'dim', width: 6 },
    { text: run.query ?? run.name ?? run.kind ?? '-', colour: 'bold', width: 20 },
    { text: run.key_name, width: 16 },
    duration(run.duration_ms).padStart(7),
    rows && rows.padStart(11),
    { text: [run.code, run.error].filter(Boolean).join(': '), colour: 'red' },
    ...controlCells(run),
  ];
}

function lackOf({ missing_frames, unknown_frames, missing_text }: SealEnvelope): string {
  if (missing_text) return 'text is missing';
  return unknown_frames > 0 && missing_frames === 0 ? 'native frames were not translated' : 'native frames are missing';
}

type Detail = Exclude<Envelope, RunEnvelope>;

function aboutCells(event: Detail): Cell[] {
  const bold = (text: string): Cell => ({ text, colour: 'bold' });
  const ofRun = ({ run_id }: { run_id: string }): Cell => ({ text: `run ${run_id}`, colour: 'dim' });
  switch (event.type) {
    case 'run.step':
      return [bold(`#${event.index} ${event.name}`), { text: event.status, colour: STATUS_COLOURS[event.status] }];
    case 'run.progress':
      return [bold(amountOf(event)), event.message ?? '', ofRun(event)];
    case 'run.cancel_requested':
      return [`by ${event.subject ?? event.actor}`, { text: event.reason ?? '', colour: 'yellow' }, ofRun(event)];
    case 'run.signal':
      return [bold(event.name), `by ${event.subject ?? event.actor}`, ofRun(event)];
    case 'run.hidden':
      return [ofRun(event)];
    case 'canonical':
      return [bold(`#${event.index} ${event.kind}`), event.parts > 1 ? `part ${event.part + 1} of ${event.parts}` : ''];
    case 'canonical.complete':
      return [
        bold(`revision ${event.revision}`),
        `${event.events} ${event.events === 1 ? 'event' : 'events'}`,
        { text: event.degraded ? `degraded: ${lackOf(event)}` : '', colour: 'yellow' },
      ];
    case 'change':
      return [bold(`${event.resource} ${event.resource_id}`)];
    default:
      return [bold(event.name ?? '')];
  }
}

function bodyCells(event: Envelope, data: string): Cell[] {
  if ('entry' in event) return outcomeCells({ ...event, ...event.entry });
  return [{ text: event.type, colour: 'cyan', width: 18 }, ...aboutCells(event), data];
}

/** The number shown is the cursor that `--after` takes. `data` is the event's, as JSON. */
function eventLine(event: Envelope, data: string): Cell[] {
  return [
    { text: clock(event.ts), colour: 'dim' },
    { text: String(event.position ?? event.seq).padStart(5), colour: 'dim' },
    event.position === undefined ? '' : { text: event.workspace_id, width: 10 },
    ...bodyCells(event, data),
  ];
}

export function printEvent(output: Output, event: Envelope): Promise<void> {
  const json = exactJson(event);
  if (output.isJson) return output.json(json);
  return output.line(eventLine(JSON.parse(json) as Envelope, 'data' in event ? exactJson(event.data) : ''));
}

export function runLine(run: Run, withWorkspace: boolean): Cell[] {
  return [
    { text: run.id, colour: 'dim' },
    { text: clock(run.started_at), colour: 'dim' },
    withWorkspace ? { text: run.workspace_id, width: 10 } : '',
    ...outcomeCells(run),
  ];
}
