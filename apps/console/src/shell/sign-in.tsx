import { useState, type ReactNode } from 'react';
import logo from './logo.svg';

type Props = { checking: boolean; error: string | undefined; onKey: (key: string) => void };

export function SignIn({ checking, error, onKey }: Props): ReactNode {
  const [key, setKey] = useState('');
  return (
    <main className="sign-in">
      <form
        className="panel"
        onSubmit={(event) => {
          event.preventDefault();
          onKey(key.trim());
        }}
      >
        <h1 className="brand">
          <img src={logo} alt="" /> Runfeed
        </h1>
        <p>Every run, live, to whoever may see it.</p>
        <label>
          API key
          {/* It has no name, so no form submission can put it into a URL. */}
          <input
            type="password"
            autoComplete="off"
            autoFocus
            required
            value={key}
            onChange={(event) => setKey(event.target.value)}
          />
        </label>
        {error && (
          <p role="alert" className="alert">
            {error}
          </p>
        )}
        <button className="primary" disabled={checking}>
          {checking ? 'Checking…' : 'Sign in'}
        </button>
        <small>The key stays in this tab, and is forgotten when you close it.</small>
      </form>
    </main>
  );
}
