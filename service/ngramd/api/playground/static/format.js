// Formatting of numbers and tokens.

const SUPERSCRIPT_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹";
const MAX_QUOTED_LENGTH = 40;

export function formatNumber(value, options = { maximumFractionDigits: 2 }) {
  return value.toLocaleString("en", { signDisplay: "negative", ...options }).replace("-", "−");
}

/** Return exp(`logValue`) as text. It may be outside the range of a double. */
export function formatExp(logValue, digitCount = 3) {
  const log10 = logValue / Math.LN10;
  if (-4 <= log10 && log10 < 6) {
    return formatNumber(Math.exp(logValue), { maximumSignificantDigits: digitCount });
  }
  const exponent = Math.floor(log10);
  const [mantissa, carry] = (10 ** (log10 - exponent)).toExponential(1).split("e");
  const power = String(exponent + Number(carry)).replace("-", "⁻");
  return `${mantissa} × 10${power.replace(/\d/g, (digit) => SUPERSCRIPT_DIGITS[digit])}`;
}

export function formatPercent(fraction) {
  if (0 < fraction && fraction < 0.0001) return "< 0.01%";
  if (0.999 < fraction && fraction < 1) return "> 99.9%";
  const minimumFractionDigits = fraction && fraction < 0.01 ? 2 : 1;
  return formatNumber(fraction, { style: "percent", minimumFractionDigits });
}

/** Return `count` and `noun`, in the plural unless `count` is 1. */
export function formatCount(count, noun) {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Return `text` with visible symbols for its spaces and control characters. */
export function escapeInvisible(text) {
  const formatCodePoint = (match) => `U+${match.codePointAt(0).toString(16).padStart(4, "0")}`;
  return text.replaceAll(" ", "␣").replace(/[\p{Cc}\p{Z}\p{Bidi_Control}]/gu, formatCodePoint);
}

/** Return `token` in quotation marks, escaped and truncated. */
export function quoteToken(token) {
  const characters = [...escapeInvisible(token)];
  const ellipsis = characters.length > MAX_QUOTED_LENGTH ? "…" : "";
  return `“${characters.slice(0, MAX_QUOTED_LENGTH).join("")}${ellipsis}”`;
}

/** Return a `slice` function for `text` that counts code points, as the API's offsets do. */
export function createSlicer(text) {
  const characters = [...text];
  return (start, end) => characters.slice(start, end).join("");
}
