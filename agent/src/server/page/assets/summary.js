// How far to trust what is shown, and whether it reaches the sinks.

import { byId, element, fact, fill, notice } from "./dom.js";
import * as format from "./format.js";

/** @param {number} flawed A share. */
function grade(flawed) {
  return flawed > 0.2 ? "bad" : flawed > 0.03 ? "warn" : "good";
}

/** @param {Summary} summary */
function facts({ total, unit, profiles, samples, truncated, frames, unnamed_frames, lost }) {
  const reasons = Object.entries(lost);
  const allLost = reasons.reduce((sum, [, count]) => sum + count, 0);
  const why = reasons.map(([reason, count]) => `${reason}: ${format.count(count)}`).join(", ");
  const [whole, named] = [
    format.percent(samples - truncated, samples),
    format.percent(frames - unnamed_frames, frames),
  ];
  // Some of other tools' profiles do not count their samples.
  const counted = samples > 0 ? ` in ${format.plural(samples, "sample")}` : "";
  return [
    profiles > 0 &&
      fact(
        format.amount(total, unit),
        `${["nanoseconds", "bytes", "count"].includes(unit) ? "" : unit}${counted} from ${format.plural(profiles, "profile")}`,
      ),
    samples > 0 && fact(whole, "whole stacks", grade(truncated / samples), "The others start at [truncated]"),
    frames > 0 && fact(named, "named frames", grade(unnamed_frames / frames), "The others lack symbols or a perf map"),
    samples + allLost > 0 &&
      fact(
        format.percent(allLost, samples + allLost),
        why ? `lost (${why})` : "lost",
        grade(allLost / (samples + allLost)),
      ),
  ];
}

/** @param {Summary} summary @param {string} name */
function shortcomings({ folded, total, too_large, damaged, other_unit, unit }, name) {
  const remedy = "Choose a shorter range or one service, or open the stored files with `hotspur view`.";
  return [
    folded > 0 &&
      `To stay within memory, the lightest stacks of ${name} (${format.percent(folded, total)}) are under [folded], without their callers. ${remedy}`,
    too_large > 0 &&
      `Left out of ${name}: ${format.plural(too_large, "profile")} too large for the agent's memory. \`hotspur view\` opens such files, and a higher \`memory_limit\` makes room for them.`,
    damaged > 0 &&
      `Left out of ${name}: ${format.plural(damaged, "profile")} that could not be read. \`hotspur report\` on the stored files says why.`,
    other_unit > 0 &&
      `Left out of ${name}: ${format.plural(other_unit, "profile")} in which this event has another unit than ${unit}. Choose such profiles by themselves.`,
  ];
}

/** @param {FlameAnswer} answer @param {TimelineAnswer} timeline */
export function showSummary({ summary, base, flame }, timeline) {
  const baseline =
    base &&
    element(
      "span",
      { className: "facts" },
      element("span", { className: "swatch of-base" }, "Baseline"),
      ...facts(base),
    );
  const selection = element(
    "span",
    { className: "facts" },
    base && element("span", { className: "swatch of-range" }, "Selection"),
    ...facts(summary),
  );
  fill(byId("trust"), baseline, selection);
  byId("trust").classList.toggle("stacked", base !== null);
  const notices = [
    ...shortcomings(summary, "the selection"),
    ...(base ? shortcomings(base, "the baseline") : []),
    base?.total === 0 && "The baseline has no samples, so there is nothing to compare with.",
    base !== null &&
      base.total > 0 &&
      summary.total > 0 &&
      base.unit !== summary.unit &&
      `The baseline is in ${base.unit} and the selection in ${summary.unit}, so the table does not compare them.`,
    flame.left_out > 0 &&
      `The flame graph leaves out its ${format.count(flame.left_out)} narrowest frames. The table and the search count them.`,
    timeline.is_full &&
      timeline.unread > 0 &&
      `The timeline has no room for its ${format.count(timeline.unread)} oldest profiles.`,
  ];
  fill(byId("notices"), ...notices.map((text) => text && notice(text)));
}

/** @param {Status} status */
export function showSinks({ sinks }) {
  const states = sinks?.map(({ name, state, backlog, problem }) => {
    const className = { ok: "good", retrying: "warn", paused: "bad", rejecting: "bad" }[state];
    const waiting = backlog > 0 ? `, ${format.count(backlog)} waiting` : "";
    return element(
      "span",
      { className: "sink" },
      `Sink ${name} `,
      element("b", { className }, state),
      waiting,
      problem && `: ${problem}`,
    );
  });
  fill(byId("sinks"), ...(states ?? []), states?.length === 0 && "No sinks");
}
