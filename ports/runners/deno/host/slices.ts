// Steps that are ready together would run in one turn of the event loop. Their results would wait for the
// last of them, and the worker would take the sum of their times for a stall.

const SLICE_MS = 50;
const later = setTimeout;
let endsAt = 0;
let next: Promise<void> | undefined;

export function beginSlice(): void {
  endsAt = performance.now() + SLICE_MS;
}

export function sliceIsSpent(): boolean {
  return performance.now() > endsAt;
}

export function nextSlice(): Promise<void> {
  return next ??= new Promise((resolve) =>
    later(() => {
      next = undefined;
      beginSlice();
      resolve();
    })
  );
}
