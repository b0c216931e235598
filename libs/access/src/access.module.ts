import { Module } from '@nestjs/common';
import { StoreModule } from '#store';
import { Authenticator } from './authenticator.js';
import { KeyChecker } from './key-checker.js';
import { KeyWatcher } from './key-watcher.js';

const providers = [Authenticator, KeyChecker, KeyWatcher];

@Module({ imports: [StoreModule], providers, exports: providers })
export class AccessModule {}
