import { expect, test } from 'vitest';
import { causeOfMessage, isOwnCause } from '../../libs/protocol/src/log/cause.js';
import { withSeed } from '../harness/random.js';

test.each([
  [
    'Timeout after <*> ms',
    'Timeout after 5003 ms',
    'Timeout after 12.5 ms',
    'Timeout after 1,200 ms\n    at pay (a.js:1:2)',
  ],
  ['timeout of <*> exceeded', 'timeout of 5000ms exceeded', 'timeout of 30s exceeded'],
  ['Balance is <*>', 'Balance is -12.50', 'Balance is 7', 'Balance is 1e+21'],
  ['connect ECONNREFUSED <*>', 'connect ECONNREFUSED 10.0.0.7:5432', 'connect ECONNREFUSED 127.0.0.1:6379'],
  [
    'No order <*>',
    'No order 01a2ab43-abcd-768c-8eb1-a706efcbdc52',
    'No order DEADBEEF-ABCD-ABCD-ABCD-ABCDEFABCDEF',
    'No order 1042',
  ],
  [
    'Bad commit <*>',
    'Bad commit 9c7efec',
    'Bad commit 1234567',
    'Bad commit deadbeef',
    'Bad commit 01ARZ3NDEKTSV4RRFFQ69G5FAV',
  ],
  ["No such customer: 'cus_<*>'", "No such customer: 'cus_9s6XKzkNRiz8i3'", "No such customer: 'cus_NffrFeUfNVqHib'"],
  ['No such charge ch_<*>', 'No such charge ch_3MmlLrLkdIwHu7ix0snN0B15', 'No such charge ch_1x'],
  ['Session <*> is over', 'Session V1StGXR8_Z5jdHi6B-myT is over', 'Session IRFa-VaY2b_x-kqPLmnab is over'],
  ['Rows <*> are locked', 'Rows 1, 2, 3 are locked', 'Rows 4 are locked'],
  ['<*> is taken', 'ann@example.com is taken', 'bob.b+1@mail.example.org is taken'],
  ['GET /orders/<*>/items failed', 'GET /orders/17/items failed', 'GET /orders/a9f3/items failed'],
  [
    'Expired at <*>',
    'Expired at 2026-12-25T09:30:00.120Z',
    'Expired at 2026-01-02 09:30:00+01:00',
    'Expired at 12/25/2026, 9:30:00 AM',
    'Expired at March 3, 2026 4:05 PM',
    'Expired at 25-Dec-2026',
  ],
  ['Retry after <*> GMT', 'Retry after Fri, 25 Dec 2026 09:30:00 GMT', 'Retry after Sat, 02 Jan 2027 10:00:00 GMT'],
  [
    'Due <*> GMT+<*>',
    'Due Fri Dec 25 2026 09:30:00 GMT+0100 (Central European Standard Time)',
    'Due Wed Jul 01 2026 09:30:00 GMT+0200 (Central European Summer Time)',
  ],
  ['第<*>行が不正です', '第12行が不正です', '第7行が不正です'],
  [
    'Invalid `prisma.user.create()` invocation: Row <*> is taken',
    '\nInvalid `prisma.user.create()` invocation:\n\n\nRow 7 is taken\n    at x (y.js:1:1)',
  ],
])('%j is the cause of messages that differ only in numbers, ids and times', (cause, ...messages) => {
  expect(messages.map(causeOfMessage)).toEqual(messages.map(() => cause));
});

test('messages that really differ stay apart, and each cause has words in it', () => {
  const traceback = (last) =>
    `Traceback (most recent call last):\n${'  File "app.py", line 3, in run\n    step()\n'.repeat(200)}${last}`;
  const messages = [
    '\nInvalid `prisma.customer.create()` invocation:\n\n\nThe address is taken',
    '\nInvalid `prisma.customer.create()` invocation:\n\n\nNo connection was free',
    '\nInvalid `prisma.invoice.findMany()` invocation:\n\n\nNo connection was free',
    '[\n  {\n    "path": ["email"],\n    "message": "Not an address"\n  }\n]',
    '[\n  {\n    "path": ["quantity"],\n    "message": "Too small"\n  }\n]',
    traceback('KeyError: total'),
    traceback('ValueError: not a date'),
    'Upload to S3 failed',
    'Upload to EC2 failed',
    'Not valid utf8',
    'Not valid base64',
    'column "email" does not exist',
    'column "phone" does not exist',
    'connect ECONNREFUSED 10.0.0.7:5432',
    'connect ETIMEDOUT 10.0.0.7:5432',
    'May not be empty',
    'Mar not be empty',
    'Missing user_CustomerAddress',
    'Missing user_CustomerBalance',
  ];
  const causes = messages.map(causeOfMessage);
  expect(new Set(causes).size).toBe(messages.length);
  expect(causes.filter((cause) => !/[a-z]{3}/.test(cause) || Array.from(cause).length > 200)).toEqual([]);
});

test('a line that is its own cause is the cause of every message that begins with it', () =>
  withSeed((random) => {
    const pieces = ['a', 'May', ' ', '7', '<*>', '-', ':', '[', '_', '@', '.', 'x'.repeat(99), '\0', '😀'];
    let own = 0;
    for (let round = 0; round < 5000; round++) {
      const line = random.some(pieces, 1, 5).join('');
      if (!isOwnCause(line)) continue;
      own++;
      expect(causeOfMessage(`${line}\n${random.some(pieces, 0, 5).join('')}`)).toBe(line);
    }
    expect(own).toBeGreaterThan(500);
  }));
