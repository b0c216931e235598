import { parentPort, workerData } from 'node:worker_threads';
import type { SealInput } from '#store';
import { draftRevision } from './revision.js';

parentPort?.postMessage(draftRevision(workerData as SealInput));
