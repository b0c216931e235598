import { isDeepStrictEqual } from 'node:util';
import type { Management, Runfeed } from '#client';
import { hasScope, RESOURCES, type CallShapes, type KeyScope, type Kind, type Me } from '#protocol';
import type { Entries } from './entries.js';
import type { Place } from './place.js';

type Name = keyof typeof RESOURCES;

/** The items of each resource that has a list. */
type Items = { [Each in Name]: CallShapes[Each] extends { list: { reply: (infer Item)[] } } ? Item : never };

/** The resources whose items have names. */
export type Named = {
  [Each in Name]: [Items[Each]] extends [never] ? never : Items[Each] extends { name: string } ? Each : never;
}[Name];

const nameOf = (item: unknown): string => (item as Items[Named]).name;

/** One kind of thing in a workspace. `standardSection` makes one from a resource's description. */
export interface Section<Spec> {
  /** Its field in the file. */
  name: Name;
  /** What the key needs beside `manage`. */
  scopes?: KeyScope[];
  /** Checks all that needs no server. It may give `undefined` after a mistake. */
  read(at: Place): Spec | undefined | Promise<Spec | undefined>;
  /** Compares with the server, and adds changes and mistakes. It must itself change nothing. */
  plan(target: Target, spec: Spec, at: Place): Promise<void>;
}

export interface Change {
  action: 'create' | 'update' | 'replace' | 'delete';
  workspace: string;
  kind: string;
  name?: string;
  /** It is printed, so it names fields and holds no secret. */
  detail?: string;
  at: Place;
  /** Whether it could end the access of the key in use. */
  isLast?: boolean;
  make: () => Promise<unknown>;
}

export class Plan {
  readonly changes: Change[] = [];
  readonly notes: string[] = [];

  constructor(
    readonly me: Me,
    readonly prune: boolean,
  ) {}

  /** A section comes after those that it refers to, so deletions go in the opposite order, once all else is in place. */
  inOrder(): Change[] {
    const stageOf = ({ action, kind, isLast }: Change): number =>
      isLast ? 3 : action === 'delete' ? 2 : kind === 'workspace' ? 0 : 1;
    const stage = (number: number): Change[] => this.changes.filter((change) => stageOf(change) === number);
    return [...stage(0), ...stage(1), ...stage(2).reverse(), ...stage(3)];
  }
}

/** Names the fields of `wanted` that have another value in `current`. */
export function differences<Fields extends object>(wanted: Fields, current: { [Field in keyof Fields]?: unknown }) {
  const fields = Object.keys(wanted) as (keyof Fields & string)[];
  return fields.filter((field) => !isDeepStrictEqual(wanted[field] ?? null, current[field] ?? null));
}

/** A workspace of the file: what the server has, what the file says, and the changes between the two. */
export class Target {
  readonly #lists = new Map<string, Promise<unknown[]>>();

  constructor(
    readonly plan: Plan,
    readonly runfeed: Runfeed,
    readonly id: string,
    readonly exists: boolean,
    private readonly specs: Map<string, unknown>,
  ) {}

  /** The key in use, spelled as an export or a webhook spells the key that made it. */
  get actor(): string {
    const { role, workspace_id, name } = this.plan.me;
    return role === 'operator' ? `${workspace_id}/${name}` : name;
  }

  get manage(): Management {
    return this.runfeed.manage;
  }

  /** Gives what the server has of a kind. Each list is read once. */
  list<Which extends Named | 'webhooks'>(section: Which): Promise<Items[Which][]> {
    const { list } = this.manage[section as Named];
    const items = this.#lists.get(section) ?? (this.exists ? list() : Promise.resolve([]));
    this.#lists.set(section, items);
    return items as Promise<Items[Which][]>;
  }

  async find<Which extends Named>(section: Which, name: string): Promise<Items[Which] | undefined> {
    return (await this.list(section)).find((item) => nameOf(item) === name);
  }

