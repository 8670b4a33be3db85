// Asking the server.

import { queryOf } from "./route.js";
import { zone } from "./times.js";

const TIMEOUT_MS = 15000;
const SLOW_ANSWER_KEPT_MS = 60000;

/** The server understood the question and declined it, so asking again will not help. */
export class Refused extends Error {}

/** There is no answer now, but there may be one later. The message is a whole sentence. */
export class Unavailable extends Error {}

/** Times in the parameters are read in the zone that the page shows. */
export const apiLink = (path, parameters = {}) => `api/v1/${path}${queryOf({ ...parameters, tz: zone() })}`;

export async function get(path, parameters) {
  // From `location`, which unlike the document's address holds no password: fetch refuses those.
  const url = new URL(apiLink(path, parameters), location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => null);
  if (!response) throw new Unavailable("The server does not answer.");
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  if (!answer?.error) throw new Unavailable(`The server’s answer cannot be read (status ${response.status}).`);
  if ([400, 404].includes(response.status)) throw new Refused(answer.error);
  throw new Unavailable(`The server says: ${answer.error}`);
}

let kept = {};

/** For a question that costs the server too much to ask at every refresh. */
export async function getSlow(path, parameters) {
  const link = apiLink(path, parameters);
  if (kept.link !== link || Date.now() > kept.until) {
    kept = { link, answer: await get(path, parameters), until: Date.now() + SLOW_ANSWER_KEPT_MS };
  }
  return kept.answer;
}

/** For a part of a view that should show a refusal in place, beside the form that caused it. */
export function orRefusal(error) {
  if (error instanceof Refused) return { refusal: error.message };
  throw error;
}
