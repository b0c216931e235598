import { runToExit, serveUntilStopped } from '#runtime';
import { worker } from './index.js';

await runToExit(() => serveUntilStopped(worker));
