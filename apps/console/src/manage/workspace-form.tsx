import type { ReactNode } from 'react';
import { InlineForm } from './list-parts.js';

/** How an operator turns a list to another workspace. */
export function WorkspaceForm({ submit, onChoose }: { submit: string; onChoose: (id: string) => void }): ReactNode {
  return (
    <InlineForm
      submit={submit}
      onSubmit={(field) => {
        onChoose(field('workspace').trim());
        return Promise.resolve(true);
      }}
    >
      <label>
        Workspace <input name="workspace" required autoComplete="off" />
      </label>
    </InlineForm>
  );
}
