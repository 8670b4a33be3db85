// What the server last said of itself. No view may give an all-clear that this does not support.

import { get } from "./api.js";
import { setServerTime } from "./times.js";

export let server;

export async function askServer() {
  server = await get("server");
  setServerTime(server.time);
}

/** Whether a fault would have reached the history by now. */
export const isJudging = () => server.ready && server.coverage.current;

/** Where a period ends unless the reader says: now, or at the end of a saved history. */
export const defaultUntil = () => (server.coverage.saved ? server.coverage.judged_through : null);
