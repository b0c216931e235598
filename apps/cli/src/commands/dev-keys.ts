import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { newSecret } from '#access';
import type { KeyWithSecret } from '#protocol';
import { StartupError } from '#runtime';

type DemoRole = 'admin' | 'member';
type Secrets = Partial<Record<'operator' | DemoRole, string>>;

const DEMO_NAMES = { admin: 'admin', member: 'partner-acme' };

/** The secrets that `dev` prints. The database has only their hashes, so they are kept in the data folder. */
export class DevKeys {
  private constructor(
    private readonly path: string,
    private readonly secrets: Secrets,
  ) {}

  static async load(dataDir: string): Promise<DevKeys> {
    await mkdir(dataDir, { recursive: true });
    const path = join(dataDir, 'keys.json');
    const text = await readFile(path, 'utf8').catch(() => '{}');
    return new DevKeys(path, JSON.parse(text) as Secrets);
  }

  async operator(): Promise<string> {
    return this.secrets.operator ?? this.keep('operator', newSecret());
  }

  /** Makes sure of the workspace `demo`, and of a working admin and member key in it. */
  async demo(url: string, operator: string): Promise<Record<DemoRole, string>> {
    const post = async (path: string, body: object): Promise<Response> => {
      const headers = { 'x-api-key': operator, 'content-type': 'application/json' };
      const response = await fetch(url + path, { method: 'POST', headers, body: JSON.stringify(body) });
      if (response.ok || response.status === 409) return response;
      const mend = `Set RUNFEED_OPERATOR_KEY to a new secret, or delete ${this.path}.`;
      throw new StartupError(`The operator key could not set up the workspace demo (${response.status}). ${mend}`);
    };

    const workingKey = async (role: DemoRole): Promise<string> => {
      const kept = this.secrets[role];
      if (kept && (await fetch(`${url}/v1/me`, { headers: { 'x-api-key': kept } })).ok) return kept;
      for (let n = 1; ; n++) {
        const name = n === 1 ? DEMO_NAMES[role] : `${DEMO_NAMES[role]}-${n}`;
        const response = await post('/v1/keys?workspace=demo', { name, role });
        if (response.ok) return this.keep(role, ((await response.json()) as KeyWithSecret).secret);
      }
    };

    await post('/v1/workspaces', { id: 'demo' });
    return { admin: await workingKey('admin'), member: await workingKey('member') };
  }

  private async keep(name: keyof Secrets, secret: string): Promise<string> {
    this.secrets[name] = secret;
    await writeFile(this.path, JSON.stringify(this.secrets, null, 2), { mode: 0o600 });
    return secret;
  }
}
