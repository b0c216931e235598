import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { KeyWatcher } from '#access';
import { Database, type Queryable } from '#postgres';
import { actorOf, DEFAULT_TEXT_CHANNEL, invalid, LIMITS, Problem, type DeltaInput, type Writer } from '#protocol';
import { Batcher, counter, FairCache } from '#runtime';
import { runIsOver } from '../run-life.js';
import { RunFinder } from '../run-store.js';
import { RunTexts, type AppendOutcome, type TextPiece, type TextWriter } from './run-texts.js';

const CACHE_BYTES = 24 * 1024 * 1024;

const REFUSALS: Record<Exclude<AppendOutcome, 'appended' | 'ended' | 'lost'> | 'unavailable', () => Problem> = {
  unavailable: () => new Problem('unavailable', 'Redis is out of reach or full. Send these deltas again.'),
  full: () => new Problem('too_large', `A run streams at most ${LIMITS.textBytes / 2 ** 20} MiB. Go on in a new run.`),
  too_many_channels: () =>
    invalid({ field: 'channel', detail: `A run has at most ${LIMITS.textChannels} channels. Use one that it has.` }),
  workspace_full: () =>
    new Problem(
      'rate_limited',
      "This workspace's runs hold all the text that they may. Finish some, or have an operator raise RUNFEED_TEXT_MEMORY_MB.",
    ),
  all_full: () =>
    new Problem(
      'unavailable',
      'There is no room for more text. Try again, or have an operator raise RUNFEED_TEXT_MEMORY_MB.',
    ),
};

function textLost(stored_bytes: number): Problem {
  const detail =
    "Redis has lost some of this run's text, so these deltas were not taken. Send again all that came after stored_bytes.";
  return new Problem('text_lost', detail, { stored_bytes });
}

/** A running run that a particular key is known to be allowed to write to. */
interface KnownRun extends TextWriter {
  renewalGapMs: number;
  renewedAt: number;
  renewal?: Promise<void>;
}

/** Merges consecutive deltas of the same text channel. */
function piecesOf(deltas: DeltaInput[]): TextPiece[] {
  const pieces: TextPiece[] = [];
  let end = 0;
  for (const { channel, offset, text } of deltas) {
    if (text === '') continue;
    const last = pieces.at(-1);
    if (last?.[0] === (channel ?? DEFAULT_TEXT_CHANNEL) && offset === end) last[2] += text;
    else pieces.push([channel ?? DEFAULT_TEXT_CHANNEL, offset, text]);
    end = offset + Buffer.byteLength(text);
  }
  return pieces;
}

function newChannelsOf(pieces: TextPiece[], known: string[]): string[] {
  const added = pieces.filter(([channel]) => !known.includes(channel));
  return added.length === 0 ? [] : [...new Set(added.map(([channel]) => channel))];
}

/** Sends deltas to Redis. It asks PostgreSQL once per run and text channel, then about once a second for all runs. */
@Injectable()
export class Deltas {
  private readonly accepted = counter('deltas_total', 'Deltas that this process passed to Redis.');
  private readonly known = new FairCache<KnownRun>(CACHE_BYTES);
  private readonly renewals = new Batcher<string, boolean>({
    run: (runIds) => renewRuns(this.database.main, runIds),
    keyOf: (runId) => runId,
    maxWeight: 1000,
    spacingMs: 20,
  });
  private readonly additions = new Batcher<NewChannels, string[] | undefined>({
    run: (additions) => addChannels(this.database.main, additions),
    keyOf: (addition) => JSON.stringify(addition),
    maxWeight: 200,
    spacingMs: 10,
  });

  constructor(
    private readonly finder: RunFinder,
    private readonly database: Database,
    private readonly texts: RunTexts,
    private readonly watcher: KeyWatcher,
  ) {}

  /** `knownBytes` is the size of the stored text after the writer's last post. Gives its size now, if Redis was asked. */
  async post(
    writer: Writer,
    id: string,
    input: DeltaInput | DeltaInput[],
    knownBytes = 0,
  ): Promise<number | undefined> {
    const key = `${this.watcher.epoch} ${writer.workspaceId} ${actorOf(writer.principal)} ${id}`;
    const known = this.known.get(key);
    const run = known ?? (await this.learn(key, writer, id));
    const renewal = this.renewIfDue(key, run);
    if (known && renewal) await renewal;
    if (known) return this.store(key, run, input, knownBytes);
    // The read has just shown that the run is running, so its first text need not wait for the renewal. Only the answer does.
    const [storedBytes] = await Promise.all([this.store(key, run, input, knownBytes), renewal]);
    return storedBytes;
  }

