import { Injectable, SetMetadata, type CanActivate, type ExecutionContext, type Type } from '@nestjs/common';
import { Reflector } from '@nestjs/core';
import type { FastifyRequest } from 'fastify';
import { hasRole, Problem, requireScopes, type KeyScope, type Principal, type Role } from '#protocol';
import { IS_PUBLIC, noteActivity, turnToStart } from '#runtime';
import { Authenticator } from './authenticator.js';
import { credentialOf } from './secrets.js';

interface Requirement {
  role: Role;
  access: 'read' | 'write';
  scopes: KeyScope[];
}

type AuthenticatedRequest = FastifyRequest & { principal?: Principal };

const REQUIREMENT = Symbol('Requirement');
const NEEDED_SCOPES = Symbol('Scopes');
const READING_METHODS = ['GET', 'HEAD'];

export function authorize(principal: Principal, { role, access, scopes }: Requirement): void {
  if (!hasRole(principal, role)) throw new Problem('forbidden', `This needs a key with the role ${role}.`);
  if (access === 'write' && principal.readOnly)
    throw new Problem('forbidden', 'This credential is read-only. Use a key that may write.');
  requireScopes(principal, scopes);
}

/**
 * The global guard. By default a route needs a member's key: for GET with the scope `read`, and otherwise one that may
 * write. A route for admins or operators needs the scope `manage` instead.
 */
@Injectable()
export class KeyGuard implements CanActivate {
  constructor(
    private readonly authenticator: Authenticator,
    private readonly reflector: Reflector,
  ) {}

  canActivate(context: ExecutionContext): boolean | Promise<boolean> {
    const [controller, handler] = [context.getClass(), context.getHandler()];
    if (this.reflector.getAllAndOverride<boolean | undefined>(IS_PUBLIC, [handler, controller])) return true;
    const request = context.getArgByIndex<FastifyRequest>(0);
    const admitted = this.admit(request, this.requirementOf(controller, handler, request.method));
    return admitted instanceof Promise ? admitted.then(() => true) : true;
  }

  requirementOf(controller: Type, handler: ReturnType<ExecutionContext['getHandler']>, method: string): Requirement {
    const targets = [handler, controller];
    const { role = 'member', access = READING_METHODS.includes(method) ? 'read' : 'write' } =
      this.reflector.getAllAndOverride<Partial<Requirement> | undefined>(REQUIREMENT, targets) ?? {};
    const scopes = this.reflector.getAllAndOverride<KeyScope[] | undefined>(NEEDED_SCOPES, targets);
    return { role, access, scopes: scopes ?? [role === 'member' ? access : 'manage'] };
  }

  /** Gives the caller, or throws. It makes no promise for a cached key whose request may start at once. */
  admit(request: FastifyRequest, requirement: Requirement): Principal | Promise<Principal> {
    const principal = this.authenticator.authenticate(credentialOf(request));
    return principal instanceof Promise
      ? principal.then((found) => admitAs(found, request, requirement))
      : admitAs(principal, request, requirement);
  }
}

function admitAs(
  principal: Principal,
  request: AuthenticatedRequest,
  requirement: Requirement,
): Principal | Promise<Principal> {
  authorize(principal, requirement);
  request.principal = principal;
  const { workspace } = request.query as { workspace?: unknown };
  request.tenant = principal.role === 'operator' && typeof workspace === 'string' ? workspace : principal.workspaceId;
  noteActivity(request.tenant);
  return turnToStart(request.tenant)?.then(() => principal) ?? principal;
}

/** Admits keys of this role or a higher one, to a controller or to one route. */
export function Requires(role: Role, access?: Requirement['access']): ClassDecorator & MethodDecorator {
  return SetMetadata(REQUIREMENT, { role, access });
}

/** Names all the scopes that a controller or a route needs, in place of the default. */
export const Needs = (...scopes: KeyScope[]): ClassDecorator & MethodDecorator => SetMetadata(NEEDED_SCOPES, scopes);

export function callerOf(context: ExecutionContext): Principal {
  const { principal } = context.getArgByIndex<AuthenticatedRequest>(0);
  if (!principal) throw new TypeError('A @Public() route has no caller');
  return principal;
}
