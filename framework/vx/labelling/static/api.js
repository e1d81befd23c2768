// Asking the server.

const TOKEN = encodeURIComponent(new URLSearchParams(location.search).get("token"));
const PATIENCE_MS = 20000;

export const SMALL = 320, LARGE = 1280, FULL = 4096;
export const withToken = (path) => `${path}?token=${TOKEN}`;
export const imageAddress = (item, side) => withToken(`image/${item.id}/${side}`);

/** A failure has `isFinal` if asking again can't help. */
export async function call(name, body = {}) {
  let response, text;
  try {
    const request = { method: "POST", body: JSON.stringify(body), signal: AbortSignal.timeout(PATIENCE_MS) };
    response = await fetch(withToken(`api/${name}`), request);
    text = await response.text();
  } catch {
    throw new Error("There is no connection to vx label. Is it still running?");
  }
  if (!response.ok) throw Object.assign(new Error(text), { isFinal: response.status === 400 });
  return JSON.parse(text);
}
