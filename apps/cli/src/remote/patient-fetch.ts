import { request as http, type IncomingMessage } from 'node:http';
import { request as https } from 'node:https';

/** For the client's `fetch` option. Node's own gives up after five silent minutes, and a query may take longer. */
export const patientFetch: typeof fetch = async (input, init) => {
  const { url, method, headers } = new Request(input, init);
  const reply = await new Promise<IncomingMessage>((resolve, reject) => {
    const options = { method, headers: Object.fromEntries(headers), signal: init?.signal ?? undefined };
    (url.startsWith('https:') ? https : http)(url, options, resolve).on('error', reject).end();
  });
  return new Response(reply, {
    status: reply.statusCode,
    headers: { 'content-type': reply.headers['content-type'] ?? '' },
  });
};
