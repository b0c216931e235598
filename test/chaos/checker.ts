import { isDeepStrictEqual } from 'node:util';
import { expectedEvents, isAudit } from '../harness/index.js';
import { markOf } from './vocabulary.js';

export const cursorOf = (event) => event.position ?? event.seq;

/**
 * Compares the readers' records with the committed logs, and the logs with the acknowledged writes. `abandoned` holds the
 * logs of each primary that a failover replaced. Only their events may be missing, and only from the gaps that the logs declare.
 */
export function check({ logs, abandoned, acknowledged, readers }) {
  const findings = { lost: [], repeated: [], reordered: [], leaked: [], altered: [], reused: [], untold: [] };
  const losses = new Map(Array.from(logs.keys(), (workspace) => [workspace, lossOf(workspace, logs, abandoned)]));
  for (const [workspace, log] of logs) checkNumbers(findings, workspace, log, losses.get(workspace));
  const everSeen = [
    ...[logs, ...abandoned].flatMap((each) => [...each.values()].flat()),
    ...acknowledged.map(({ envelope }) => envelope),
    ...readers.flatMap(({ feed }) => feed.events),
  ];
  checkReuse(findings, everSeen);
  const survived = acknowledged.filter(({ envelope }) => !losses.get(envelope.workspace_id).has(envelope));
  checkWrites(findings, logs, survived);
  checkLedger(findings, logs);
  for (const reader of readers) checkReader(findings, logs.get(reader.workspace), losses.get(reader.workspace), reader);
  return findings;
}

/** A log's gaps as its events `log.recovered` declare them, and the events of old primaries that lie in those. */
function lossOf(workspace, logs, abandoned) {
  const log = logs.get(workspace);
  const recoveries = logs.get(workspace ?? '_system').filter(({ type }) => type === 'log.recovered');
  const gaps = recoveries.map(({ data }) => {
    const after = workspace ? data.kept_through_seq : data.kept_through_position;
    return { after, before: cursorOf(log.find((event) => cursorOf(event) > after)) };
  });
  const isInGap = (cursor) => gaps.some(({ after, before }) => cursor > after && cursor < before);
  const events = abandoned.flatMap((old) => old.get(workspace) ?? []).filter((event) => isInGap(cursorOf(event)));
  const names = new Set(events.map((event) => `${cursorOf(event)} ${event.id}`));
  return { gaps, isInGap, events, has: (event) => names.has(`${cursorOf(event)} ${event.id}`) };
}

function checkNumbers(findings, workspace, log, { gaps }) {
  log.forEach((event, index) => {
    const previous = index > 0 ? cursorOf(log[index - 1]) : 0;
    if (cursorOf(event) !== previous + 1 && !gaps.some(({ after }) => after === previous))
      findings.lost.push(`The log of ${workspace ?? 'all'} has a gap after ${previous}`);
  });
}

function checkReuse(findings, events) {
  const named = new Map();
  for (const { id, seq, position, workspace_id } of events) {
    for (const name of id ? [`seq ${seq} of ${workspace_id}`, position && `position ${position}`] : []) {
      if (name && (named.get(name) ?? id) !== id) findings.reused.push(`${name} names two events`);
      named.set(name, id);
    }
  }
}

function workspaceLogs(logs) {
  return [...logs].filter(([workspace]) => workspace !== undefined);
}

function checkWrites(findings, logs, acknowledged) {
  const byMark = new Map();
  for (const event of workspaceLogs(logs).flatMap(([, log]) => log)) {
    if (isAudit(event)) continue;
    if (byMark.has(markOf(event))) findings.repeated.push(`${markOf(event)} is twice in the log`);
    else byMark.set(markOf(event), event);
  }
  for (const { mark, envelope } of acknowledged) {
    if (!byMark.has(mark)) findings.lost.push(`${mark} was acknowledged, but is not in the log`);
    else if (!isDeepStrictEqual(envelope, byMark.get(mark))) findings.altered.push(`The reply to ${mark} differs`);
  }
  const written = new Set(acknowledged.map(({ mark }) => mark));
  for (const mark of byMark.keys()) {
    if (!written.has(mark)) findings.altered.push(`${mark} is in the log, but was never acknowledged`);
  }
}

/** The log across workspaces must hold each workspace's own log, whole and in order. */
function checkLedger(findings, logs) {
  const all = logs.get(undefined);
  for (const [workspace, log] of workspaceLogs(logs)) {
    const received = all.filter((event) => event.workspace_id === workspace).map((event) => ({ ...event }));
    for (const event of received) delete event.position;
    compare(findings, `The ledger's part of ${workspace}`, { received, allowed: log, required: log });
  }
}

function checkReader(findings, log, loss, { label, key, filter, after, revoked, expired, isStream, feed }) {
  const visible = expectedEvents(log, key, { filter, after });
  const [received, gone] = [false, true].map((isLost) => feed.events.filter((event) => loss.has(event) === isLost));
  compare(findings, label, {
    received: gone,
    allowed: expectedEvents(loss.events, key, { filter, after }),
    required: [],
  });
  if (isStream && gone.length > 0 && !expired) findings.untold.push(`${label} had lost events, and got no 410`);
  if (expired) {
    const cursor = feed.cursor ?? after;
    if (!loss.isInGap(cursor)) findings.lost.push(`${label} got 410 at ${cursor}, which was not lost`);
    const passed = visible.filter((event) => cursorOf(event) < cursor);
    return compare(findings, label, { received, allowed: passed, required: passed });
  }
  if (!revoked) return compare(findings, label, { received, allowed: visible, required: visible });

  const revocation = log.find((event) => event.type === 'key.revoked' && event.name === key.name);
  if (!revocation) return void findings.lost.push(`The revocation of ${key.name} is not in the log`);
  const allowed = visible.filter((event) => event.seq < revocation.seq);
  // A revoked key may be cut off early, but it must have got all that its cursor has passed.
  const required = allowed.filter((event) => event.seq <= feed.cursor);
  compare(findings, label, { received, allowed, required });
}

function compare(findings, label, { received, allowed, required }) {
  const note = (kind, event) => findings[kind].push(`${label}: ${cursorOf(event)} of ${event.workspace_id}`);
  const byId = new Map(allowed.map((event) => [event.id, event]));
  const seen = new Set();
  let newest = 0;
  for (const event of received) {
    if (!byId.has(event.id)) note('leaked', event);
    else if (seen.has(event.id)) note('repeated', event);
    else if (cursorOf(event) < newest) note('reordered', event);
    else if (!isDeepStrictEqual(event, byId.get(event.id))) note('altered', event);
    seen.add(event.id);
    newest = Math.max(newest, cursorOf(event));
  }
  for (const event of required) if (!seen.has(event.id)) note('lost', event);
}
