import { expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { newId } from '#protocol';

const timeOf = (id) => Number.parseInt(id.slice(0, 13).replace('-', ''), 16);

test('ids are UUIDs of version 7 that rise, through a full millisecond and a clock that goes back', () => {
  const now = Date.now() + 1000;
  const clock = vi.spyOn(Date, 'now').mockReturnValue(now);
  onTestFinished(() => clock.mockRestore());
  const ids = Array.from({ length: 5000 }, newId);
  clock.mockReturnValue(now - 60_000);
  ids.push(newId());

  expect(z.array(z.uuidv7()).safeParse(ids).error).toBeUndefined();
  expect(ids.filter((id, index) => index > 0 && id <= ids[index - 1])).toEqual([]);
  expect([ids[0], ids.at(-1)].map(timeOf)).toEqual([now, now + 1]);
  expect(new Set(ids.map((id) => id.slice(19))).size).toBe(ids.length);
});
