const WIDTH = 30;

/** A progress bar on stderr. On a terminal it redraws one line; in a log it writes a line for each tenth. */
export function progressBar(label: string, total: number): (done: number, note: () => string) => void {
  const { stderr } = process;
  const updates = stderr.isTTY ? 100 : 10;
  let shown = 0;
  return (done, note) => {
    const due = Math.floor((updates * done) / total);
    if (due === shown) return;
    shown = due;
    const bar = "█".repeat(Math.round((WIDTH * done) / total)).padEnd(WIDTH, "░");
    const percent = `${Math.floor((100 * done) / total)}%`.padStart(4);
    stderr.write(`${label} ${bar} ${percent}  ${note()}${stderr.isTTY && done < total ? "\r" : "\n"}`);
  };
}
