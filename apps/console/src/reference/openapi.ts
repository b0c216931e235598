/** The part of OpenAPI that the reference shows. */
export interface Schema {
  $ref?: string;
  type?: string;
  enum?: unknown[];
  description?: string;
  properties?: Record<string, Schema>;
  required?: string[];
  anyOf?: Schema[];
  oneOf?: Schema[];
  items?: Schema;
}

interface Content {
  description?: string;
  content?: Record<string, { schema?: Schema }>;
}

export interface Operation {
  summary?: string;
  parameters?: { name: string; in: string; required?: boolean; description?: string; schema?: Schema }[];
  requestBody?: Content;
  responses: Record<string, Content>;
}

export interface Document {
  paths: Record<string, Record<string, Operation>>;
  components: { schemas: Record<string, Schema> };
}

export interface Field {
  name: string;
  type: string;
  required: boolean;
  description?: string;
}

const nameOf = (reference: string): string => reference.split('/').at(-1) ?? '';

function typeOf(schema: Schema): string {
  if (schema.$ref) return nameOf(schema.$ref);
  if (schema.enum) return schema.enum.filter((value) => typeof value === 'string').join(' | ');
  if (schema.items) return `${typeOf(schema.items)}[]`;
  return (schema.anyOf ?? schema.oneOf)?.map(typeOf).join(' | ') ?? schema.type ?? 'any';
}

export function parametersOf({ parameters = [] }: Operation): Field[] {
  return parameters.map(({ name, in: place, required = false, description, schema = {} }) => ({
    name,
    type: `in the ${place}`,
    required,
    description: description ?? schema.description,
  }));
}

/** The fields of each shape that a body may have. An array of one of those shapes adds nothing. */
export function shapesOf(document: Document, body: Content | undefined): Field[][] {
  const expand = (schema: Schema | undefined): Field[][] => {
    if (schema?.$ref) return expand(document.components.schemas[nameOf(schema.$ref)]);
    if (!schema?.properties) return (schema?.anyOf ?? schema?.oneOf ?? []).flatMap(expand);
    const fields = Object.entries(schema.properties).map(([name, field]) => ({
      name,
      type: typeOf(field),
      required: schema.required?.includes(name) ?? false,
      description: field.description,
    }));
    return [fields];
  };
  return expand(Object.values(body?.content ?? {})[0]?.schema);
}
