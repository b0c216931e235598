import { runToExit, serveUntilStopped } from '#runtime';
import { core } from './index.js';

await runToExit(() => serveUntilStopped(core));
