// Every button and form that sends something is one of these two, so that no action is sent twice.
import { useRef, useState, type ComponentProps, type KeyboardEvent, type MouseEvent, type ReactNode } from 'react';
import { useSendOnce, type Send } from './changes.js';

/** Runs one action at a time. The ref decides, because two events can come before the next render. */
function useOneAtATime() {
  const isRunning = useRef(false);
  const [isBusy, setBusy] = useState(false);
  const run = async (action: () => unknown): Promise<void> => {
    if (isRunning.current) return;
    isRunning.current = true;
    setBusy(true);
    try {
      await action();
    } finally {
      isRunning.current = false;
      setBusy(false);
    }
  };
  return { isBusy, run };
}

/** A quick server answers between the two halves of a double click, so being busy does not catch the second. */
const isRepeatedClick = (event: MouseEvent): boolean => event.detail > 1;

function ignoreHeldEnter(event: KeyboardEvent): void {
  if (event.repeat && event.key === 'Enter' && !(event.target instanceof HTMLTextAreaElement)) event.preventDefault();
}

interface ButtonProps extends Omit<ComponentProps<'button'>, 'onClick'> {
  /** The button is busy until what this returns has settled. It must show its own failure. */
  action: (send: Send) => unknown;
  /** Keeps the button busy for work that goes on after the request. */
  isWaiting?: boolean;
}

/** A busy button is not `disabled`, since that would take the keyboard's focus away. */
export function ActionButton({ action, isWaiting = false, ...props }: ButtonProps): ReactNode {
  const { isBusy, run } = useOneAtATime();
  const send = useSendOnce();
  return (
    <button
      {...props}
      type="button"
      aria-disabled={isBusy || isWaiting}
      onKeyDown={ignoreHeldEnter}
      onClick={(event) => {
        if (!isWaiting && !isRepeatedClick(event)) void run(() => action(send));
      }}
    />
  );
}

interface FormProps extends Omit<ComponentProps<'form'>, 'onSubmit'> {
  /** The form is busy until what this returns has settled. It must show its own failure. */
  send: (form: HTMLFormElement) => unknown;
}

export function ActionForm({ send, ...props }: FormProps): ReactNode {
  const { isBusy, run } = useOneAtATime();
  return (
    <form
      {...props}
      data-busy={isBusy || undefined}
      onKeyDown={ignoreHeldEnter}
      onClick={(event) => {
        if (isRepeatedClick(event) && event.target instanceof HTMLButtonElement) event.preventDefault();
      }}
      onSubmit={(event) => {
        event.preventDefault();
        const form = event.currentTarget;
        void run(() => send(form));
      }}
    />
  );
}
