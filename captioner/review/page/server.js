// Talks to the server, and tells the person what came of it.

export const news = new EventTarget();  // "status" after each answer
export let status;
let queue = Promise.resolve(), waiting = 0;

export async function ask(what, details = {}) {
  const body = JSON.stringify({ do: what, ...details });
  // With keepalive an edit outlives a closing tab, but browsers allow it only for small requests.
  const keepalive = what === "write" && body.length < 10_000;
  const response = await fetch("api", { method: "POST", body, keepalive }).catch(() => {
    throw new Error("captioner review is no longer running.");
  });
  if (!response.ok) throw new Error(await response.text());
  const answer = await response.json();
  status = answer.status;
  news.dispatchEvent(new Event("status"));
  return answer;
}

/** Runs `work` once all earlier work is over, so that edits arrive in the order they were made. */
export function inTurn(work) {
  waiting++;
  queue = queue.then(work).catch(error => warn(error.message)).finally(() => waiting--);
  return queue;
}

export const isBusy = () => waiting > 0;
export const counted = n => `${n.toLocaleString("en")} picture${n === 1 ? "" : "s"}`;

export function say(message) {
  document.getElementById("said").textContent = message;
}

export function warn(message) {
  document.getElementById("trouble").textContent = message;
}

/** For an edit of any number of pictures. */
export function report(verb, { changed, refused: [first], refusedCount }) {
  say(`${verb}: ${counted(changed.length)}.`);
  warn(first ? `${counted(refusedCount)} left as found. ${first.name}: ${first.reason}` : "");
}

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);  // strings become text, never markup
  return made;
}
