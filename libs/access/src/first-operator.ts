import { Inject, Injectable, type OnModuleInit } from '@nestjs/common';
import { Edit, HeadLocks } from '#log';
import { Database, repositoryOn, retryAtStartup } from '#postgres';
import { RUNFEED_ITSELF, SYSTEM_WORKSPACE } from '#protocol';
import { SETTINGS, type Settings } from '#runtime';
import { createKey, KeySecretEntity, rotateKey } from './keys.js';
import { hashSecret } from './secrets.js';

/**
 * Makes `RUNFEED_OPERATOR_KEY` the secret of the key `operator`. A secret that was ever in use changes nothing, so a
 * restart does not undo a revocation. A new secret replaces the old one at once. If the key is revoked, a new secret
 * creates `operator-2`, so that an operator can regain access.
 */
@Injectable()
export class FirstOperator implements OnModuleInit {
  constructor(
    private readonly database: Database,
    private readonly headLocks: HeadLocks,
    @Inject(SETTINGS) private readonly settings: Settings,
  ) {}

  async onModuleInit(): Promise<void> {
    const secret = this.settings.RUNFEED_OPERATOR_KEY;
    if (secret === undefined) return;
    await retryAtStartup('Installing RUNFEED_OPERATOR_KEY', () => this.install(hashSecret(secret)));
  }

  private async install(hash: string): Promise<void> {
    const isKnown = (): Promise<boolean> => repositoryOn(this.database.main, KeySecretEntity).existsBy({ hash });

    for (let n = 1; !(await isKnown()); n++) {
      const key = {
        by: RUNFEED_ITSELF,
        workspaceId: SYSTEM_WORKSPACE,
        name: n === 1 ? 'operator' : `operator-${n}`,
      };
      const db = this.headLocks.for(SYSTEM_WORKSPACE);
      const created = await createKey(new Edit(db, key, 'key.created'), { role: 'operator' }, hash);
      if (!created) await rotateKey(new Edit(db, key, 'key.rotated'), hash, 0);
    }
  }
}
