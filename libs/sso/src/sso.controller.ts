import { randomBytes } from 'node:crypto';
import { Controller, Get, Inject, Post, Req, Res } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { isFromConsole, isSecureConsole, readCookie, sessionOf } from '#access';
import { fields, Problem } from '#protocol';
import {
  logger,
  oidcSettingsOf,
  Public,
  SETTINGS,
  toProblem,
  type OidcSettings,
  type Settings,
  Undocumented,
} from '#runtime';
import { decodeAttempt, decodeWorkspaces, encodeAttempt, encodeWorkspaces, setCookie } from './cookies.js';
import { SignInFailure } from './failure.js';
import { Provider } from './provider.js';
import { chooseWorkspace, rolesOf } from './roles.js';
import { Sessions } from './sessions.js';

const ATTEMPT_SECONDS = 600;
const PRIVATE = { 'cache-control': 'no-store', 'referrer-policy': 'no-referrer' };

const random = (): string => randomBytes(32).toString('base64url');

const searchOf = (url: string): string => /\?[^#]*/.exec(url)?.[0] ?? '';

type Sso = OidcSettings & { provider: Provider; isSecure: boolean };

/** Only the query string of a return path is used, so it cannot lead to another site. */
function consoleUrl({ publicUrl }: Sso, search: string): URL {
  return Object.assign(new URL(publicUrl), { search });
}

/** The routes that a browser follows to sign in and out. They are no part of the API. */
@Public()
@Undocumented()
@Controller('auth')
export class SsoController {
  private readonly sso?: Sso;

  constructor(
    private readonly sessions: Sessions,
    @Inject(SETTINGS) settings: Settings,
  ) {
    const oidc = oidcSettingsOf(settings);
    this.sso = oidc && { ...oidc, provider: new Provider(oidc), isSecure: oidc.publicUrl.startsWith('https:') };
  }

  /** Tells the console what it cannot see for itself. The workspaces only fill a menu, and grant nothing. */
  @Get('session')
  describe(@Req() { headers }: FastifyRequest, @Res() reply: FastifyReply): void {
    const has_cookie = sessionOf(headers) !== undefined;
    reply.headers(PRIVATE).send({
      login_url: this.sso ? `${this.sso.publicUrl}/auth/login` : null,
      has_cookie,
      workspaces: has_cookie ? decodeWorkspaces(readCookie(headers, 'workspaces', isSecureConsole(headers))) : [],
    });
  }

  @Get('login')
  async login(@Req() request: FastifyRequest, @Res() reply: FastifyReply): Promise<void> {
    const sso = this.required();
    const query = new URLSearchParams(searchOf(request.url));
    const wanted = consoleUrl(sso, searchOf(query.get('return_to') ?? '')).search;
    // A longer one would not fit the cookie.
    const search = JSON.stringify(wanted).length <= 2000 ? wanted : '';
    const workspace = fields.workspaceRef.safeParse(query.get('workspace')).data;
    await this.redirect(request, reply, search, async () => {
      const attempt = { state: random(), nonce: random(), verifier: random(), search, workspace };
      const url = await sso.provider.authorizationUrl(attempt);
      setCookie(reply, 'sign_in', sso.isSecure, encodeAttempt(attempt), ATTEMPT_SECONDS);
      return url;
    });
  }

  @Get('callback')
  async callback(@Req() request: FastifyRequest, @Res() reply: FastifyReply): Promise<void> {
    const sso = this.required();
    const { isSecure, sessionSeconds } = sso;
    const answer = new URLSearchParams(searchOf(request.url));
    const attempt = decodeAttempt(readCookie(request.headers, 'sign_in', isSecure));
    await this.redirect(request, reply, attempt?.search ?? '', async () => {
      // This comes before any change, so that a forged link ends neither a session nor a sign-in that is under way.
      if (!attempt || attempt.state !== answer.get('state'))
        throw new SignInFailure('expired', 'The browser did not begin this sign-in, or took too long over it.');
      setCookie(reply, 'sign_in', isSecure, '', 0);

      const person = await sso.provider.identify(answer, attempt);
      const roles = rolesOf(person.groups, sso);
      const rows = await this.sessions.applyRoles(person, roles);
      if (roles.size === 0) {
        const groups = `The claim "${sso.groupsClaim}" of ${person.email ?? person.sub} lists ${person.groups.length} groups`;
        throw new SignInFailure('no_group', `${groups}, and RUNFEED_OIDC_ROLES names none of them.`);
      }
      const open = await this.sessions.existing([...roles.keys()]);
      const chosen = roles.get(chooseWorkspace(open, attempt) ?? '');
      const previous = readCookie(request.headers, 'session', isSecure);
      if (chosen && previous) await this.sessions.end(previous, 'replaced');
      const secret = chosen && (await this.sessions.start(person, rows, chosen, sessionSeconds));
      if (!secret) throw new SignInFailure('no_workspace', `No such workspace: ${[...roles.keys()].join(', ')}.`);

      setCookie(reply, 'session', isSecure, secret, sessionSeconds);
      setCookie(reply, 'workspaces', isSecure, encodeWorkspaces(open), sessionSeconds);
      return consoleUrl(sso, attempt.search).href;
    });
  }

  /** It needs no provider, so a session can be ended after single sign-on was turned off. */
  @Post('logout')
  async logout(@Req() { headers }: FastifyRequest, @Res() reply: FastifyReply): Promise<void> {
    if (!isFromConsole(headers)) throw new Problem('forbidden', 'Only the console can sign a browser out.');
    const secret = sessionOf(headers);
    if (secret) await this.sessions.end(secret, 'signed_out');
    for (const name of ['session', 'workspaces']) setCookie(reply, name, isSecureConsole(headers), '', 0);
    reply.code(204).headers(PRIVATE).send();
  }

  private required(): Sso {
    if (this.sso) return this.sso;
    throw new Problem('not_found', 'Single sign-on is off. An operator must set RUNFEED_OIDC_ISSUER.');
  }

  /** Sends the browser where `step` says, or else back to the console with the reason why it failed. */
  private async redirect(request: FastifyRequest, reply: FastifyReply, search: string, step: () => Promise<string>) {
    const location = await step().catch((error: unknown) => {
      const { reason, message } =
        error instanceof SignInFailure ? error : { reason: 'unavailable', message: toProblem(error, request).message };
      logger[reason === 'expired' ? 'info' : 'warn'](
        { request_id: request.id, reason, detail: message },
        'A sign-in failed',
      );
      const url = consoleUrl(this.required(), search);
      url.searchParams.set('sign_in_error', reason);
      return url.href;
    });
    reply
      .code(303)
      .headers({ ...PRIVATE, location })
      .send();
  }
}
