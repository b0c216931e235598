import { test } from 'vitest';
import { loseCommits, LOSSES } from './lost-commits.js';

test.for(Object.keys(LOSSES))('after %s, every reader goes on or is told', (name) => loseCommits(LOSSES[name]));
