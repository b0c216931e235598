import { z } from 'zod';
import { FILTER_NAMES, type FilterName } from '../filters.js';
import { filterValues } from './queries.js';

const filterField = (filter: FilterName) =>
  filterValues(filter)
    .nullish()
    .transform((values) => values ?? undefined);

const filters = Object.fromEntries(FILTER_NAMES.map((filter) => [filter, filterField(filter)])) as Record<
  FilterName,
  ReturnType<typeof filterField>
>;

/** The filters as a body carries them. */
export const filterInput = z.strictObject({
  ...filters,
  include_unthreaded: z
    .boolean()
    .nullish()
    .transform((flag) => flag ?? undefined),
});
