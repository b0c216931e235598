// Fills libs/client/dist for `npm pack`, from what `npm run build` has compiled: as it is for `import`, and rewritten
// for `require`.
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { format } from 'prettier';
import ts from 'typescript';
import { plainTypes } from './plain-types.js';

const [COMPILED, OUT] = ['dist/libs/client/src', 'libs/client/dist'];

/** The protocol's table of fields, with the file that it imports, takes the place of the one that only points to it. */
const FIELD_TABLE = ['field-table.js', 'field-table.d.ts', 'cause.js'];

function write(path: string, text: string): void {
  mkdirSync(dirname(join(OUT, path)), { recursive: true });
  writeFileSync(join(OUT, path), text);
}

function toCommonJs(text: string): string {
  const compilerOptions = { module: ts.ModuleKind.CommonJS, target: ts.ScriptTarget.ES2023, esModuleInterop: true };
  return ts.transpileModule(text, { compilerOptions }).outputText;
}

const read = (path: string): string => readFileSync(path, 'utf8').replace(/^\/\/# sourceMappingURL=.*/m, '');

const files = new Map(
  readdirSync(COMPILED, { recursive: true, encoding: 'utf8' })
    .filter((name) => /\.(js|d\.ts)$/.test(name))
    .map((name) => [name, read(join(COMPILED, name))]),
);

/** What the client's types take from the protocol: a list in braces, or one name after `import(…)`. */
const FROM_PROTOCOL = /\{[^{}]*\} from '[./]+protocol\.js'|protocol\.js"\)\.\w+/g;

const imports = [...files].flatMap(([name, text]) => (name.endsWith('.d.ts') && text.match(FROM_PROTOCOL)) || []);
const words = new Set(imports.join(' ').match(/\b[A-Z]\w+/g));
const types = plainTypes('dist/libs/protocol/src/index.d.ts', words);
files.set('protocol.d.ts', await format(types, { parser: 'typescript', singleQuote: true, printWidth: 120 }));

for (const name of FIELD_TABLE) files.set(name, read(`dist/libs/protocol/src/log/${name}`));

rmSync(OUT, { recursive: true, force: true });
write('cjs/package.json', '{ "type": "commonjs" }\n');
for (const [name, text] of files) {
  write(`esm/${name}`, text);
  write(`cjs/${name}`, name.endsWith('.js') ? toCommonJs(text) : text);
}
// These types are by far the largest file, and an ES module may take them from the other copy.
write('esm/protocol.d.ts', "export type * from '../cjs/protocol.js';\n");
