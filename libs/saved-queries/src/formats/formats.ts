import { onOneLine } from '#protocol';
import type { ValueType } from './values.js';

/** A column that is shown, and its place in the rows. */
export interface Column {
  name: string;
  index: number;
  type: ValueType;
}

type Row = (string | null)[];

export interface Format {
  head: string;
  row: (row: Row, isFirst: boolean) => string;
  tail: (rowCount: number, truncated: boolean) => string;
}

function objectWriter(columns: Column[]): (row: Row) => string {
  const members = columns.map((column, n) => ({
    ...column,
    key: `${n > 0 ? ',' : ''}${JSON.stringify(column.name)}:`,
  }));
  return (row) => {
    let text = '{';
    for (const { key, index, type } of members) {
      const value = row[index];
      text += key + (typeof value === 'string' ? type.json(value) : 'null');
    }
    return `${text}}`;
  };
}

/** Matches what a spreadsheet runs as a formula. They also accept full-width signs and skip leading white space. */
const FORMULA = /^(?:[\t\r\n]|\s*[=+\-@＝＋－＠])/;

/** A spreadsheet reads this as a number. It may be padded and grouped, as `to_char` writes it. */
const NEGATIVE_NUMBER = /^ *-\.?\d[\d.,]*(?:e[+-]?\d+)?$/i;

/** Some locales split at ";". Quotes also tell an empty string from NULL, and "#" from the truncation note. */
const NEEDS_QUOTES = /[",;\t\r\n]|^#|^$/;

export function csvCell(text: string): string {
  const inert = FORMULA.test(text) && !NEGATIVE_NUMBER.test(text) ? `'${text}` : text;
  return NEEDS_QUOTES.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

function csvValue(value: string | null | undefined, type: ValueType): string {
  if (typeof value !== 'string') return '';
  return type.isNumber && value !== '-Infinity' ? value : csvCell(type.plain(value));
}

export const FORMATS = {
  json(columns: Column[]): Format {
    const write = objectWriter(columns);
    return {
      head: `{"columns":${JSON.stringify(columns.map(({ name }) => name))},"rows":[`,
      row: (row, isFirst) => (isFirst ? write(row) : `,${write(row)}`),
      tail: (rowCount, truncated) => `],"row_count":${rowCount},"truncated":${truncated}}`,
    };
  },

  ndjson(columns: Column[]): Format {
    const write = objectWriter(columns);
    return {
      head: '',
      row: (row) => `${onOneLine(write(row))}\n`,
      tail: (rowCount, truncated) => (truncated ? `{"#truncated":${rowCount}}\n` : ''),
    };
  },

  csv: (columns: Column[], bom = false): Format => ({
    head: `${bom ? '\uFEFF' : ''}${columns.map(({ name }) => csvCell(name)).join()}\r\n`,
    row: (row) => `${columns.map(({ index, type }) => csvValue(row[index], type)).join()}\r\n`,
    tail: (rowCount, truncated) => (truncated ? `#truncated after ${rowCount} rows\r\n` : ''),
  }),
};

export type FormatName = keyof typeof FORMATS;
