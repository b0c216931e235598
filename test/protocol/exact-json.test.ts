import { expect, test } from 'vitest';
import { exactJson, indentJson, parseExact, verbatim, withVerbatim } from '#protocol';

test.for([
  '[9223372036854775807,-9007199254740993,1.10,1e400,-0,0.10000000000000000001]',
  '{"__proto__":{"id":12345678901234567890},"text":"\\"12345678901234567890 $1"}',
  '12345678901234567890',
])('%s is written back as it was read', (json) => {
  expect(exactJson(parseExact(json))).toBe(json);
});

test('other values are read as JSON.parse reads them', () => {
  expect(parseExact('{"a":1,"a":2.5,"seq":9007199254740991}')).toEqual({ a: 2.5, seq: 9007199254740991 });
  for (const bad of ['01', '1.2.3', '[1e]']) expect(() => parseExact(bad)).toThrow(SyntaxError);
});

test('verbatim text survives JSON.stringify, indented or not', () => {
  const text = '{ "id": 9007199254740993, "note": "\\"$&\\n" }';
  expect(exactJson({ data: verbatim(text) })).toBe(`{"data":${text}}`);
  expect(withVerbatim(JSON.stringify(parseExact('{"id":1.10}'), null, 2))).toBe('{\n  "id": 1.10\n}');
  expect(() => verbatim('yes')).toThrow(SyntaxError);
});

test('indenting changes only the white space between values', () => {
  expect(indentJson('{"a":[9007199254740993,{}],"b":"{, :"}')).toBe(
    '{\n  "a": [\n    9007199254740993,\n    {}\n  ],\n  "b": "{, :"\n}',
  );
  expect(indentJson('a,b')).toBe('a,b');
});
