import { Module } from '@nestjs/common';
import { StoreModule } from '#store';
import { Authenticator } from './authenticator.js';
import { KeyChecker } from './key-checker.js';
import { KeyWatcher } from './key-watcher.js';
import { WorkspaceLimits } from './workspace-limits.js';

const providers = [Authenticator, KeyChecker, KeyWatcher, WorkspaceLimits];

@Module({ imports: [StoreModule], providers, exports: providers })
export class AccessModule {}
