import { useEffect, type ReactNode } from 'react';
import type { Me } from '#client';
import { version } from '../../../../package.json';
import { LapseBanner, shownNameOf } from '../access/people.js';
import { PreviewBanner, StartPreview, usePreview } from '../access/preview.js';
import { FiringBanner } from '../alerts/firing-banner.js';
import { ActionButton } from '../shared/actions.js';
import { describeScopes, hasScopes, SCOPES } from '../shared/scopes.js';
import logo from './logo.svg';
import { Link, useParams, viewAddress } from './navigation.js';
import { identityOf, useSession, type Session } from './session.js';
import { SignIn } from './sign-in.js';
import { WorkspaceSwitch, workspaceTitle } from './sso.js';
import { viewsOf, type View } from './views.js';

function OutOfScope({ me, asked }: { me: Me; asked: View | undefined }): ReactNode {
  return (
    <section className="page">
      <h1>{asked ? `This key cannot open ${asked.title}` : 'This key cannot read'}</h1>
      <p>
        It has only {describeScopes(me.scopes ?? SCOPES)}, and {asked ? 'this view' : 'seeing runs'} needs{' '}
        {describeScopes(asked?.scopes ?? ['read'])}. Sign in with another key, or try this one in the{' '}
        <Link to={{ view: 'api' }}>API reference</Link>.
      </p>
    </section>
  );
}

function SignedIn(props: ReturnType<typeof useSession> & { session: Session }): ReactNode {
  const { session, hasToken, error, hideError, loginUrl, workspaces, signOut } = props;
  const { preview, start, leave } = usePreview();
  const { client, me } = preview ?? session;
  const named = useParams().get('view');
  const views = viewsOf(me, { isPreview: !!preview, hasToken });
  const offered = views.filter(({ scopes }) => hasScopes(me, ...scopes));
  const asked = views.find(({ name }) => name === named);
  const view = offered.find((each) => (asked ? each === asked : each.scopes.length > 0));
  const title = view?.title ?? 'No access';
  const canSwitch = !!loginUrl && workspaces.length > 1;
  useEffect(() => {
    document.title = `${title} · Runfeed`;
    document.querySelector('nav [aria-current]')?.scrollIntoView({ block: 'nearest', inline: 'nearest' });
  }, [title]);

  return (
    <StartPreview value={start}>
      <header className="top">
        <span className="brand">
          <img src={logo} alt="" /> Runfeed <small className="version">{version}</small>
        </span>
        <nav aria-label="Views">
          {offered.map((each) => (
            <Link key={each.name} to={viewAddress(each.name)} aria-current={each === view ? 'page' : undefined}>
              {each.title}
            </Link>
          ))}
        </nav>
        <span className="who" title={session.me.name}>
          {shownNameOf(session.me)}
          {!canSwitch && ` · ${workspaceTitle(session.me.workspace_id)}`}
        </span>
        {canSwitch && <WorkspaceSwitch me={session.me} workspaces={workspaces} loginUrl={loginUrl} />}
        <ActionButton action={signOut}>Sign out</ActionButton>
      </header>
      {error && (
        <div className="banner">
          <p role="alert">{error}</p>
          <button onClick={hideError}>Dismiss</button>
        </div>
      )}
      {preview && <PreviewBanner preview={preview} leave={leave} />}
      {offered.some((each) => each.name === 'alerts' && each !== view) && <FiringBanner client={client} me={me} />}
      {offered.some((each) => each.name === 'keys' && each !== view) && (
        <LapseBanner client={client} workspace={me.workspace_id} />
      )}
      <main key={preview ? 'preview' : 'own'}>
        {view ? (
          !preview?.hasEnded && <view.page client={client} me={me} view={view.name} />
        ) : (
          <OutOfScope me={me} asked={asked} />
        )}
      </main>
    </StartPreview>
  );
}

export function App(): ReactNode {
  const state = useSession();
  const { session, checking, error, loginUrl, signIn } = state;
  if (!session) return <SignIn checking={checking} error={error} loginUrl={loginUrl} onKey={signIn} />;
  // Nothing that was loaded for one identity stays on the screen of another.
  return <SignedIn key={identityOf(session.me)} {...state} session={session} />;
}
