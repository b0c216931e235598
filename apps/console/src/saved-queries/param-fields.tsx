import { useState, type ComponentProps, type ReactNode } from 'react';
import type { Param, ParamType, ParamValue } from '#protocol';
import { Input, type Field } from '../shared/forms.js';

/** Maps every parameter type to an example value. */
export const EXAMPLES: Record<ParamType, string> = {
  string: '',
  integer: '42',
  bigint: '42',
  number: '4.2',
  boolean: 'true or false',
  date: '2026-12-25',
  timestamp: '2026-12-25T09:30:00Z',
  uuid: '',
};

type Values = Record<string, ParamValue | null>;

/** Gives the values that `ParamFields` shows. */
export function paramsIn(field: Field): Values {
  if (field('params') === '')
    throw new Error('Nothing was saved, as the parameters of this version had not loaded. Check them, and save again.');
  return JSON.parse(field('params')) as Values;
}

/** An empty field is no value, so a text that is to be empty needs this box. */
export function EmptyText({ children, ...props }: ComponentProps<'input'>): ReactNode {
  return (
    <label className="query-check query-empty">
      <input type="checkbox" {...props} /> {children}
    </label>
  );
}

interface Props {
  /** Absent while they are not known. What was typed outlasts that, and any change of them. */
  params: Record<string, Param> | undefined;
  initial?: Values;
}

/** A field that is not touched keeps its value exactly. An empty one is left out, so that its default holds. */
export function ParamFields({ params, initial = {} }: Props): ReactNode {
  const [values, setValues] = useState(() => new Map<string, Values[string] | undefined>(Object.entries(initial)));
  if (!params) return null;
  const valueOf = (name: string) => {
    const value = values.get(name);
    return value === '' && params[name]?.type !== 'string' ? undefined : value;
  };
  const shown = Object.fromEntries(Object.keys(params).map((name) => [name, valueOf(name)]));
  const fields = Object.entries(params).map(([name, { type, default: fallback, optional, description }]) => {
    const absence = fallback === undefined ? optional && 'optional' : `${String(fallback) || 'empty'} by default`;
    const [text, isEmptyText] = [String(valueOf(name) ?? ''), valueOf(name) === ''];
    const set = (value: string | undefined): void => setValues(new Map(values).set(name, value));
    return (
      <div key={name} role="group" aria-label={`Parameter ${name}`}>
        <Input
          label={name}
          required={!absence && !isEmptyText}
          value={text}
          onChange={({ target }) => set(target.value || undefined)}
          placeholder={absence ? undefined : EXAMPLES[type]}
          hint={[type, absence, description].filter(Boolean).join(' · ')}
        />
        {type === 'string' && text === '' && (
          <EmptyText checked={isEmptyText} onChange={({ target }) => set(target.checked ? '' : undefined)}>
            Pass an empty text
          </EmptyText>
        )}
      </div>
    );
  });
  return (
    <>
      <input type="hidden" name="params" value={JSON.stringify(shown)} />
      {fields}
    </>
  );
}
