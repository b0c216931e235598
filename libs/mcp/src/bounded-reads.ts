import { Injectable } from '@nestjs/common';
import { RunPages, runPageJson } from '#history';
import { EventPages, pageJson } from '#log';
import { canonicalJson, RunParts } from '#long-runs';
import type { EventsQuery, ListQuery, RunsQuery } from '#protocol';
import { readWithin, RESULT_BYTES } from './result-size.js';
import type { McpCaller } from './tool.js';

type EnvelopePage = Parameters<typeof pageJson>[0];
type RunPage = Parameters<typeof runPageJson>[0];
type PartPage = Parameters<typeof canonicalJson>[0];

const countOfEnvelopes = ({ envelopes }: { envelopes: string[] }): number => envelopes.length;

/** The paged reads of the REST routes, each held to the size of a result or to a part of it. */
@Injectable()
export class BoundedReads {
  constructor(
    private readonly pages: EventPages,
    private readonly runPages: RunPages,
    private readonly parts: RunParts,
  ) {}

  events({ principal, signal }: McpCaller, query: EventsQuery, bytes = RESULT_BYTES): Promise<EnvelopePage> {
    const size = query.last === undefined ? 'limit' : 'last';
    return readWithin<EnvelopePage>(bytes, {
      read: (maxBytes, limit = query[size]) =>
        this.pages.read(principal, { ...query, [size]: limit }, { signal, maxBytes }),
      countOf: countOfEnvelopes,
      jsonOf: pageJson,
    });
  }

  runs({ principal, signal }: McpCaller, query: RunsQuery, bytes = RESULT_BYTES): Promise<RunPage> {
    return readWithin<RunPage>(bytes, {
      read: (maxBytes, limit = query.limit) => this.runPages.list(principal, { ...query, limit }, { signal, maxBytes }),
      countOf: countOfEnvelopes,
      jsonOf: runPageJson,
    });
  }

  part(
    { principal, signal }: McpCaller,
    id: string,
    part: 'steps' | 'canonical',
    query: ListQuery,
    bytes = RESULT_BYTES,
  ): Promise<PartPage> {
    return readWithin<PartPage>(bytes, {
      read: (maxBytes, limit = query.limit) =>
        this.parts.read(principal, id, part, { ...query, limit }, { signal, maxBytes }),
      countOf: ({ items }) => items.length,
      // This is the larger of the two forms in which a part is shown.
      jsonOf: canonicalJson,
    });
  }
}
