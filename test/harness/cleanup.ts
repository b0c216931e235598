/** Undoes a set-up in reverse order. A step that fails does not leave the others undone. */
export class Cleanup {
  #steps = [];

  add(step) {
    this.#steps.unshift(step);
  }

  async run() {
    const errors = [];
    for (const step of this.#steps.splice(0)) {
      try {
        await step();
      } catch (error) {
        errors.push(error);
      }
    }
    if (errors.length > 0) throw new AggregateError(errors, `Cleaning up failed: ${errors.join('; ')}`);
  }
}
