import type { ReactNode } from 'react';
import type { Runfeed } from '#client';
import { AllowList } from '../saved-queries/allow-list.js';
import { useChange } from '../shared/changes.js';
import { useDraft } from '../shared/draft.js';
import { Editor, Input, type Field } from '../shared/forms.js';
import type { Read } from '../shared/reads.js';
import type { Session } from '../shell/session.js';
import { stoppedByFolders, warningOf } from './impact.js';

/** A save replaces the whole list, so each one names the version of the list that it was made from. */
type Folders = { destinations: string[]; etag: string };

const folderIn = (field: Field): string => field('folder').trim().replace(/\/?$/, '/');

const edited = ({ destinations }: Folders, removed: string | undefined, added: string[]): string[] => [
  ...new Set([...destinations.filter((folder) => folder !== removed), ...added]),
];

function FolderField({ folder }: { folder?: string }): ReactNode {
  return (
    <Input
      label="Folder"
      name="folder"
      required
      autoFocus={!!folder}
      defaultValue={folder}
      placeholder="reports/ or s3://bucket/path/"
    />
  );
}

interface FormProps {
  client: Runfeed;
  folder: string;
  from: Folders;
  close: () => void;
}

function FolderForm({ client, folder, from, close }: FormProps): ReactNode {
  const calls = client.manage.destinations;
  const draft = useDraft(from, { reread: () => calls.get(), labels: { destinations: 'folders' } });
  const save = async (field: Field): Promise<unknown> => {
    const settings = { destinations: edited(draft.base ?? from, folder, [folderIn(field)]) };
    const warning = warningOf(await stoppedByFolders(client, settings.destinations));
    if (warning && !confirm(`Change the folder ${folder}?${warning}`)) return false;
    return draft.save(settings, (guards) => calls.save(settings, guards));
  };
  return (
    <Editor
      title={`Change ${folder}`}
      submit="Save"
      unstored={<FolderField folder={folder} />}
      save={save}
      close={close}
    />
  );
}

export function AllowedFolders({ client, me, folders }: Session & { folders: Read<Folders> }): ReactNode {
  const calls = client.manage.destinations;
  const { value: shown, error } = folders;
  const { change, refusal } = useChange();

  // Adding takes nothing away, so it starts from the present list, and doing it twice is the same as doing it once.
  const add = async (field: Field): Promise<void> => {
    const present = await calls.get();
    await calls.save({ destinations: edited(present, undefined, [folderIn(field)]) }, { ifMatch: present.etag });
  };
  const remove = async (folder: string): Promise<void> => {
    if (!shown) return;
    const destinations = edited(shown, folder, []);
    const warning = warningOf(await stoppedByFolders(client, destinations));
    if (confirm(`Remove the folder ${folder}? Its files stay.${warning}`))
      await calls.save({ destinations }, { ifMatch: shown.etag });
  };

  return (
    <AllowList
      me={me}
      title="Allowed folders"
      column="Folder"
      list={{ items: shown?.destinations ?? [], loading: !shown, error: refusal ?? error, change }}
      nameOf={(folder) => folder}
      fields={<FolderField />}
      submit="Allow folder"
      add={add}
      editor={(folder, close) => shown && <FolderForm client={client} folder={folder} from={shown} close={close} />}
      remove={remove}
    />
  );
}