  /** Gives an item that is still there when the deletions are done. */
  async findStaying<Which extends Named>(section: Which, name: string): Promise<Items[Which] | undefined> {
    return this.prunes(section) && !this.#entries(section)?.has(name) ? undefined : this.find(section, name);
  }

  specOf<Spec>(section: Section<Spec>): Spec | undefined {
    return this.specs.get(section.name) as Spec | undefined;
  }

  /** Gives what the file says of an entry. */
  declared<Spec>(section: Section<Entries<Spec>>, name: string): Spec | undefined {
    return this.specOf(section)?.get(name)?.spec;
  }

  /** Gives the items that the file does not list. */
  async unlisted<Which extends Named>(section: Which): Promise<Items[Which][]> {
    return (await this.list(section)).filter((item) => !this.#entries(section)?.has(nameOf(item)));
  }

  /** Gives the items that are neither listed nor pruned. No change may take away what they depend on. */
  async untouched<Which extends Named>(section: Which): Promise<Items[Which][]> {
    return this.prunes(section) ? [] : this.unlisted(section);
  }

  prunes(section: string): boolean {
    return this.plan.prune && this.specs.has(section);
  }

  add(change: Omit<Change, 'workspace'>): void {
    this.plan.changes.push({ ...change, workspace: this.id });
  }

  /** Adds the creation of an entry, or else its update if any of its fields have changed. */
  save(kind: string, entry: { name: string; at: Place }, changed: string[] | 'new', make: Change['make']): void {
    const { name, at } = entry;
    if (changed === 'new') this.add({ action: 'create', kind, name, at, make });
    else if (changed.length > 0) this.add({ action: 'update', kind, name, at, make, detail: changed.join(', ') });
  }

  changeOf(kind: string, name: string): Change | undefined {
    return this.plan.changes.find((each) => each.workspace === this.id && each.kind === kind && each.name === name);
  }

  /** Says whether these may be removed. Without `--prune` they may not, and the user is told that they stay. */
  mayRemove(section: string, names: string[]): boolean {
    if (!this.plan.prune && names.length > 0) {
      const shown = names.slice(0, 5).join(', ') + (names.length > 5 ? ` and ${names.length - 5} more` : '');
      this.plan.notes.push(
        `Kept in the ${section} of ${this.id}, though not in the file: ${shown}. --prune removes them.`,
      );
    }
    return this.plan.prune;
  }

  /** With `--prune`, deletes the items that the file does not list, and gives their names. */
  async pruneUnlisted(section: Exclude<Named, 'keys'>, at: Place): Promise<string[]> {
    const [items, kind] = [await this.unlisted(section), RESOURCES[section].noun];
    const names = items.map(({ name }) => name);
    if (!this.mayRemove(section, names)) return [];
    for (const { name, etag } of items)
      this.add({ action: 'delete', kind, name, at, make: () => this.manage[section].delete(name, { ifMatch: etag }) });
    return names;
  }

  /** Deletions come last, so what is about to be pruned takes up room too. */
  async checkRoom(section: Named, at: Place): Promise<void> {
    const { max: limit = Infinity }: Kind = RESOURCES[section];
    const count = (await this.unlisted(section)).length + (this.#entries(section)?.size ?? 0);
    if (count > limit) at.mistake(`A workspace may have ${limit}. With those that it has now, these are ${count}.`);
  }

  needsOperator(at: Place): boolean {
    if (this.plan.me.role !== 'operator') at.mistake('This needs an operator key.');
    return this.plan.me.role === 'operator';
  }

  needsScopes(at: Place, scopes: readonly KeyScope[]): boolean {
    const missing = scopes.filter((scope) => !hasScope(this.plan.me, scope));
    if (missing.length > 0) at.mistake(`This needs a key that also has the scope ${missing.join(' and ')}.`);
    return missing.length === 0;
  }

  #entries(section: string): Entries<unknown> | undefined {
    return this.specs.get(section) as Entries<unknown> | undefined;
  }
}
