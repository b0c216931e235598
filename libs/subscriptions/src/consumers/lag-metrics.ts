import { Injectable } from '@nestjs/common';
import { Database } from '#postgres';
import { gauge, Sweeps, timerMs } from '#runtime';
import { readMostBehind } from './consumer-store.js';

const EVERY_MS = timerMs('consumer_lag', 5000);
/** Tenants name their consumers, so only this many get a series. */
const MAX_SERIES = 100;

@Injectable()
export class LagMetrics {
  private readonly events = gauge(
    'consumer_lag_events',
    "The events after a consumer's cursor.",
    'workspace',
    'consumer',
  );
  private readonly seconds = gauge(
    'consumer_lag_seconds',
    'The age of the first of those, or +Inf if it is no longer kept.',
    'workspace',
    'consumer',
  );

  constructor(
    private readonly database: Database,
    sweeps: Sweeps,
  ) {
    sweeps.add('Measuring the lag of consumers', () => this.measure());
  }

  private async measure(): Promise<number> {
    const consumers = await readMostBehind(this.database.main, MAX_SERIES);
    this.events.reset();
    this.seconds.reset();
    for (const { workspace_id: workspace, name: consumer, lag, lag_seconds } of consumers) {
      this.events.set({ workspace, consumer }, lag);
      this.seconds.set({ workspace, consumer }, lag_seconds ?? Infinity);
    }
    return EVERY_MS;
  }
}
