import ts from 'typescript';
import { expect, test } from 'vitest';

test("the client type-checks with a browser's types and none of Node's", () => {
  const { options } = ts.convertCompilerOptionsFromJson(
    {
      strict: true,
      target: 'ES2022',
      lib: ['ES2022', 'DOM'],
      types: [],
      module: 'NodeNext',
      customConditions: ['runfeed-source'],
    },
    '.',
  );
  const program = ts.createProgram(['libs/client/src/index.ts', 'libs/client/src/react.ts'], options);
  const files = program.getSourceFiles();
  expect(files.filter(({ fileName }) => fileName.includes('@types/node/'))).toEqual([]);
  const own = files.filter(({ fileName }) => fileName.includes('libs/client/'));
  const errors = own.flatMap((file) => program.getSemanticDiagnostics(file));
  expect(own.length).toBeGreaterThan(2);
  expect(errors.map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n'))).toEqual([]);
});
