// Asking the server, once or again and again.

const timeout = 20_000;
// A hidden tab goes on asking for this long, so that its charts are whole on return.
const hiddenFor = 300_000;

let lastSeen = performance.now();

export const headers = {}; // sent with every request

// ask gets a path, or with a body posts to it, and returns the answer's JSON.
// It throws an error in plain words, with the answer's status and body if one came.
export async function ask(path, body) {
  const post = body && { method: "POST", body: JSON.stringify(body), headers: { ...headers, "Content-Type": "application/json" } };
  let response, text;
  try {
    // The origin leaves out credentials in the page's address, which fetch refuses.
    const url = new URL(path, location.origin + location.pathname);
    response = await fetch(url, { headers, signal: AbortSignal.timeout(timeout), ...post });
    text = await response.text();
  } catch (error) {
    throw new Error(error.name === "TimeoutError" ? `No answer came in ${timeout / 1000} s.` : "The connection failed.");
  }
  const answer = response.headers.get("Content-Type") === "application/json" ? JSON.parse(text) : undefined;
  if (response.ok && answer) return answer;
  const message = answer?.error ?? (response.ok ? "The answer is not from Sluice. Reload the page." : `The answer was HTTP ${response.status}.`);
  throw Object.assign(new Error(message), { status: response.status, answer });
}

// repeat runs work every period() milliseconds, while somebody looks at the page. It returns a
// function that starts the next run early.
export function repeat(period, work) {
  let hurry;
  (async () => {
    for (;;) {
      const due = new Promise((resolve) => setTimeout((hurry = resolve), period()));
      if (!document.hidden) lastSeen = performance.now();
      if (performance.now() - lastSeen < hiddenFor) await work().catch(reportError);
      await due;
    }
  })();
  return () => hurry();
}
