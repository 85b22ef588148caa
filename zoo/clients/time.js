// Times a page on both engines: a first visit with empty caches, and a second after the browser has been restarted.

import { median } from "../../bench/harness/statistics.js";
import { callInPage, withPage, withPeakMemory, withProfile } from "./browser.js";
import { compare, programOf } from "./check.js";

/** How long the second visit goes on calling after its first result. */
const CALLING_SECONDS = 6;

async function timeVisits(project, task, threads) {
  const { origin } = await project.site();
  const visit = (profile, seconds) =>
    withPage(profile, (page) =>
      withPeakMemory(page, origin, () => callInPage(page, origin, "timeTask", programOf(task), threads, seconds)),
    );
  return withProfile(async (profile) => {
    const cold = await visit(profile, 0);
    const warm = await visit(profile, CALLING_SECONDS);
    const figures = {
      call: median(warm.calls),
      firstResultCold: cold.firstResult,
      firstResultWarm: warm.firstResult,
      longestTaskLoading: Math.max(cold.longestLoading, warm.longestLoading),
      longestTask: Math.max(cold.longest, warm.longest),
      peakBytesCold: cold.peakBytes,
      peakBytesWarm: warm.peakBytes,
    };
    return { figures, results: [cold.result, warm.result] };
  });
}

export async function timeTask(task, { reference, subject }, threads) {
  const theirs = await timeVisits(reference, task, threads);
  const ours = await timeVisits(subject, task, threads);
  for (const result of ours.results) compare(result, theirs.results[0], task);
  return { onnxruntime: theirs.figures, tracefuse: ours.figures };
}
