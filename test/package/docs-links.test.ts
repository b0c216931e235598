import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';

const filesUnder = (folder, pattern) =>
  readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((name) => pattern.test(name))
    .map((name) => join(folder, name));

const pages = filesUnder('docs', /\.md$/);
const prose = (page) => readFileSync(page, 'utf8').replace(/^```.*?^```/gms, '');

/** GitHub makes a heading's anchor by lowering its case, dropping punctuation and turning spaces into hyphens. */
const anchorsOf = (page) =>
  Array.from(prose(page).matchAll(/^#+ (.+)/gm), ([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

/** A page's relative links, as paths from the root of the repository. */
const linksOf = (page) =>
  Array.from(prose(page).matchAll(/\]\((?!https?:)([^)]+)\)/g), ([, link]) =>
    link.startsWith('#') ? page + link : join(dirname(page), link),
  );

function isBroken(link) {
  const [path, anchor] = link.split('#');
  return !existsSync(path) || (anchor !== undefined && !anchorsOf(path).includes(anchor));
}

test.for(['README.md', ...pages])('every link in %s leads to a file or a heading', (page) => {
  expect(linksOf(page).filter(isBroken)).toEqual([]);
});

test('every example imports the package that its page says to install', () => {
  const exported = (folder) => {
    const { name, exports } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
    return Object.keys(exports).map((path) => join(name, path));
  };
  // The server's package is only for what the client's lacks.
  const allowed = [...exported('libs/client'), 'runfeed/transaction'];
  const importsOf = (page) => readFileSync(page, 'utf8').match(/(?<=from ')@?runfeed\b[^']*/g) ?? [];
  const importing = ['README.md', ...pages].filter((page) => importsOf(page).length > 0);
  expect(importing.length).toBeGreaterThan(5);
  expect(importing.flatMap(importsOf).filter((name) => !allowed.includes(name))).toEqual([]);
  const installing = 'docs/reference/client.md';
  const silent = importing.filter((page) => page !== installing && !linksOf(page).includes(`${installing}#installing`));
  expect(silent).toEqual([]);
});

test('the index links to every page', () => {
  const listed = ['docs/README.md', ...linksOf('docs/README.md')];
  expect(pages.filter((page) => !listed.includes(page))).toEqual([]);
});

test('every page that code or configuration names exists', () => {
  const named = ['apps', 'libs', 'docker', 'k8s']
    .flatMap((folder) => filesUnder(folder, /\.(tsx?|sql|yaml|conf)$/))
    .flatMap((file) => readFileSync(file, 'utf8').match(/\bdocs\/[\w/-]+\.md(#[\w-]+)?/g) ?? []);
  expect(named).not.toEqual([]);
  expect(named.filter(isBroken)).toEqual([]);
});
