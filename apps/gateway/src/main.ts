import { runToExit, serveUntilStopped } from '#runtime';
import { gateway } from './index.js';

await runToExit(() => serveUntilStopped(gateway));
