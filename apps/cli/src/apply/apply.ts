// Applies a file in three steps: read it, plan against the server, and make the changes. A mistake in either of the first
// two ends the command, so nothing changes until the whole file has passed.
import { setTimeout as sleep } from 'node:timers/promises';
import { hasScope, type Me } from '#protocol';
import { explain, hasStatus, type Session } from '../shared/session.js';
import { note, type Colour, type Output } from '../shared/terminal.js';
import { openFile } from './place.js';
import { Plan, type Change } from './plan.js';
import { planWorkspace, readWorkspaces } from './workspaces.js';

export interface ApplyOptions {
  file: string;
  dryRun?: boolean;
  prune?: boolean;
  waitSeconds: number;
}

const STATUSES_WHILE_STARTING = [0, 502, 503, 504];
const POLL_MS = 500;

const COLOURS: Record<Change['action'], Colour> = { create: 'green', update: 'cyan', replace: 'yellow', delete: 'red' };

async function identify({ runfeed }: Session, seconds: number): Promise<Me> {
  const deadline = performance.now() + seconds * 1000;
  for (let attempt = 0; ; attempt++) {
    try {
      return await runfeed.me();
    } catch (error) {
      const isStarting = STATUSES_WHILE_STARTING.some((status) => hasStatus(error, status));
      if (!isStarting || performance.now() >= deadline) throw error;
      if (attempt === 0) note(`Waiting up to ${seconds} s for Runfeed.`);
      await sleep(POLL_MS);
    }
  }
}

function show(output: Output, { action, workspace, kind, name, detail }: Change): Promise<void> {
  if (output.isJson) return output.json(JSON.stringify({ action, workspace, kind, name, detail }));
  return output.line([
    { text: action, colour: COLOURS[action], width: 7 },
    { text: kind, width: 12 },
    { text: name === undefined ? workspace : `${workspace}/${name}`, colour: 'bold' },
    { text: detail ?? '', colour: 'dim' },
  ]);
}

export async function apply(session: Session, options: ApplyOptions): Promise<void> {
  const root = await openFile(options.file);
  const declared = await readWorkspaces(root, session.workspace);

  const me = await identify(session, options.waitSeconds);
  if (me.role === 'member' || me.read_only || !hasScope(me, 'manage'))
    throw new Error('This needs an admin or operator key that has the scope manage, and is not read-only.');
  const plan = new Plan(me, options.prune ?? false);
  for (const workspace of declared) await planWorkspace(plan, session.runfeed.in(workspace.id), workspace);
  root.file.stopAtMistakes();

  const changes = plan.inOrder();
  for (const [made, change] of changes.entries()) {
    try {
      if (!options.dryRun) await change.make();
    } catch (error) {
      note(change.at.describe(explain(error)));
      throw new Error(`Stopped after ${made} of ${changes.length} changes. Apply the file again to go on.`);
    }
    await show(session.output, change);
  }
  for (const text of plan.notes) note(text);
  const count = `${changes.length} ${changes.length === 1 ? 'change' : 'changes'}`;
  note(changes.length === 0 ? 'Nothing to change.' : options.dryRun ? `Would make ${count}.` : `Made ${count}.`);
}
