import { connectionConfig, hearsNotifications, PgClient, type Queryable } from '#postgres';
import { logger, Loop } from '#runtime';

const PING_MS = 5000;
const RETEST_MS = 3_600_000;

/**
 * Calls back when `append` commits, unless notifications get lost on the way. Callers must therefore also poll. Behind a
 * pooler that drops them it does not listen, because the pooler would log a warning for each commit.
 */
export class OutboxListener {
  isListening = false;
  private readonly loop = new Loop('Listening for commits', () => this.keepListening());
  private client?: PgClient;
  private isPaused = false;

  constructor(
    private readonly url: string,
    private readonly db: Queryable,
    private readonly onCommit: () => void,
  ) {}

  start(): void {
    this.loop.start();
  }

  /** A relay that stands by pauses, because each notification costs its process and PostgreSQL a wake-up. */
  setPaused(isPaused: boolean): void {
    if (isPaused !== this.isPaused && this.client) this.loop.wake();
    this.isPaused = isPaused;
  }

  async stop(): Promise<void> {
    await this.loop.stop();
    await this.client?.end();
  }

  private async keepListening(): Promise<number> {
    try {
      if (!this.client) {
        this.client = new PgClient({ ...connectionConfig(this.url), query_timeout: PING_MS });
        this.client.on('notification', this.onCommit).on('error', () => this.loop.wake());
        await this.client.connect();
        if (!(await hearsNotifications(this.client, this.db))) {
          logger.info('Notifications do not arrive, as behind a transaction pooler, so the relay only polls');
          this.disconnect();
          return RETEST_MS;
        }
      }
      const { isPaused } = this;
      await this.client.query(`${isPaused ? 'unlisten' : 'listen'} runfeed_outbox`);
      this.setListening(!isPaused);
      return PING_MS;
    } catch (error) {
      this.disconnect();
      throw error;
    }
  }

  /** Wakes the relay when listening starts or stops, because a notification may have been missed just before. */
  private setListening(isListening: boolean): void {
    if (isListening !== this.isListening) this.onCommit();
    this.isListening = isListening;
  }

  private disconnect(): void {
    this.setListening(false);
    void this.client?.end();
    this.client = undefined;
  }
}
