// Phrases, numbers and times in the reader's language.
import { language } from "./settings.mjs";
import { zh } from "./zh.mjs";

/** The English phrase is the key, so the type check finds one that has no translation.
 * @param {Phrase} phrase @param {Record<string, string | number>} values */
export function t(phrase, values = {}) {
  return (language.value === "zh-CN" ? zh[phrase] : phrase).replace(/\{(\w+)\}/g, (_, name) => `${values[name]}`);
}

/** Formatters are slow to make, and lists use each many times.
 * @template T @param {(locale: string) => T} make @returns {() => T} */
function perLanguage(make) {
  /** @type {Record<string, T>} */
  const made = {};
  return () => (made[language.value] ??= make(language.value));
}

/** @param {Intl.NumberFormatOptions} options */
function numbers(options) {
  const format = perLanguage((locale) => new Intl.NumberFormat(locale, options));
  return (/** @type {number} */ value) => format().format(value);
}

/** @param {Intl.DateTimeFormatOptions} options */
function dates(options) {
  const format = perLanguage((locale) => new Intl.DateTimeFormat(locale, options));
  return (/** @type {string} */ at) => format().format(new Date(at));
}

export const count = numbers({});
export const compact = numbers({ notation: "compact", maximumFractionDigits: 1 });
export const percent = numbers({ style: "percent" });
export const clock = dates({ hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
export const exactClock = dates({ timeStyle: "medium", hourCycle: "h23" });
export const moment = dates({ dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });
export const longDay = dates({ weekday: "long", month: "long", day: "numeric" });
/** For a date with no time, which belongs to the service's zone and must not shift. */
export const shortDay = dates({ month: "short", day: "numeric", timeZone: "UTC" });

/** @param {number} usd */
export const dollars = (usd) => `$${usd.toFixed(usd > 0 && usd < 0.1 ? 4 : 2)}`;

/** A model with no price never counts as free. @param {SpendView} spend */
export function cost({ pricedUsd, unpricedCalls }) {
  if (!unpricedCalls) return dollars(pricedUsd);
  return pricedUsd ? `≥ ${dollars(pricedUsd)}` : t("no price");
}

/** @param {SpendView} spend */
export function spent(spend) {
  const tokens = t("{n} tokens", { n: compact(spend.tokens) });
  return spend.pricedUsd ? `${tokens} · ${cost(spend)}` : tokens;
}

/** @param {number} ms */
export function duration(ms) {
  const s = Math.floor(Math.max(0, ms) / 1000);
  if (s < 1) return t("{ms}ms", { ms: Math.max(0, Math.round(ms)) });
  if (s < 60) return t("{s}s", { s: s < 10 ? Math.floor(ms / 100) / 10 : s });
  if (s < 3600) return t("{m}m {s}s", { m: Math.floor(s / 60), s: s % 60 });
  return t("{h}h {m}m", { h: Math.floor(s / 3600), m: Math.floor((s % 3600) / 60) });
}

const relative = perLanguage((locale) => new Intl.RelativeTimeFormat(locale, { style: "narrow" }));

/** @param {string} at */
export function ago(at) {
  const minutes = (Date.parse(at) - Date.now()) / 60_000;
  if (Math.abs(minutes) < 1) return minutes > 0.05 ? t("within a minute") : t("just now");
  if (Math.abs(minutes) < 60) return relative().format(Math.trunc(minutes), "minute");
  if (Math.abs(minutes) < 48 * 60) return relative().format(Math.trunc(minutes / 60), "hour");
  return relative().format(Math.trunc(minutes / 1440), "day");
}

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 1000) return `${bytes} B`;
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

/** @param {ChatView} chat */
export function chatName({ channel, peer }) {
  if (channel === "web") return `#${peer}`;
  return channel === "api" && peer.startsWith("once-") ? "API" : `${channel} · ${peer}`;
}
