import { expect } from 'vitest';
import { Cleanup } from '../harness/cleanup.js';
import { Client, Command, Deployment, Receiver, scratchDir, sql, waitFor } from '../harness/index.js';

// The fixtures hold hashes and ciphertexts made with these keys. They protect nothing else.
export const OPERATOR_KEY = 'test-only-operator-key-of-the-release-check';
const ENCRYPTION_KEY = 'test-only-encryption-key-of-the-release-check';

/**
 * The connection that saved queries use. It is stored encrypted, so a fixture cannot be pointed at a new port. It therefore
 * names no server, and the driver takes the test's own from the PG* variables.
 */
export const CONNECTION_URL = 'postgres:///';

function driverSettings(databaseUrl) {
  const { hostname, port, username, password, pathname } = new URL(databaseUrl);
  const [PGUSER, PGPASSWORD] = [username, password].map(decodeURIComponent);
  return { PGHOST: hostname, PGPORT: port, PGUSER, PGPASSWORD, PGDATABASE: pathname.slice(1) };
}

/** An installation that is being upgraded: its pods of either build, its webhook endpoint and its export folder. */
export class Site {
  cleanup = new Cleanup();

  async start() {
    this.receiver = await Receiver.start();
    this.cleanup.add(() => this.receiver.close());
    this.exports = await scratchDir();
    this.cleanup.add(this.exports.remove);
    return this;
  }

  /** Takes a database of a released format, and starts no pod yet. `settings` replace the usual ones for all its pods. */
  async open(databaseUrl, settings = {}) {
    const env = {
      ...driverSettings(databaseUrl),
      RUNFEED_OPERATOR_KEY: OPERATOR_KEY,
      RUNFEED_ENCRYPTION_KEY: ENCRYPTION_KEY,
      RUNFEED_WEBHOOK_ALLOW_CIDRS: '127.0.0.1',
      RUNFEED_EXPORT_DIR: this.exports.path,
      RUNFEED_DRAIN_SECONDS: 1,
      RUNFEED_HEARTBEAT_SECONDS: 1,
      // A run that was asked to stop must still be running after the upgrade.
      RUNFEED_CANCEL_GRACE_SECONDS: 86_400,
      ...settings,
    };
    const [{ epoch }] = await sql(databaseUrl, 'select epoch from runfeed.installation');
    this.deployment = await new Deployment({ roles: [], env, databaseUrl, epoch, ownRedis: true }).start();
    this.cleanup.add(() => this.deployment.stop());
  }

  /** Starts a pod for each role, and gives them by role. `envOf` gives a role's own settings. */
  async startPods(roles, otherMain = undefined, envOf = (_role) => ({})) {
    const pods = await Promise.all(roles.map((role) => this.deployment.add(role, envOf(role), otherMain)));
    return Object.fromEntries(pods.map((pod) => [pod.role, pod]));
  }

  sql(text, values = []) {
    return this.deployment.sql(text, values);
  }
}

export const ROLES = ['core', 'relay', 'gateway', 'worker'];

export async function stop(...pods) {
  for (const { code, output } of await Promise.all(pods.map((pod) => pod.stop()))) expect(code, output).toBe(0);
}

/** Runs this build's `runfeed migrate`, or that of the build at `otherMain`. */
export async function migrate(databaseUrl, otherMain = undefined) {
  const { code, output } = await new Command(['migrate'], { DATABASE_URL: databaseUrl }, otherMain).finished(900_000);
  expect(code, `runfeed migrate printed:\n${output}`).toBe(0);
}

/** A client of the services `core` and `gateway`. */
export function clientOf({ core, gateway }, secret) {
  return new Client({ secret }, { core: core.url, gateway: gateway.url });
}

/** Gives the body of a request that must succeed. */
export async function ok(request) {
  const { status, text, body } = await request;
  expect(status, text).toBeLessThan(300);
  return body;
}

export const put = (client, path, body) => ok(client.request('PUT', path, { body }));

export function eventually(what, probe) {
  return waitFor(what, probe, { intervalMs: 50, timeoutMs: 90_000 });
}
