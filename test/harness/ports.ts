import { randomInt } from 'node:crypto';
import { onPort } from '../../libs/private-servers/src/ports.js';

/** Each of Vitest's workers has a block of its own, below the range from which the system hands out ports. */
const BLOCK = 2800;
/** Two runs of Vitest at once stay apart if one sets `TEST_PORT_BLOCK` past the other's number of workers. */
const block = Number(process.env.TEST_PORT_BLOCK ?? 0) + Number(process.env.VITEST_POOL_ID ?? 0);
const first = 10_000 + (block % 8) * BLOCK;
let drawn = randomInt(BLOCK);

/** A free port that no other test or outgoing connection takes before its server starts, or while that is down for a restart. */
export async function freePort() {
  for (let tries = 1; ; tries++) {
    try {
      return await onPort(first + (drawn++ % BLOCK), async (port) => port);
    } catch (error) {
      if (tries === 100) throw error;
    }
  }
}
