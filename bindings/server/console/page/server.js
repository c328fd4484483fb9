// Calls the server. The login lives only in this module, so it is gone with the tab.

let authorization = null;

export class LoginNeeded extends Error {}

export function useLogin(name, secret) {
  const bytes = new TextEncoder().encode(name ? `${name}:${secret}` : secret);
  authorization = secret ? `Basic ${btoa(String.fromCharCode(...bytes))}` : null;
}

/** JavaScript would round a 64-bit integer, so such a number is kept as its text. */
function exactly(_, value, context) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
}

export const isExactNumber = (value) => Boolean(JSON.isRawJSON?.(value));

export async function call(name, body) {
  const headers = { "Content-Type": "application/json", ...(authorization && { Authorization: authorization }) };
  const response = await fetch(`/console/${name}`, { method: "POST", headers, body: JSON.stringify(body) });
  if (response.status === 401) throw new LoginNeeded("Log in to see this database.");
  const answer = JSON.parse(await response.text(), exactly);
  if (!response.ok) throw new Error(answer.message);
  return answer;
}
