// `apply` fills in no variables. A secret that it put into a filter or into SQL would be shown to every reader, and SQL has
// its own uses for "$". So a placeholder is a mistake, because saved as text it would silently match nothing.

/** This YAML tag marks text that only looks like a mistake. */
export const LITERAL = '!literal';

/** A message shows only the form, since a placeholder may hold a secret as its default. */
const FORMS: [form: string, pattern: RegExp][] = [
  ['{{ … }}', /\{\{-?\s*[.$A-Za-z_][^{},]*\}\}/],
  // A dollar sign after the brace closes an SQL string, as in $${a}$$.
  ['${…}', /\$\{\s*[A-Za-z_][^{}]*\}(?!\$\w*\$)/],
  ['$(…)', /\$\([A-Za-z_][^()]*\)/],
  // This leaves out SQL's $1, $BODY$ and column$NAME, and names of events such as $pageview.
  ['$NAME', /(?<![\w$])\$[A-Z][A-Z\d_]+(?![\w$])/],
  ['%NAME%', /^%[A-Z][A-Z\d_]+%$/],
  ['<%= … %>', /<%=[^%]*%>/],
  ['<no value>', /<no value>/],
];

export function placeholderFault(text: string): string | undefined {
  const [form] = FORMS.find(([, pattern]) => pattern.test(text)) ?? [];
  return (
    form &&
    `Has a placeholder of the form ${form}, which apply does not fill in. Write the value, or fill in the file first. ` +
      `To keep this text, write ${LITERAL} before it.`
  );
}
