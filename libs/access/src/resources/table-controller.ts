import { Controller, Inject } from '@nestjs/common';
import { MoreThan } from 'typeorm';
import type { FindOptionsOrder, FindOptionsWhere, ObjectType, QueryDeepPartialEntity } from 'typeorm';
import type { Audit, Change, Target } from '#log';
import { Database, repositoryOn, sqlOfEntity, type NamedEntity } from '#postgres';
import { CALLS, fields, Problem, RESOURCES, type Calls, type Kind, type ListQuery } from '#protocol';
import { readPage } from '#runtime';
import { Edits, Overtaken, type Edited, type GuardedEdit, type Store } from './edits.js';
import { addRoute, type Invocation } from './serves.js';
import { Workspaces } from './workspaces.js';

/** What else goes into the commit that saves or deletes a row. */
export interface Effects<Row> extends Audit, Pick<Change, 'steps' | 'precededBy'> {
  /** Columns, beside its settings, that the change was made from. If one has changed, the edit starts over. */
  asRead?: FindOptionsWhere<Row>;
}

/** A column's value may also be a function that gives SQL. */
type Columns<Row> = { [Column in keyof Row]?: Row[Column] | (() => string) };

export type Saving<Row> = Effects<Row> & { columns: Columns<Row> };

/**
 * Serves the standard calls of a resource that is one row of one table. As it is, each field of the input and of the item is
 * a column. A subclass overrides `saving`, `deleting` or `present` where that is not so.
 */
export abstract class TableController<Row extends NamedEntity, Item = object, Input = object> implements Store<Row> {
  /** `@Manages` sets it. */
  declare protected readonly kind: Kind;
  protected abstract readonly entity: ObjectType<Row>;

  @Inject() protected readonly database!: Database;
  @Inject() private readonly workspaces!: Workspaces;
  @Inject() private readonly edits!: Edits;

  get currentEtag(): string {
    return sqlOfEntity(this.entity).currentEtag;
  }

  async find(target: Target): Promise<Row | undefined> {
    if (!fields.name.safeParse(target.name).success) return undefined;
    return (
      (await repositoryOn(this.database.for(target.workspaceId), this.entity).findOneBy(this.keyOf(target))) ??
      undefined
    );
  }

  async list(called: Invocation<unknown, ListQuery>): Promise<Record<string, unknown>> {
    const { rows, next_cursor } = await this.readRows(called);
    // They are shown in turn, so that a long list takes only one of the workspace's connections.
    const items: Item[] = [];
    for (const row of rows) items.push(await this.present(row, called));
    return { [this.kind.name]: items, next_cursor };
  }

  get(called: Invocation): Promise<Item> {
    return this.show(called);
  }

  async save(called: Invocation<Input>): Promise<Item> {
    return this.show(await this.write(called, (edit, current) => this.store(edit, called, current)));
  }

  async delete(called: Invocation): Promise<void> {
    await this.alter(called, async (edit, current) => {
      const { asRead, ...effects } = await this.deleting(edit, current);
      const { affected } = await edit.repository(this.entity, effects).delete({ ...asRead, ...this.keyOf(edit) });
      if (!affected) throw new Overtaken();
    });
    this.changed(called);
  }

  protected async show(target: Target): Promise<Item> {
    return this.present(this.found(await this.find(target)), target);
  }

  /** Creates the resource, or changes it. */
  protected write(
    called: Invocation,
    work: (edit: GuardedEdit, current: Row | undefined) => Promise<unknown>,
  ): Promise<Edited> {
    return this.edits.make(called, this, work);
  }

  /** Changes a resource that must exist. */
  protected alter(called: Invocation, work: (edit: GuardedEdit, current: Row) => Promise<unknown>): Promise<Edited> {
    return this.write(called, (edit, current) => work(edit, this.found(current)));
  }

  protected async readRows({ workspaceId, query }: Invocation<unknown, ListQuery>, only: FindOptionsWhere<Row> = {}) {
    const read = (after = '', take: number): Promise<Row[]> => {
      const where = { ...only, workspace_id: workspaceId, name: MoreThan(after) };
      const order = { name: 'ASC' } as FindOptionsOrder<Row>;
      return repositoryOn(this.database.readerFor(workspaceId), this.entity).find({ where, order, take });
    };
    const { items, next_cursor } = await readPage(query, { place: fields.name, placeOf: ({ name }) => name, read });
    if (items.length === 0) await this.workspaces.get(workspaceId);
    return { rows: items, next_cursor };
  }

  /** Inserts or updates the row. */
  protected async store(edit: GuardedEdit, called: Invocation<Input>, current: Row | undefined): Promise<void> {
    const { name, max } = this.kind;
    if (!current && max !== undefined) {
      const hasRoom = `(select count(*) from ${sqlOfEntity(this.entity).table} where workspace_id = $1) < ${max}`;
      await edit.require(
        hasRoom,
        () => new Problem('invalid_state', `A workspace may have ${max} ${name}. Delete one first.`),
      );
    }
    const saving = await this.saving(edit, called, current);
    if (!saving) return;
    const { columns: given, asRead, ...effects } = saving;
    const [rows, columns] = [edit.repository(this.entity, effects), given as QueryDeepPartialEntity<Row>];
    if (!current) await rows.insert({ ...columns, ...this.keyOf(edit) });
    else if (!(await rows.update({ ...asRead, ...this.keyOf(edit) }, columns)).affected) throw new Overtaken();
    this.changed(edit);
  }

  /** Checks the input, and gives what to store, or `undefined` if nothing changes. A field that is left out becomes null. */
  protected saving(_edit: GuardedEdit, { body }: Invocation<Input>, _current?: Row): Promise<Saving<Row> | undefined> {
    const given = Object.keys(this.kind.input.shape).map((field) => [field, body[field as keyof Input] ?? null]);
    return Promise.resolve({ columns: Object.fromEntries(given) as Columns<Row> });
  }

  protected deleting(_edit: GuardedEdit, _current: Row): Promise<Effects<Row>> {
    return Promise.resolve({});
  }

  /** It is called after each commit. */
  protected changed(_target: Target): void {}

  protected present(row: Row, _target: Target): Item | Promise<Item> {
    const shown = Object.keys(this.kind.item.shape).map((field) => {
      const value = row[field as keyof Row];
      return [field, value instanceof Date ? value.toISOString() : value];
    });
    return Object.fromEntries(shown) as Item;
  }

  private found(row: Row | undefined): Row {
    if (row) return row;
    throw new Problem('not_found', `There is no such ${this.kind.noun}, or this key may not see it. Check the list.`);
  }

  private keyOf({ workspaceId, name }: Target): FindOptionsWhere<Row> {
    return { workspace_id: workspaceId, name } as FindOptionsWhere<Row>;
  }
}

/** Declares a `TableController`. A standard call for which it has no method of its own gets the one that it inherits. */
export function Manages(name: keyof typeof RESOURCES): ClassDecorator {
  return (controller) => {
    const prototype = Object.assign(controller.prototype as Record<string, unknown>, { kind: RESOURCES[name] });
    for (const [key, call] of Object.entries(CALLS[name] as Calls)) {
      const inherited = Object.hasOwn(prototype, key) ? undefined : prototype[key];
      if (inherited instanceof Function) addRoute(prototype, key, call, inherited as (called: Invocation) => unknown);
    }
    Controller()(controller);
  };
}
