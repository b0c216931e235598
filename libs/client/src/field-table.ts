// The only code of the protocol that the client runs. The package `@runfeed/client` has a copy of it in this file's place.
export { facetValue, FIELD_LIST, FILTERS, foldCase, splitWildcards } from '../../protocol/src/log/field-table.js';
