import { Controller, Get, Param, Query, Req, Res } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { Caller, credentialOf, traceparentOf } from '#access';
import { invalid, resultQuery, resultReply, workspaceOf, type Principal, type ResultQuery } from '#protocol';
import { accepts, allowSilence, Answers, closeSignalOf, mediaRangesOf, toProblem } from '#runtime';
import { Catalog, type Permit } from './catalog.js';
import type { FormatName } from './formats/formats.js';
import { QueryCalls } from './query-calls.js';
import { MEDIA_TYPES, ResultReply } from './result-reply.js';

const ACCEPTED = new Map<string, FormatName>([
  ...Object.entries(MEDIA_TYPES).map(([format, type]): [string, FormatName] => [type, format as FormatName]),
  ['application/ndjson', 'ndjson'],
  ['application/jsonl', 'ndjson'],
  ['text/*', 'csv'],
  ['application/*', 'json'],
  ['*/*', 'json'],
]);

export function formatFor(accept: string | undefined): FormatName {
  const offers = mediaRangesOf(accept).flatMap(({ type, weight }) => {
    const format = ACCEPTED.get(type);
    return format && weight > 0 ? { format, weight, isWild: type.endsWith('*') } : [];
  });
  const [best] = offers.sort((a, b) => b.weight - a.weight || Number(a.isWild) - Number(b.isWild));
  if (best) return best.format;
  throw invalid({ field: 'Accept', detail: `Must allow one of ${Object.values(MEDIA_TYPES).join(', ')}.` });
}

/** Takes `bom` out of the arguments, unless the query has a parameter of that name. */
function splitBom({ query }: Permit, given: Record<string, unknown>): { bom: boolean; args: Record<string, unknown> } {
  if (Object.hasOwn(query.params, 'bom')) return { bom: false, args: given };
  const { bom = 'false', ...args } = given;
  if (bom !== 'true' && bom !== 'false') throw invalid({ field: 'bom', detail: 'Send it once, as true or false.' });
  return { bom: bom === 'true', args };
}

/** Only CSV can have the mark, so asking for it picks CSV. A plain link then works, which cannot set `Accept`. */
function formatWithBom(accept: string | undefined): FormatName {
  if (accepts(accept, MEDIA_TYPES.csv)) return 'csv';
  throw invalid({ field: 'bom', detail: 'Only CSV can have it. Send Accept: text/csv, or leave it out.' });
}

/** The REST entry point for running a saved query. */
@Controller('q')
export class ResultsController {
  constructor(
    private readonly catalog: Catalog,
    private readonly calls: QueryCalls,
  ) {}

  @Get(':name')
  @Answers(200, 'Run a saved query, with its parameters in the query string; as CSV or NDJSON by Accept', resultReply)
  async run(
    @Caller() principal: Principal,
    @Query({ schema: resultQuery }) { workspace, version, _: _cacheBuster, ...given }: ResultQuery,
    @Param('name') name: string,
    @Req() request: FastifyRequest,
    @Res() reply: FastifyReply,
  ): Promise<void> {
    const permit = await this.catalog.permit(principal, workspaceOf(principal, workspace), name, version);
    const { bom, args } = splitBom(permit, given);
    const format = (bom ? formatWithBom : formatFor)(request.headers.accept);
    const response = new ResultReply(reply, format);
    allowSilence(request, permit.timeoutSeconds);
    const onRun = (runId: string): void => void reply.header('runfeed-run-id', runId);
    const caller = {
      secret: credentialOf(request),
      traceparent: traceparentOf(request),
      signal: closeSignalOf(reply),
    };
    try {
      response.complete(
        await this.calls.run(permit, { ...caller, source: 'rest', onRun, args, format, bom, write: response.write }),
      );
    } catch (error) {
      const problem = toProblem(error, request);
      if (!response.breakOff()) throw problem;
    }
  }
}
