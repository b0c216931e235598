import { Injectable, type OnModuleInit } from '@nestjs/common';
import { draftArguments, planWrite } from '#log';
import { oneOrMany, parseShortJsonBody, runDraft, runInput, validateBody } from '#protocol';
import type { Pausable, Principal, RunInput } from '#protocol';
import { runInSlices } from '#runtime';

const ROUNDS = 1200;

const BODIES = [
  '{"status":"success","name":"warm-up","duration_ms":12}',
  '{"status":"error","name":"warm-up","error":"none","labels":{"a":"b"},"idempotency_key":"warm-up"}',
];

function* draftMadeUpRuns(): Pausable<void> {
  const principal: Principal = { workspaceId: '', name: 'warm-up', role: 'admin', readOnly: false };
  const [writer, schema] = [{ principal, workspaceId: '' }, oneOrMany(runInput)];
  for (let round = 0; round < ROUNDS; round++) {
    for (const body of BODIES) {
      const input = validateBody(schema, parseShortJsonBody(body)) as RunInput;
      const { drafts } = yield* planWrite(writer, input, (run) => runDraft(writer, run));
      draftArguments([drafts]);
    }
  }
}

/**
 * Parses, checks and drafts made-up runs while the core starts, and stores none. Node has then compiled that code before a
 * new pod gets its share of the load, which it would otherwise fall behind on.
 */
@Injectable()
export class WarmUp implements OnModuleInit {
  onModuleInit(): void {
    void runInSlices('', draftMadeUpRuns());
  }
}
