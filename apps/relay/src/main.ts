import { runToExit, serveUntilStopped } from '#runtime';
import { relay } from './index.js';

await runToExit(() => serveUntilStopped(relay));
