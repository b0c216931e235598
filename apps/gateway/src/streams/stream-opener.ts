import { once } from 'node:events';
import { Inject, Injectable } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { hashSecret, KeyChecker, keyIdOf, keyRefused, KeyWatcher, secretOf } from '#access';
import { isPassing, resolveStart, scopeOf, streamStart, viewOf, workspaceNotFound, type StreamQuery } from '#protocol';
import { SETTINGS, type Settings } from '#runtime';
import { Hub } from '../fanout/hub.js';
import { deferrals } from '../metrics.js';
import { Connection } from '../wire/connection.js';
import { controlFrame, retryField, STREAM_HEADERS } from '../wire/frames.js';
import { detachFromHttp } from '../wire/socket-internals.js';
import { Drainer } from './drainer.js';
import { KeyEnforcer } from './key-enforcer.js';

const DEFERRALS = {
  draining: 'this gateway is shutting down',
  full: 'this gateway holds all the streams that it may',
  unavailable: 'PostgreSQL is out of reach',
};

/** `EventSource` gives up for good on any status but 200, so a passing condition is a stream that ends at once. */
function defer(reply: FastifyReply, reason: keyof typeof DEFERRALS): void {
  deferrals.inc({ reason });
  reply
    .headers({ ...STREAM_HEADERS, connection: 'close' })
    .send(`${retryField()}: ${reason}: ${DEFERRALS[reason]}\n\n`);
}

/** Checks a request for a stream, and only then hands its socket to the hub. */
@Injectable()
export class StreamOpener {
  constructor(
    private readonly hub: Hub,
    private readonly checker: KeyChecker,
    private readonly watcher: KeyWatcher,
    private readonly enforcer: KeyEnforcer,
    private readonly drainer: Drainer,
    @Inject(SETTINGS) private readonly settings: Settings,
  ) {}

  async open(request: FastifyRequest, reply: FastifyReply, query: StreamQuery): Promise<void> {
    const secretHash = hashSecret(secretOf(request.headers));
    const start = streamStart(request.headers['last-event-id']?.toString(), query);
    // A request that is pipelined behind another gets the socket only when that one is answered.
    if (!reply.raw.socket) await once(reply.raw, 'socket');

    const check = await this.checker.check({ secretHash, workspaceId: query.workspace }).catch((error: unknown) => {
      if (isPassing(error)) return 'unavailable' as const;
      throw error;
    });
    if (check === 'unavailable') return defer(reply, 'unavailable');
    if (!check) throw keyRefused();
    const { principal, validUntil, bounds, ledgerHead } = check;
    const workspaceId = scopeOf(principal, query.workspace);
    if (!bounds) throw workspaceNotFound();
    const cursor = resolveStart(start, bounds);

    // Nothing below waits, so a client that is still here cannot leave, nor the pod fill, before it is registered.
    if (this.drainer.draining) return defer(reply, 'draining');
    if (this.hub.subscribers.size >= this.settings.RUNFEED_MAX_STREAMS) return defer(reply, 'full');
    if (check.epoch !== this.hub.epoch) return defer(reply, 'unavailable');
    if (request.method === 'HEAD') return void reply.headers(STREAM_HEADERS).send();
    reply.hijack();
    const { socket, httpVersion } = request.raw;
    if (!socket.writable || socket.readableEnded) return void socket.destroy();

    const control = query.control ?? false;
    const credential = { principal, keyId: keyIdOf(principal), secretHash, validUntil };
    const connection = new Connection(detachFromHttp(socket, reply.raw), httpVersion !== '1.0');
    const subscription = { credential, view: viewOf(principal, query), cursor, control };
    const subscriber = this.hub.subscribe(connection, subscription, { workspaceId, head: bounds.head, ledgerHead });

    let opening = `${retryField()}id: ${cursor}\n\n`;
    if (control) {
      const welcome = {
        workspace_id: workspaceId,
        head_seq: bounds.head,
        oldest_seq: bounds.floor + 1,
        active_runs: [],
      };
      opening += controlFrame('welcome', cursor, welcome);
    }
    connection.open({ ...reply.getHeaders(), 'x-request-id': request.id }, opening, subscriber);
    if (this.watcher.hasOvertaken(check)) this.enforcer.suspect(subscriber);
    this.hub.catchUp(subscriber, bounds.head);
  }
}
