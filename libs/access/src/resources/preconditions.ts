import type { IncomingHttpHeaders } from 'node:http';
import { invalid, Problem } from '#protocol';

/**
 * Says whether a header lists this ETag. Quotes may be left out. A weak ETag counts too, as a proxy that compresses a reply
 * makes its ETag weak.
 */
function lists(header: string, value: string, etag: string | undefined): boolean {
  const listed = value.split(',').map((each) => each.trim().replace(/^W\/|"/g, ''));
  if (listed.every((each) => each === ''))
    throw invalid({ field: header, detail: 'Is empty. Send an ETag or *, or leave it out.' });
  return etag !== undefined && (listed.includes(etag) || listed.includes('*'));
}

/** Throws `precondition_failed` unless the resource is as the request expects. It has no `etag` if it does not exist. */
export function checkPreconditions(headers: IncomingHttpHeaders, etag: string | undefined): void {
  const { 'if-match': ifMatch, 'if-none-match': ifNoneMatch } = headers;
  const refuse = (cause: string, fix: string): Problem =>
    new Problem('precondition_failed', `${cause}, so nothing was changed. ${fix}`);
  if (ifMatch !== undefined && !lists('If-Match', ifMatch, etag)) {
    throw etag === undefined
      ? refuse('It has been deleted since it was read', 'Create it anew, if it is still wanted.')
      : refuse('It has been changed since it was read', 'Read it again, and start from that.');
  }
  if (ifNoneMatch !== undefined && lists('If-None-Match', ifNoneMatch, etag))
    throw refuse('It exists already', 'Change that one, or choose another name.');
}