  /** Gives the renewal if this delta must wait for it. A busy run is renewed a little early, so that its deltas need not wait. */
  private renewIfDue(key: string, run: KnownRun): Promise<void> | undefined {
    const now = performance.now();
    const gaps = (now - run.renewedAt) / run.renewalGapMs;
    if (gaps < 0.8) return undefined;
    run.renewal ??= this.renewals
      .call(run.run_id)
      .then((isRunning) => {
        if (!isRunning) throw this.ended(key);
        run.renewedAt = now;
      })
      .finally(() => (run.renewal = undefined));
    if (gaps >= 1) return run.renewal;
    run.renewal.catch(() => {});
    return undefined;
  }

  private async store(
    key: string,
    run: KnownRun,
    input: DeltaInput | DeltaInput[],
    knownBytes: number,
  ): Promise<number | undefined> {
    const deltas = Array.isArray(input) ? input : [input];
    const pieces = piecesOf(deltas);
    if (pieces.length === 0 && knownBytes === 0) return undefined;
    const added = newChannelsOf(pieces, run.channels);
    if (added.length > 0 && run.channels.length + added.length > LIMITS.textChannels)
      throw REFUSALS.too_many_channels();
    const [outcome, storedBytes] = await this.texts
      .append(this.watcher.epoch, run, pieces, added, knownBytes)
      .catch(() => ['unavailable', 0] as const);
    if (outcome === 'ended') throw this.ended(key);
    if (outcome === 'lost') throw textLost(storedBytes);
    // PostgreSQL learns of a text channel after Redis does, or a snapshot in between would report its text as lost. It
    // also learns of one whose text was refused, because that text really is lost.
    if (added.length > 0 && outcome !== 'too_many_channels') {
      await this.addChannels(run, added);
      this.known.set(run.workspace_id, key, run);
    }
    if (outcome !== 'appended') throw REFUSALS[outcome]();
    if (pieces.length > 0) this.accepted.inc(deltas.length);
    return storedBytes;
  }

  private async learn(key: string, writer: Writer, id: string): Promise<KnownRun> {
    const { run, channels } = await this.finder.toStream(writer, id);
    const { workspace_id, run_id, thread_id, timeout_seconds = 0 } = run;
    const renewalGapMs = renewalGapSeconds(timeout_seconds) * 1000;
    const known = { workspace_id, run_id, thread_id, channels, reservedBytes: 0, renewalGapMs, renewedAt: -Infinity };
    this.known.set(workspace_id, key, known);
    return known;
  }

  /** Records new text channels. If the run stays locked, its next delta tries again. */
  private async addChannels(run: KnownRun, channels: string[]): Promise<void> {
    for (let tries = 0; tries < 20; tries++) {
      const all = await this.additions.call({ run_id: run.run_id, channels });
      if (all) return void (run.channels = all);
      await sleep(10);
    }
  }

  private ended(key: string): Problem {
    this.known.delete(key);
    return runIsOver();
  }
}

/** Deltas renew their run only this often. Each renewal adds this gap to the deadline, so no run times out early. */
const renewalGapSeconds = (timeoutSeconds: number): number => Math.min(timeoutSeconds / 4, 1);

/** Returns whether each run is running. It skips locked rows, since a lock's holder is renewing or ending that run. */
export async function renewRuns(db: Queryable, runIds: string[]): Promise<boolean[]> {
  const rows = await db.query<{ run_id: string }>(
    `with renewed as (
       update runfeed.long_runs set deadline_at = now() + timeout + least(timeout / 4, '1s') where run_id = any (array(
         select run_id from runfeed.long_runs where run_id = any ($1) and running for no key update skip locked))
     ) select run_id from runfeed.long_runs where run_id = any ($1) and running`,
    [runIds],
  );
  const running = new Set(rows.map((row) => row.run_id));
  return runIds.map((id) => running.has(id));
}

interface NewChannels {
  run_id: string;
  channels: string[];
}

/**
 * Records that these text channels have had text, and returns each run's full list. For a locked run it does nothing
 * and returns `undefined`, because waiting for that lock while holding the others could deadlock.
 */
export async function addChannels(db: Queryable, additions: NewChannels[]): Promise<(string[] | undefined)[]> {
  const rows = await db.query<NewChannels>(
    `with added as (
       select run_id, array_agg(channel) as channels
       from json_to_recordset($1) given (run_id uuid, channels text[]), unnest(channels) channel group by run_id
     )
     update runfeed.long_runs l set channels = l.channels || array(
       select unnest(added.channels) except select unnest(l.channels) limit greatest(${LIMITS.textChannels} - cardinality(l.channels), 0)
     ) from added
     where l.run_id = added.run_id and l.run_id = any (array(
       select run_id from runfeed.long_runs where run_id = any (array(select run_id from added)) for no key update skip locked))
     returning l.run_id, l.channels`,
    [JSON.stringify(additions)],
  );
  const byRun = new Map(rows.map(({ run_id, channels }) => [run_id, channels]));
  return additions.map(({ run_id }) => byRun.get(run_id));
}
