import { expect, test } from 'vitest';
import { backoffSeconds } from '../../libs/subscriptions/src/backoff.js';
import { Vault } from '../../libs/access/src/vault.js';
import { isAddressRange, isAllowedAddress } from '../../libs/runtime/src/addresses.js';

// Only ever compared as text: nothing here opens a connection.
const SPECIAL =
  `0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.127.255.255 127.0.0.1 127.255.0.1 169.254.0.1 172.16.0.1 172.31.255.255
  192.0.0.8 192.0.2.1 192.88.99.1 192.168.1.1 198.18.0.1 198.51.100.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255
  :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 ::ffff:a00:1 ::ffff:0:a00:1 64:ff9b::10.0.0.1 64:ff9b:1::1 100::1 2001::1 2001:2::1
  2001:db8::1 2002:a00:1::1 3fff::1 5f00::1 fc00::1 fd12::1 fe80::1 fe80::1%eth0 fec0::1 ff02::1 localhost 0x7f.1`.split(
    /\s+/,
  );
const PUBLIC =
  '9.255.255.255 11.0.0.0 100.128.0.0 172.32.0.0 223.255.255.255 ::ffff:11.0.0.1 64:ff9b::b00:1 2a00::1'.split(' ');

test('only public addresses are allowed, and those that the operator lists', () => {
  expect([...SPECIAL, ...PUBLIC].filter((address) => isAllowedAddress(address, []))).toEqual(PUBLIC);
  const listed = ['10.0.0.0/24', 'fd12::/16', '192.168.1.1'];
  expect(SPECIAL.filter((address) => isAllowedAddress(address, listed))).toEqual([
    '10.0.0.1',
    '192.168.1.1',
    '::10.0.0.1',
    '::ffff:a00:1',
    '64:ff9b::10.0.0.1',
    'fd12::1',
  ]);
  expect([...listed, '10.0.0.0/33', '10/8', 'example.com', '10.0.0.0/'].filter(isAddressRange)).toEqual(listed);
});

test('the wait doubles with jitter up to ten minutes, and Retry-After lengthens it up to an hour', () => {
  expect([1, 2, 3, 20, 5000].map((failures) => backoffSeconds(failures, undefined, 1))).toEqual([
    0.25, 0.5, 1, 600, 600,
  ]);
  expect(backoffSeconds(20, undefined, 0)).toBe(300);
  const asked = ['30', new Date(90_000).toUTCString(), '999999', '0', 'soon'];
  expect(asked.map((header) => backoffSeconds(1, header, 1, 0))).toEqual([30, 90, 3600, 0.25, 0.25]);
});

test('a secret opens only for its owner, under a listed key', () => {
  const vault = (...keys) => new Vault({ RUNFEED_ENCRYPTION_KEY: keys });
  const stored = vault('a').encrypt('é secret', 'row');
  expect(vault('b', 'a').decrypt(stored, 'row')).toBe('é secret');
  expect(() => vault('a').decrypt(stored, 'other row')).toThrow('RUNFEED_ENCRYPTION_KEY');
  expect(() => vault('b').decrypt(stored, 'row')).toThrow('RUNFEED_ENCRYPTION_KEY');
});
