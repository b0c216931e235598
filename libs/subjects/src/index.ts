// What an admin does when a customer leaves: take out its runs, and erase it.
import { Module } from '@nestjs/common';
import { RunDownloadsModule } from '#exports';
import { SubjectsController } from './subjects.controller.js';

@Module({ imports: [RunDownloadsModule], controllers: [SubjectsController] })
export class SubjectsCoreModule {}
